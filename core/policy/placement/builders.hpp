// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/cluster.hpp"
#include "core/model/protocol/build.hpp"

namespace berth::policy {

struct BuilderChoice {
  std::string node;
  std::string backend;
};

/// Which of these nodes is to build. Only a trusted one does, since it sees the secrets and makes what others run. The
/// same context goes to the same node for as long as that can take it, and so finds its cache there.
Result<BuilderChoice> choose_builder(const std::vector<NodeRecord>& nodes, const BuildRequest& request);

}  // namespace berth::policy
