// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/protocol/requests.hpp"
#include "core/model/settings/controller_config.hpp"
#include "core/rpc/protocol.hpp"
#include "core/trust/audit_log.hpp"

namespace berth::engine {

/// What only a controller can do. A node is named by its id, any start of that, its address, or its host name.
class ClusterApi {
 public:
  virtual ~ClusterApi() = default;

  /// Returns its id, once it has answered.
  virtual Result<std::string> add_node(PeerConfig peer) = 0;
  /// Returns its id.
  virtual Result<std::string> change_node(const std::string& name, const NodeChange& change) = 0;
  virtual Result<> remove_node(const std::string& name, bool force) = 0;
  /// Asks every node to describe itself, and waits for each to answer or fail.
  virtual void refresh_nodes() = 0;
  /// Unloads all that it runs for decisions that are not on record. Returns how many those are.
  virtual Result<size_t> sweep_node(const std::string& name) = 0;
  /// Returns the node's own answer.
  virtual Result<RawJson> administer_node(const std::string& name, rpc::AdminAction action) = 0;

  /// Without `from`, the last ones.
  virtual Result<std::vector<trust::AuditEntry>> audit_entries(std::optional<int64_t> from, int64_t limit) = 0;
  virtual Result<trust::ChainVerdict> verify_audit(int64_t since) = 0;
};

}  // namespace berth::engine
