// SPDX-License-Identifier: Apache-2.0
// Plugins in a process of their own: the berth-plugin-runner program, and the daemon's side of it.
//
// The runner is started as `berth-plugin-runner inspect|serve LIBRARY [copy]`, with a socket to the daemon on
// descriptor 3, and with `copy` the library's content on descriptor 4.
// Its first message is a RunnerGreeting. To serve, it then receives an OpenRequest, and the socket becomes a
// CallChannel.
#pragma once

#include "core/backends/library_file.hpp"
#include "core/backends/plugin.hpp"

namespace berth::backends {

inline constexpr int runner_socket_fd = 3;
inline constexpr int runner_library_fd = 4;

/// An upgrade replaces the runner's program while the old daemon may still start it.
inline constexpr int runner_protocol_version = 1;

struct RunnerGreeting {
  int version = runner_protocol_version;
  std::optional<PluginDescription> description;
  std::string refusal;

  void fields(auto& field) {
    field.required("version", version);
    BERTH_FIELDS(field.optional, description, refusal);
  }
};

/// A plugin in a runner, which is replaced when it crashes or hangs. `lost` is called, on any thread, when one has.
std::unique_ptr<Plugin> host_in_runner(std::string runner, LibraryFile library, OpenRequest open, NamedCall services,
                                       std::function<void()> lost);

/// Loads a library in a runner and describes it, so that a crash or a hang there is only an error here.
Result<PluginDescription> inspect_library(const std::string& runner, const LibraryFile& library,
                                          std::chrono::seconds timeout);

/// The runner's main function.
int run_runner(const Strings& arguments);

}  // namespace berth::backends
