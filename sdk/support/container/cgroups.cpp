// SPDX-License-Identifier: Apache-2.0
#include "support/container/cgroups.hpp"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "internal/cgroup_members.hpp"
#include "internal/device_rules.hpp"
#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr int64_t cpu_period_us = 100'000;
constexpr int64_t least_quota_us = 1000;

constexpr const char* usual_place = "/sys/fs/cgroup";
constexpr std::array<std::string_view, 6> used_controllers{"cpu", "cpuacct", "devices", "io", "memory", "pids"};

/// Mounting cgroup v2 sets its options for the whole machine, so a mount must repeat those that it has.
Result<Strings> options_of_v2() {
  for (const std::string& line : split(read_file("/proc/1/mounts").value_or(""), '\n')) {
    if (const Strings fields = words(line); fields.size() > 3 && fields[2] == "cgroup2") return split(fields[3], ',');
  }
  return fail(Status::unavailable, "no cgroups are mounted on ", usual_place);
}

bool is_mount_of(const std::string& path, long magic) {
  struct statfs status {};
  return ::statfs(path.c_str(), &status) == 0 && status.f_type == magic;
}

/// For a file that kernels without swap accounting lack.
Result<> set_if_present(const std::string& path, const std::string& value) {
  return exists(path) ? write_setting(path, value) : Result<>();
}

int64_t quota_of(const CgroupLimits& limits) { return limits.cpu_millis * cpu_period_us / 1000; }

/// In proportion, so that v1's default of 1024 is v2's of 100.
int64_t weight_of(const CgroupLimits& limits) { return std::clamp<int64_t>(limits.cpu_shares * 100 / 1024, 1, 10000); }

/// From a list such as 0-2,4.
Result<std::set<uint16_t>> parse_cpus(std::string_view list) {
  std::set<uint16_t> cpus;
  for (const std::string& range : split(list, ',')) {
    const auto [from, to] = cut(range, '-');
    const auto first = parse_integer<uint16_t>(from);
    const auto last = parse_integer<uint16_t>(to.value_or(from));
    if (!first || !last || *first > *last) return invalid("cpuset ", quote(list), " is not a list such as 0-2,4");
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<uint16_t>(cpu));
  }
  return cpus;
}

}  // namespace

CgroupLimits limits_of(const Sandbox& sandbox) {
  return {sandbox.memory_bytes, sandbox.cpu_millis, sandbox.pids_limit, std::nullopt,
          sandbox.cpuset,       sandbox.cpu_shares, sandbox.swap_bytes, false,
          sandbox.device_rules};
}

Result<Cgroups> Cgroups::find(std::string parent, std::string owner) {
  if (parent.find("..") != std::string::npos) return invalid("cgroup_parent must not hold \"..\"");
  Cgroups cgroups;
  if (parent.empty()) cgroups.delegated_ = delegated_cgroup();
  if (parent.empty())
    parent = cgroups.delegated_.empty() ? undelegated_parent : cgroups.delegated_.substr(1) + "/instances";
  cgroups.parent_ = std::move(parent);
  cgroups.owner_ = std::move(owner);
  BERTH_TRY(cgroups.find_v1());
  if (!cgroups.has("pids")) BERTH_TRY(cgroups.find_v2());
  if (!cgroups.has("pids") || !(cgroups.unified_ || cgroups.has("devices")))
    return fail(Status::unavailable, "the cgroup controllers pids and devices are missing");
  if (cgroups.delegated_.empty()) return cgroups;
  const Strings earlier = list_folder(cat(cgroups.roots_.at("pids"), '/', undelegated_parent)).value_or({});
  cgroups.undelegated_.insert(earlier.begin(), earlier.end());
  return cgroups;
}

Result<> Cgroups::enable_controllers(const std::string& root, const std::string& cgroup,
                                     const std::string& which) const {
  if (!cgroup.starts_with(root + delegated_)) return {};
  return write_setting(cgroup + "/cgroup.subtree_control", which);
}

// `ip netns exec` mounts a fresh /sys with nothing under it. The hierarchy is then mounted where no path leads.
Result<std::string> Cgroups::mount_detached(const char* type, const Strings& options) {
  const Fd context(::fsopen(type, FSOPEN_CLOEXEC));
  for (const std::string& option : options) ::fsconfig(context.get(), FSCONFIG_SET_FLAG, option.c_str(), nullptr, 0);
  const bool made = context && ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  Fd mount(made ? ::fsmount(context.get(), FSMOUNT_CLOEXEC, 0) : -1);
  if (!mount) return cannot("mount ", type, ", which is not under ", usual_place);
  return path_through(mounts_.emplace_back(std::move(mount)).get());
}

Result<> Cgroups::find_v1() {
  for (const std::string& line : split(BERTH_TRY(read_file("/proc/self/cgroup")), '\n')) {
    const std::string hierarchy(cut(cut(line, ':').second.value_or(""), ':').first);
    std::string root =
        cat(usual_place, '/', hierarchy.empty() ? "unified" : cut(hierarchy, '=').second.value_or(hierarchy));
    if (is_mount_of(root, hierarchy.empty() ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC)) other_roots_.push_back(root);
    for (const std::string& controller : split(hierarchy, ',')) {
      const bool used = contains(used_controllers, controller);
      // Java gives up on finding its limits unless it sees cpuset too.
      const bool read_by_programs = controller == "cpuset" || (used && controller != "devices");
      if (read_by_programs && !contains(shown_, hierarchy)) shown_.push_back(hierarchy);
      if (controller == "freezer") {
        const bool mounted = is_mount_of(root, CGROUP_SUPER_MAGIC);
        freezer_root_ = mounted ? root : mount_detached("cgroup", split(hierarchy, ',')).value_or("");
      }
      if (!used && controller != "cpuset") continue;
      if (!is_mount_of(root, CGROUP_SUPER_MAGIC)) root = BERTH_TRY(mount_detached("cgroup", split(hierarchy, ',')));
      (used ? roots_[controller] : cpuset_root_) = root;
    }
  }
  const Strings own = distinct_roots();
  std::erase_if(other_roots_,
                [&](const std::string& it) { return contains(own, it) || it == cpuset_root_ || it == freezer_root_; });
  return {};
}

Result<> Cgroups::find_v2() {
  unified_ = true;
  roots_.clear();
  shown_.clear();
  other_roots_.clear();
  cpuset_root_.clear();
  const bool mounted = is_mount_of(usual_place, CGROUP2_SUPER_MAGIC);
  const std::string root = mounted ? usual_place : BERTH_TRY(mount_detached("cgroup2", BERTH_TRY(options_of_v2())));
  freezer_root_ = root;
  for (const std::string& controller : words(BERTH_TRY(read_file(root + delegated_ + "/cgroup.controllers")))) {
    if (contains(used_controllers, controller)) roots_[controller] = root;
    if (controller == "cpuset") cpuset_root_ = root;
  }
  return {};
}

std::string Cgroups::path_of(std::string_view controller, const std::string& id) const {
  return under(roots_.find(controller)->second, id);
}

Strings Cgroups::distinct_roots() const {
  Strings roots;
  for (const auto& [controller, root] : roots_) {
    if (!contains(roots, root)) roots.push_back(root);
  }
  return roots;
}

Strings Cgroups::all_roots() const {
  Strings roots = distinct_roots();
  for (const std::string& root : {cpuset_root_, freezer_root_}) {
    if (!root.empty() && !contains(roots, root)) roots.push_back(root);
  }
  roots.insert(roots.end(), other_roots_.begin(), other_roots_.end());
  return roots;
}

bool Cgroups::limits_swap() const {
  if (!has("memory")) return false;
  if (!unified_) return exists(roots_.find("memory")->second + "/memory.memsw.limit_in_bytes");
  // The root of v2 has no such file to look for.
  return exists("/proc/swaps") && !contains(words(read_file("/proc/cmdline").value_or("")), "swapaccount=0");
}

Result<> Cgroups::check(const CgroupLimits& limits) const {
  if (limits.cpu_shares != 0 && (limits.cpu_shares < 2 || limits.cpu_shares > 262144))
    return invalid("cpu_shares must be from 2 to 262144");
  if (limits.swap_bytes > 0 && limits.memory_bytes <= 0) return invalid("a limit on swap needs a limit on memory");
  BERTH_TRY(parse_device_rules(limits.device_rules));
  if (limits.cpuset.empty()) return {};
  if (!has_cpuset()) return fail(Status::unsupported, "the cgroup controller cpuset is missing");
  const auto wanted = BERTH_TRY(parse_cpus(limits.cpuset));
  const std::string listed =
      BERTH_TRY(read_file(cpuset_root_ + (unified_ ? "/cpuset.cpus.effective" : "/cpuset.effective_cpus")));
  const auto present = BERTH_TRY(parse_cpus(trim(listed)));
  if (std::ranges::includes(present, wanted)) return {};
  return invalid("cpuset ", quote(limits.cpuset), " names a processor that this node lacks; it has ", trim(listed));
}

Result<> Cgroups::confine_to_cpus(const std::string& id, const std::string& cpuset) const {
  const std::string path = under(cpuset_root_, id);
  BERTH_TRY(make(cpuset_root_, id));
  std::string level = cpuset_root_;
  for (const std::string& step : split(path.substr(level.size() + 1), '/')) {
    const std::string above = std::exchange(level, cat(level, '/', step));
    if (unified_) BERTH_TRY(enable_controllers(cpuset_root_, above, "+cpuset"));
    // On v1 a new cgroup has neither processors nor memory until it is given some of its parent's.
    for (const char* file : {"/cpuset.cpus", "/cpuset.mems"}) {
      if (!unified_ && trim(BERTH_TRY(read_file(level + file))).empty())
        BERTH_TRY(write_setting(level + file, BERTH_TRY(read_file(above + file))));
    }
  }
  return write_setting(path + "/cpuset.cpus", cpuset);
}

Result<> Cgroups::make(const std::string& root, const std::string& id) const {
  const std::string path = under(root, id);
  auto made = make_folders(path, 0755);
  if (!made) made = make_folders(path, 0755);  // Another node may have tidied the parent away in between.
  BERTH_TRY(made);
  if (!unified_ || exists(path + "/pids.max")) return {};
  std::string controllers;
  for (const auto& [controller, unused] : roots_) controllers += cat('+', controller, ' ');
  std::string level = root;
  for (const std::string& step : split(cat(parent_, '/'), '/')) {
    BERTH_TRY(enable_controllers(root, level, controllers));
    level += cat('/', step);
  }
  return {};
}

Result<> Cgroups::limit_v1(const std::string& id, const CgroupLimits& limits) const {
  if (limits.memory_bytes > 0) {
    BERTH_TRY(write_setting(path_of("memory", id) + "/memory.limit_in_bytes", cat(limits.memory_bytes)));
    const std::string with_swap = limits.swap_bytes < 0 ? "-1" : cat(limits.memory_bytes + limits.swap_bytes);
    BERTH_TRY(set_if_present(path_of("memory", id) + "/memory.memsw.limit_in_bytes", with_swap));
    if (limits.swap_bytes == 0) BERTH_TRY(write_setting(path_of("memory", id) + "/memory.swappiness", "0"));
  }
  if (limits.cpu_shares > 0) BERTH_TRY(write_setting(path_of("cpu", id) + "/cpu.shares", cat(limits.cpu_shares)));
  if (limits.cpu_millis > 0) BERTH_TRY(write_setting(path_of("cpu", id) + "/cpu.cfs_quota_us", cat(quota_of(limits))));
  if (!limits.devices) return {};
  BERTH_TRY(write_setting(path_of("devices", id) + "/devices.deny", "a"));
  const Fd allow = BERTH_TRY(open_file(path_of("devices", id) + "/devices.allow", O_WRONLY));
  for (const std::string& line : device_allow_lines(BERTH_TRY(device_rules_for(*limits.devices, limits.device_rules))))
    BERTH_TRY(write_all(allow.get(), line).within("allowing the device ", line));
  return {};
}

Result<> Cgroups::limit_v2(const std::string& id, const CgroupLimits& limits) const {
  const std::string path = path_of("pids", id);
  if (limits.memory_bytes > 0) {
    BERTH_TRY(write_setting(path + "/memory.max", cat(limits.memory_bytes)));
    BERTH_TRY(set_if_present(path + "/memory.swap.max", limits.swap_bytes < 0 ? "max" : cat(limits.swap_bytes)));
  }
  if (limits.cpu_shares > 0) BERTH_TRY(write_setting(path + "/cpu.weight", cat(weight_of(limits))));
  return limits.cpu_millis > 0 ? write_setting(path + "/cpu.max", cat(quota_of(limits), ' ', cpu_period_us))
                               : Result<>();
}

Result<SharedFd> Cgroups::folder_of(const std::string& id) const {
  if (!unified_) return SharedFd();
  return SharedFd(BERTH_TRY(open_file(path_of("pids", id), O_RDONLY | O_DIRECTORY)));
}

Result<std::vector<SharedFd>> Cgroups::tasks_of(const std::string& id) const {
  std::vector<SharedFd> tasks;
  for (const std::string& root : unified_ ? Strings{} : all_roots()) {
    if (contains(other_roots_, root)) continue;
    if ((root == cpuset_root_ || root == freezer_root_) && !exists(under(root, id))) continue;
    tasks.emplace_back(BERTH_TRY(open_file(under(root, id) + "/tasks", O_WRONLY)));
  }
  return tasks;
}

Result<Fd> Cgroups::members_of(const std::string& id) const {
  return open_file(path_of("pids", id), O_PATH | O_DIRECTORY);
}

Result<CgroupEntry> Cgroups::create(const std::string& id, const CgroupLimits& limits) const {
  BERTH_TRY(check(limits));
  for (const std::string& root : distinct_roots()) BERTH_TRY(make(root, id));
  if (!limits.cpuset.empty()) BERTH_TRY(confine_to_cpus(id, limits.cpuset));
  if (limits.expects_freezing && !freezer_root_.empty()) BERTH_TRY(make(freezer_root_, id));
  if (limits.pids > 0) BERTH_TRY(write_setting(path_of("pids", id) + "/pids.max", cat(limits.pids)));
  BERTH_TRY(unified_ ? limit_v2(id, limits) : limit_v1(id, limits));
  CgroupEntry entry{BERTH_TRY(folder_of(id))};
  entry.tasks = BERTH_TRY(tasks_of(id));
  if (unified_ && limits.devices)
    BERTH_TRY(
        attach_device_filter(entry.folder.get(), BERTH_TRY(device_rules_for(*limits.devices, limits.device_rules))));
  return entry;
}

Result<> Cgroups::update_memory_v1(const std::string& id, const CgroupLimits& limits) const {
  const std::string path = path_of("memory", id);
  const std::string alone = path + "/memory.limit_in_bytes";
  const std::string with_swap = path + "/memory.memsw.limit_in_bytes";
  const bool limited = limits.memory_bytes > 0;
  const std::string total = limited && limits.swap_bytes >= 0 ? cat(limits.memory_bytes + limits.swap_bytes) : "-1";
  const std::string before = BERTH_TRY(read_file(alone));
  // The limit with swap must never be below the other.
  const bool grows = !limited || limits.memory_bytes > figure("memory", id, "memory.limit_in_bytes");
  auto set = grows ? set_if_present(with_swap, total) : Result<>();
  if (set) set = write_setting(alone, limited ? cat(limits.memory_bytes) : "-1");
  if (set && !grows) set = set_if_present(with_swap, total);
  if (!set) {
    (void)write_setting(alone, before);
    if (set.error().system_code != EBUSY) return set;
    return fail(Status::conflict, "the instance is using more memory than the limit of ", limits.memory_bytes,
                " bytes");
  }
  const std::string usual = BERTH_TRY(read_file(parent_of(path) + "/memory.swappiness"));
  return write_setting(path + "/memory.swappiness", limited && limits.swap_bytes == 0 ? "0" : usual);
}

Result<> Cgroups::update_cpuset(const std::string& id, const std::string& cpuset) const {
  if (!has_cpuset()) return {};
  const std::string path = under(cpuset_root_, id);
  if (cpuset.empty()) {
    if (trim(read_file(path + "/cpuset.cpus").value_or("")).empty()) return {};
    // The kernel does not let the list become empty again while there are processes.
    const std::string all =
        BERTH_TRY(read_file(parent_of(path) + (unified_ ? "/cpuset.cpus.effective" : "/cpuset.cpus")));
    return write_setting(path + "/cpuset.cpus", all);
  }
  BERTH_TRY(confine_to_cpus(id, cpuset));
  // A process that forks while it is being moved may leave its child behind.
  constexpr int most_rounds = 100;
  for (int round = 0; round < most_rounds; ++round) {
    if (unified_ || !BERTH_TRY(gather(cpuset_root_, id))) return {};
  }
  return fail(Status::conflict, "the instance makes processes faster than they can be moved to the cpuset");
}

Result<> Cgroups::update(const std::string& id, const CgroupLimits& limits) const {
  BERTH_TRY(check(limits));
  const auto limit = [](int64_t value, const char* none) { return value > 0 ? cat(value) : none; };
  if (limits.memory_bytes > 0 && !has("memory"))
    return fail(Status::unsupported, "the cgroup controller memory is missing");
  if ((limits.cpu_millis > 0 || limits.cpu_shares > 0) && !has("cpu"))
    return fail(Status::unsupported, "the cgroup controller cpu is missing");
  if (limits.cpu_millis > 0 && quota_of(limits) < least_quota_us) return invalid("cpu_millis must be at least 10");
  // Memory first, as only it can be refused from here on.
  if (has("memory") && !unified_) BERTH_TRY(update_memory_v1(id, limits));
  const std::string path = path_of("pids", id);
  if (has("memory") && unified_) {
    const bool limits_swap = limits.memory_bytes > 0 && limits.swap_bytes >= 0;
    BERTH_TRY(set_if_present(path + "/memory.swap.max", limits_swap ? cat(limits.swap_bytes) : "max"));
    BERTH_TRY(write_setting(path + "/memory.max", limit(limits.memory_bytes, "max")));
  }
  if (has("cpu") && unified_) {
    BERTH_TRY(write_setting(path + "/cpu.weight", limits.cpu_shares > 0 ? cat(weight_of(limits)) : "100"));
    BERTH_TRY(write_setting(path + "/cpu.max", cat(limit(quota_of(limits), "max"), ' ', cpu_period_us)));
  } else if (has("cpu")) {
    BERTH_TRY(write_setting(path_of("cpu", id) + "/cpu.shares", limit(limits.cpu_shares, "1024")));
    BERTH_TRY(write_setting(path_of("cpu", id) + "/cpu.cfs_quota_us", limit(quota_of(limits), "-1")));
  }
  BERTH_TRY(write_setting(path + "/pids.max", limit(limits.pids, "max")));
  return update_cpuset(id, limits.cpuset);
}

Result<> Cgroups::make_everywhere(const std::string& id) const {
  for (const std::string& root : all_roots()) BERTH_TRY(make(root, id));
  return {};
}

int64_t Cgroups::figure(std::string_view controller, const std::string& id, std::string_view file,
                        std::string_view key) const {
  const Strings parts = words(has(controller) ? read_file(cat(path_of(controller, id), '/', file)).value_or("") : "");
  const size_t place = key.empty() ? 0 : std::ranges::find(parts, key) - parts.begin() + 1;
  return place < parts.size() ? parse_integer<int64_t>(parts[place]).value_or(0) : 0;
}

bool Cgroups::ran_out_of_memory(const std::string& id) const {
  return figure("memory", id, unified_ ? "memory.events" : "memory.oom_control", "oom_kill") > 0;
}

void Cgroups::add_disk_use(const std::string& id, StatsReply& usage) const {
  const auto number = [](std::string_view text) { return parse_integer<int64_t>(trim(text)).value_or(0); };
  if (has("io")) {
    for (const std::string& word : words(read_file(path_of("io", id) + "/io.stat").value_or(""))) {
      const auto [key, value] = cut(word, '=');
      if (key == "rbytes") usage.read_bytes += number(value.value_or(""));
      if (key == "wbytes") usage.written_bytes += number(value.value_or(""));
    }
    return;
  }
  // v1's blkio misses writes that go through the cache. A process's own count takes in the children that it has reaped.
  for (const pid_t member : cgroup_members(members_of(id).value_or({}).get())) {
    for (const std::string& line : split(read_file(cat("/proc/", member, "/io")).value_or(""), '\n')) {
      const auto [key, value] = cut(line, ':');
      if (key == "read_bytes") usage.read_bytes += number(value.value_or(""));
      if (key == "write_bytes") usage.written_bytes += number(value.value_or(""));
    }
  }
}

Result<StatsReply> Cgroups::usage_of(const std::string& id) const {
  if (!exists(path_of("pids", id))) return fail(Status::not_found, "there is no instance ", printable(id));
  StatsReply usage{
      figure("memory", id, unified_ ? "memory.current" : "memory.usage_in_bytes") -
          figure("memory", id, "memory.stat", "inactive_file"),
      unified_ ? 1000 * figure("pids", id, "cpu.stat", "usage_usec") : figure("cpuacct", id, "cpuacct.usage"),
      figure("pids", id, "pids.current")};
  add_disk_use(id, usage);
  return usage;
}

Result<FreezerSwitch> Cgroups::freezer_of(const std::string& id) const {
  if (freezer_root_.empty()) return fail(Status::unsupported, "the cgroup controller freezer is missing");
  if (!exists(path_of("pids", id))) return fail(Status::not_found, "there is no instance ", printable(id));
  BERTH_TRY(make(freezer_root_, id));
  Fd file = BERTH_TRY(open_file(freezer_file(id), O_WRONLY));
  return FreezerSwitch{std::move(file), unified_ ? "0" : "THAWED"};
}

Result<bool> Cgroups::gather(const std::string& root, const std::string& id) const {
  const Fd target = BERTH_TRY(open_file(under(root, id), O_PATH | O_DIRECTORY));
  const std::set<pid_t> members = cgroup_members(BERTH_TRY(members_of(id)).get());
  const std::set<pid_t> inside = cgroup_members(target.get());
  for (const pid_t member : members) {
    if (inside.contains(member)) continue;
    auto moved = write_setting(path_through(target.get(), "cgroup.procs"), cat(member));
    if (!moved && moved.error().system_code != ESRCH) return moved.error();
  }
  return !std::ranges::includes(inside, members);
}

Result<> Cgroups::freeze(const std::string& id, const Deadline& deadline) const {
  const FreezerSwitch freezer = BERTH_TRY(freezer_of(id));
  constexpr int tries_between_thaws = 100;
  for (int tries = 1;; ++tries) {
    // On v1 a thread can wait for a frozen one where it cannot itself be frozen, as in exec().
    if (!unified_ && tries % tries_between_thaws == 0) {
      BERTH_TRY(thaw(id));
      (void)deadline.pause(std::chrono::milliseconds(10));
    }
    // Each time, since on v1 a process that was busy in the kernel may have to be asked again.
    BERTH_TRY(write_all(freezer.file.get(), unified_ ? "1" : "FROZEN").within("freezing its cgroup"));
    const bool gathering = !unified_ && BERTH_TRY(gather(freezer_root_, id));
    if (!gathering && is_frozen(id)) return {};
    BERTH_TRY(deadline.pause(std::chrono::milliseconds(1)).within("some of its processes do not freeze"));
  }
}

bool Cgroups::is_frozen(const std::string& id) const {
  if (unified_) return figure("pids", id, "cgroup.events", "frozen") == 1;
  return !freezer_root_.empty() && trim(read_file(freezer_file(id)).value_or("")) == "FROZEN";
}

Result<> Cgroups::thaw(const std::string& id) const {
  return freezer_root_.empty() ? Result<>() : set_if_present(freezer_file(id), unified_ ? "0" : "THAWED");
}

Result<> Cgroups::remove(const std::string& id, const Deadline& deadline) const {
  for (const std::string& root : all_roots()) {
    const std::string path = under(root, id);
    while (::rmdir(path.c_str()) != 0 && errno != ENOENT) {
      if (errno != EBUSY) return cannot("remove the cgroup ", path);
      BERTH_TRY(thaw(id));
      if (const auto cgroup = open_file(path, O_PATH | O_DIRECTORY)) {
        kill_cgroup_members(cgroup->get());
        remove_child_cgroups(cgroup->get());
      }
      BERTH_TRY(deadline.pause(std::chrono::milliseconds(2)).within("the cgroup ", path, " still has processes"));
    }
  }
  return {};
}

void Cgroups::tidy() const {
  for (const std::string& root : all_roots()) {
    ::rmdir(cat(root, '/', parent_).c_str());
    if (!undelegated_.empty()) ::rmdir(cat(root, '/', undelegated_parent).c_str());
  }
}

}  // namespace berth::container
