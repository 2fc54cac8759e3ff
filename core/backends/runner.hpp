// Plugins in a process of their own: the berth-plugin-runner program, and the daemon's side of it.
#pragma once

#include "core/backends/plugin.hpp"

namespace berth {

/// A plugin in a runner, which is replaced when it crashes or hangs. `lost` is called, on any thread, when one has.
std::unique_ptr<Plugin> host_in_runner(std::string runner, std::string library, OpenRequest open, NamedCall services,
                                       std::function<void()> lost);

/// Loads a library in a runner and describes it, so that a crash or a hang there is only an error here.
Result<PluginDescription> inspect_library(const std::string& runner, const std::string& library,
                                          std::chrono::seconds patience);

/// The runner's main function.
int run_runner(const Strings& arguments);

}  // namespace berth
