// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/compress.hpp"
#include "core/images/content.hpp"

namespace berth::images {

/// One step from an image to the next, as a commit or an import makes.
struct ImageStep {
  const Image* base = nullptr;  ///< Null starts from nothing. The caller keeps it leased.
  std::string platform;         ///< With no base. Empty is this machine's.
  Json settings;                ///< The new image's `config` object, whole.
  StreamWriter write_layer;     ///< Makes an uncompressed tar. Without it the step adds no layer.
  std::string created_by;
  std::string author;
  std::string comment;
};

/// A config blob's history, with an entry for each layer, since readers pair them in order.
Json history_of(const Json& config);

/// The config blob that follows from the base's, which is null if there is none. `diff_id` is the new layer's, if any.
Json config_after(Json base, const ImageStep& step, const std::string& diff_id, const std::string& created);

Result<> check_can_derive(const Image& base);

/// Gives a config blob, from the digest of the new layer's tar. That is empty if there is none.
using ConfigMaker = std::function<Json(const std::string& diff_id)>;
/// An image of layers that are here, and perhaps of one more.
Result<std::unique_ptr<ImageSource>> assemble_image(const Content& content, const std::vector<Layer>& lower,
                                                    const StreamWriter& write_layer, const ConfigMaker& config_for);

/// The image that the step makes, to be added to the store that has its base. The layer waits in the scratch folder.
Result<std::unique_ptr<ImageSource>> derive_image(const Content& content, const ImageStep& step);

}  // namespace berth::images
