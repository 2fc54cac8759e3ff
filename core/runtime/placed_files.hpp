// SPDX-License-Identifier: Apache-2.0
// Secrets and configs that came from files on this node.
#pragma once

#include <berth/start.hpp>

namespace berth::runtime {

/// Those of `sources`, by target, that are on this node with the content that the files have. A client on another
/// machine may have read a file that only has the same path.
StringMap local_sources(const std::vector<PlacedFile>& files, StringMap sources);

/// Gives each file its source's content of now. Fails if that has gone, since an older secret may have been revoked.
Result<> reread_files(Sandbox& sandbox, const StringMap& sources);

}  // namespace berth::runtime
