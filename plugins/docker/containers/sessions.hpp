// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

#include "plugins/docker/engine/background.hpp"

namespace berth::docker {

/// A container, as streams need to know it.
struct StreamTarget {
  std::string container;
  bool terminal = false;
  std::string sockets_folder;  ///< Empty unless it has berth's init.
  bool has_log = true;
  int64_t log_start_ns = 0;  ///< What is older is an earlier run's.
};

/// Carries streams between the engine and the host. Each operation returns once its stream is open. Any thread.
class Sessions {
 public:
  Sessions(Host host, Engine& engine, Background& background) : host_(host), engine_(engine), background_(background) {}

  Result<> attach(const StreamTarget& target, const Streams& streams, const Deadline& deadline);
  Result<> exec(const StreamTarget& target, const ExecRequest& request, const Deadline& deadline);
  Result<> logs(const StreamTarget& target, const LogsRequest& request, const Deadline& deadline);

 private:
  Host host_;
  Engine& engine_;
  Background& background_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Connection>> attached_;
};

/// `path` is that of a container or an exec.
void resize(Engine& engine, const std::string& path, const TerminalSize& size, const Deadline& deadline);

}  // namespace berth::docker
