// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/context/requester.hpp"

namespace berth::build {

struct ContextCopy {
  ListedTree tree;  ///< Each file has its digest.
  int64_t sent_files = 0;
  int64_t sent_bytes = 0;
};

/// Brings the daemon's copy of a part of the requester's context up to date. It asks only for the files that `folder`
/// lacks, and nothing else may use that meanwhile.
Result<ContextCopy> copy_context(Requester& requester, const std::string& name, const Strings& paths,
                                 const std::string& folder, int64_t most_bytes);

}  // namespace berth::build
