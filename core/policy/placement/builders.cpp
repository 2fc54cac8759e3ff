// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/builders.hpp"

#include "core/base/digest.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "support/text.hpp"

namespace berth::policy {
namespace {

Result<std::string> backend_to_build_on(const NodeRecord& node, const BuildRequest& request, bool any_platform) {
  if (node.tier != Tier::trusted) return invalid("it is not trusted");
  if (node.draining) return invalid("it is draining");
  std::vector<BackendStatus> backends = node.info->backends;
  std::erase_if(backends, [](const BackendStatus& it) { return !contains(it.operations, operations::root_diff.name); });
  if (backends.empty()) return invalid("it has no backend that can build");
  const auto chosen =
      BERTH_TRY(choose_backend(backends, node.info->default_backend,
                               requirements_of(job_spec_of(request), any_platform ? "" : request.platform)));
  return chosen ? Result<std::string>(*chosen) : invalid("its backends are still being probed");
}

}  // namespace

Result<BuilderChoice> choose_builder(const std::vector<NodeRecord>& nodes, const BuildRequest& request) {
  Strings reasons;
  // A build for another platform can still be done, if it runs nothing of that platform's.
  for (const bool any_platform : {false, true}) {
    std::map<std::string, BuilderChoice> ranked;
    for (const NodeRecord& node : nodes) {
      const auto backend = backend_to_build_on(node, request, any_platform);
      if (backend) ranked[digest_of(cat(request.context_key, ' ', node.id))] = {node.id, *backend};
      if (!backend && any_platform) reasons.push_back(cat("node ", node.id, ": ", backend.error().message));
    }
    if (!ranked.empty()) return ranked.begin()->second;
  }
  return fail(Status::conflict,
              "no node can build: ", reasons.empty() ? "no berthd is answering" : join(reasons, "; "));
}

}  // namespace berth::policy
