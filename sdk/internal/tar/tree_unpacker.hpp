// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/reader.hpp"
#include "support/users.hpp"

namespace berth {

struct UnpackOptions {
  std::optional<User> owner;  ///< In place of the tar's.
  bool keep_types = false;    ///< Fail rather than replace a folder with anything else, or the reverse.
};

/// Unpacks a tar over what `folder` holds, as `docker cp` does: a folder over a folder keeps its content, and anything
/// else is replaced. Links are followed as if `root` were /, and neither the tar nor a workload that is changing the
/// tree can lead it outside. A file is replaced only once all of the new one has arrived, and a mount point never.
Result<> unpack_over(Reader& tar, int root, const std::string& folder, const UnpackOptions& options);

}  // namespace berth
