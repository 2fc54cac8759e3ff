// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/images.hpp"

namespace berth::images {

/// The records that go when what `match` stands for is removed, by Docker's rules. A digest takes all the image's
/// names, but needs `force` if those are several tags or repositories. The last tag that an image has in a repository
/// takes its digest names there along.
Result<std::vector<ImageRecord>> records_to_remove(const Match& match, const std::vector<ImageRecord>& all, bool force);

}  // namespace berth::images
