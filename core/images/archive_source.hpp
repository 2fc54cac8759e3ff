// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/manifest.hpp"
#include "core/model/syntax/image_name.hpp"

namespace berth::images {

/// An image from an OCI archive, a `docker save` file, a tar of skopeo's `dir:` or a plain root tar, compressed or not.
/// `upload` is copied to a nameless file in `scratch_folder`. Of several images in one archive, the one called `name`
/// is taken. A root tar names no platform, so it gets `platform`, or else this machine's.
Result<std::unique_ptr<ImageSource>> open_archive(Reader& upload, const std::string& scratch_folder,
                                                  const ImageName& name, const std::string& platform = {});

struct ArchivedImage {
  std::vector<ImageName> names;
  std::unique_ptr<ImageSource> source;
};

/// Every image in an OCI archive or a `docker save` file, with the names that it gives them. Anything else is refused.
Result<std::vector<ArchivedImage>> open_archived_images(Reader& upload, const std::string& scratch_folder);

}  // namespace berth::images
