// SPDX-License-Identifier: Apache-2.0
#include "support/container/apparmor.hpp"

#include <mutex>

#include "internal/system_programs.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace berth::container {
namespace {

constexpr const char* loaded_profiles = "/sys/kernel/security/apparmor/profiles";
constexpr const char* default_profile = "berth-default";

// It allows what Docker's allows. `file` keeps every program under this profile, which is the point. The rest repeats
// what capabilities and masks already prevent, for a container that has been given more of those.
constexpr std::string_view default_rules = R"(
profile berth-default flags=(attach_disconnected, mediate_deleted) {
  file,
  capability,
  network,
  unix,
  umount,
  deny mount,

  signal receive,
  signal send peer=berth-default,
  ptrace (readby, tracedby),
  ptrace (read, trace) peer=berth-default,

  deny /proc/{kcore,sysrq-trigger} rwlk,
  deny /proc/sys/kernel/{core_pattern,hotplug,modprobe,poweroff_cmd,usermodehelper/**} w,
  deny /proc/sys/{vm,fs,dev,debug}/** w,
  deny /sys/{block,bus,class,dev,devices,hypervisor,kernel,module,power}/** wlk,
  deny /sys/{firmware,kernel/security,devices/virtual/powercap}/** rwlk,
}
)";

bool is_loaded(const std::string& profile) {
  return cat('\n', read_file(loaded_profiles).value_or("")).find(cat('\n', profile, " (")) != std::string::npos;
}

/// Once in each process, for the sake of an upgrade, and again if somebody has unloaded it.
Result<> load_default_profile(const Deadline& deadline) {
  static std::mutex mutex;
  static bool is_current = false;
  const std::lock_guard lock(mutex);
  if (is_current && is_loaded(default_profile)) return {};
  const Fd rules = BERTH_TRY(memory_file(default_rules));
  const std::string parser = find_system_program("apparmor_parser").value_or("apparmor_parser");
  const std::string file = cat("/proc/", ::getpid(), "/fd/", rules.get());
  BERTH_TRY(run_trial({parser, "--replace", "--skip-cache", "--quiet", file}, deadline)
                .within("cannot load the AppArmor profile ", default_profile));
  is_current = true;
  return {};
}

}  // namespace

bool has_apparmor() { return open_file(loaded_profiles, O_RDONLY) && find_system_program("apparmor_parser"); }

Result<std::string> apparmor_profile_for(const StartRequest& request, const Deadline& deadline) {
  const std::string& named = request.apparmor_profile;
  if (named == unconfined_profile || (named.empty() && (request.privileged || !has_apparmor()))) return "";
  if (named.empty() || named == default_profile) {
    BERTH_TRY(load_default_profile(deadline));
    return default_profile;
  }
  if (!is_loaded(named)) return invalid("the AppArmor profile ", quote(named), " is not loaded on this node");
  return named;
}

Result<AppArmorSwitch> AppArmorSwitch::prepare(const std::string& profile) {
  AppArmorSwitch made;
  made.profile_ = profile;
  if (!profile.empty()) made.attribute_ = BERTH_TRY(open_file("/proc/self/attr/apparmor/current", O_WRONLY));
  return made;
}

Result<> AppArmorSwitch::enter() const {
  if (!attribute_) return {};
  return write_all(attribute_.get(), "changeprofile " + profile_).within("entering the AppArmor profile ", profile_);
}

}  // namespace berth::container
