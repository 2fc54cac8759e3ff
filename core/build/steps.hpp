// SPDX-License-Identifier: Apache-2.0
// Each kind of step, from its lower snapshot to the next.
#pragma once

#include "core/build/session.hpp"

namespace berth::build {

Result<StepOutcome> carry_out(StepWork& work, const RunStep& run);
Result<StepOutcome> carry_out(StepWork& work, const CopyStep& copy);
Result<StepOutcome> carry_out(StepWork& work, const FolderStep& folder);

/// A snapshot's files. They are kept on the disk for as long as the result is.
Result<std::shared_ptr<const FileTree>> tree_of(images::Images& images, const Snapshot& snapshot);

}  // namespace berth::build
