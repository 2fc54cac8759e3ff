// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// As StepRunner::on_job_network(). The thread has a network namespace that is wired as a job's is.
Result<> on_job_network(Node& node, const std::optional<Strings>& egress, const std::function<Result<>()>& work);

}  // namespace berth::node
