// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "orders.hpp"

namespace berth::oci {

/// A container as its runtime knows it. It is saved in the bundle, for execs.
struct Container {
  Runtime runtime;
  std::string name;
  std::string bundle;
  std::string view;
  container::Confinement confinement;

  void fields(auto& field) {
    field.required("runtime", runtime);
    field.required("name", name);
    field.required("bundle", bundle);
    field.required("view", view);
    field.required("confinement", confinement);
  }
};

/// A process that a runtime starts and then leaves to this one, which must be a subreaper with its signals blocked.
/// Unless it has ended, it is killed with this object.
class RuntimeProcess {
 public:
  /// `folder` is made for the runtime's files about this process, and removed with this object.
  RuntimeProcess(Container container, std::string folder)
      : container_(std::move(container)), folder_(std::move(folder)) {}
  RuntimeProcess(const RuntimeProcess&) = delete;
  RuntimeProcess& operator=(const RuntimeProcess&) = delete;
  ~RuntimeProcess();

  /// The runtime's `run`, on the bundle's config.json. Returns once the process runs.
  Result<> run(const container::CgroupEntry& cgroup, const std::optional<TerminalSize>& tty);
  /// Its `exec`, with this description of the process.
  Result<> exec(const std::string& process, const container::CgroupEntry& cgroup,
                const std::optional<TerminalSize>& tty);
  /// Passes signals on, and kills the process and its group if the keeper hangs up. Returns its wait status.
  Result<int> wait();
  /// Has the runtime forget the container.
  void delete_container() const;

 private:
  [[nodiscard]] Strings command(const Strings& arguments) const;
  Result<> start(Strings arguments, const container::CgroupEntry& cgroup, const std::optional<TerminalSize>& tty);
  [[nodiscard]] std::string logged_error(int wait_status) const;
  void signal(int number) const;
  void kill() const;

  Container container_;
  std::string folder_;
  pid_t pid_ = 0;          ///< Zero before it runs, and once it has been reaped.
  std::string inner_pid_;  ///< For an exec in gVisor, where `pid_` is only a process that waits for it.
};

}  // namespace berth::oci
