// SPDX-License-Identifier: Apache-2.0
// Starting helper programs, and finding them.
#pragma once

#include <berth/fd.hpp>
#include <string>
#include <vector>

namespace berth {

/// A process that we started. Unless it is released, it is killed and reaped with this object.
class Child {
 public:
  /// `descriptors[N]` becomes descriptor N, with /dev/null for -1; no other is inherited. The child has a session of
  /// its own and default signals. `argv[0]` is looked up in PATH.
  static Result<Child> spawn(const std::vector<std::string>& argv, const std::vector<int>& descriptors,
                             bool inherit_environment = true);

  Child() = default;
  Child(Child&&) noexcept = default;
  Child& operator=(Child&&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void kill() const;
  /// Returns its wait status.
  Result<int> wait(const Deadline& deadline = {});
  /// Lets it live. The descriptor is readable once it has exited, and is then for reap().
  Fd release() { return std::move(pidfd_); }
  static void reap(int pidfd);

 private:
  pid_t pid_ = 0;
  Fd pidfd_;
};

/// Runs a program, and returns what it printed on both streams, which must be brief. If its exit code is not 0, that
/// text is the message of a Status::unavailable.
Result<std::string> output_of(const std::vector<std::string>& argv, const Deadline& deadline);
/// The same, for a program that prints only what is wrong.
Result<> run_trial(const std::vector<std::string>& argv, const Deadline& deadline);

/// Such as "exited with code 3" or "was killed by SIGSEGV".
std::string describe_wait_status(int status);

/// Differs after every boot of the machine.
const std::string& boot_id();

Fd open_pidfd(pid_t pid);
bool signal_pidfd(int pidfd, int signal);
/// Zero once the process has been reaped.
pid_t pid_of_pidfd(int pidfd);

/// Pointers into `strings`, ending in a null one, as exec() wants.
std::vector<char*> exec_list(const std::vector<std::string>& strings);

/// Opens /dev/null as any standard stream that is closed, so that no file or socket of ours becomes one.
void fill_standard_streams();

/// The folder of the running program.
Result<std::string> program_folder();

}  // namespace berth
