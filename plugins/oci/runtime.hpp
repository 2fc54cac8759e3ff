// SPDX-License-Identifier: Apache-2.0
// Which runtime the backend drives, and how the kinds that it knows differ.
#pragma once

#include <berth/operations.hpp>

namespace berth::oci {

enum class Family { other, runc, crun, gvisor };
constexpr std::array<std::string_view, 4> names(Family /*tag*/) { return {"other", "runc", "crun", "runsc"}; }

struct Runtime {
  Strings command;  ///< Its path and the arguments that go before each of its commands.
  Family family = Family::other;

  /// These can be told to leave cgroups alone, and are started in the instance's. That saves the milliseconds that the
  /// kernel takes to move a process.
  [[nodiscard]] bool inherits_cgroup() const { return family == Family::crun || family == Family::gvisor; }

  void fields(auto& field) {
    field.required("command", command);
    field.required("family", family);
  }
};

/// The path of the first of these programs that is installed.
Result<std::string> find_runtime(const Strings& candidates);

struct IdentifiedRuntime {
  Runtime runtime;
  std::string name;
  std::string version;
};
/// Asks the program what it is. `arguments` are the operator's.
Result<IdentifiedRuntime> identify(const std::string& path, const Strings& arguments, const Deadline& deadline);

/// The features of `start` that this kind of runtime enforces, apart from limits.
Strings features_of(Family family);

/// The whole environment of the shim, and so of the runtime.
inline constexpr const char* runtime_path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

}  // namespace berth::oci
