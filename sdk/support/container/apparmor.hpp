// SPDX-License-Identifier: Apache-2.0
// AppArmor attaches the node's profiles by a program's path, also inside a container, unless that has its own.
#pragma once

#include <berth/fd.hpp>
#include <berth/start.hpp>

namespace berth::container {

/// Whether the kernel has it on, and profiles can be loaded. A backend can then offer the feature `apparmor_profile`.
bool has_apparmor();

/// The profile for a container, or an empty name for none. It loads berth's default one if that is needed.
Result<std::string> apparmor_profile_for(const StartRequest& request, const Deadline& deadline);

/// Puts the calling process under a profile, in two steps, since it may lose sight of its own /proc in between.
class AppArmorSwitch {
 public:
  /// With an empty name, enter() does nothing.
  static Result<AppArmorSwitch> prepare(const std::string& profile);
  Result<> enter() const;

 private:
  std::string profile_;
  Fd attribute_;
};

}  // namespace berth::container
