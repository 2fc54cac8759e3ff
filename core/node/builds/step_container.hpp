// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/step_runner.hpp"
#include "core/node/node.hpp"

namespace berth::node {

/// As StepRunner::run(). The job is a container on record that nothing owns, so after a crash the next daemon removes
/// it.
Result<> run_step(Node& node, const build::StepJob& job, const Deadline& deadline,
                  const build::StepRunner::TakeChanges& take);

}  // namespace berth::node
