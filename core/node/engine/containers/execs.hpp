// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/engine/containers/console.hpp"
#include "core/node/engine/containers/lookup.hpp"

namespace berth::node {

/// The commands that clients run in containers by way of a session, as ContainerStreamsApi has them. Any thread but the
/// loop's.
class Execs {
 public:
  explicit Execs(Node& node) : node_(node) {}

  Result<std::string> create(engine::ExecSession session);
  Result<> start(engine::Client* client, const std::string& id, std::optional<TerminalSize> size);
  Result<> resize(const std::string& id, TerminalSize size);
  Result<engine::ExecSession> find(const std::string& id);

 private:
  struct Entry {
    engine::ExecSession session;
    Deadline forgotten;
    std::shared_ptr<Console> console;  ///< The command is killed if this goes.
  };

  /// It needs the lock.
  Result<Entry*> entry_of(const std::string& id);
  Result<ReplicaRecord> enter(const engine::ExecSession& session, std::string_view action);
  void conclude(const std::string& id, std::optional<int> exit_code);
  void drop_console(const std::string& id);

  Node& node_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Deadline next_sweep_ = Deadline::in({});
};

}  // namespace berth::node
