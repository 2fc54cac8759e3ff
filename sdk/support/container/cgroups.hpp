// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>
#include <set>

#include "support/container/confinement.hpp"

namespace berth::container {

struct CgroupLimits {
  int64_t memory_bytes = 0;
  int64_t cpu_millis = 0;
  int64_t pids = 0;                                ///< Zero is no limit, for each of the three.
  std::optional<std::vector<DeviceNode>> devices;  ///< None allows all.
  std::string cpuset;                              ///< These three are as in `start`.
  int64_t cpu_shares = 0;
  int64_t swap_bytes = 0;
  /// On v1 this costs one more cgroup. Any instance can be frozen, but without it an exec that is starting may escape.
  bool expects_freezing = false;
  Strings device_rules;  ///< As in `start`. They add to `devices`.
};

/// All but `devices`.
CgroupLimits limits_of(const Sandbox& sandbox);

/// How a process gets into an instance's cgroup.
struct CgroupEntry {
  SharedFd folder;              ///< On v2, for clone3().
  std::vector<SharedFd> tasks;  ///< On v1.

  void fields(auto& field) {
    field.optional("folder", folder);
    field.optional("tasks", tasks);
  }
};

/// With which a process that has no Cgroups can thaw one: it writes `thaw` to `file`.
struct FreezerSwitch {
  Fd file;
  std::string thaw;
};

/// The machine's cgroups, of either version. An instance's is PARENT/ID.OWNER under each hierarchy's root. Any thread.
class Cgroups {
 public:
  /// With no `parent`, it is inside the cgroup that systemd has delegated to berth, or without one `berth`.
  static Result<Cgroups> find(std::string parent, std::string owner);

  [[nodiscard]] bool has(std::string_view controller) const { return roots_.contains(controller); }
  /// The v1 hierarchies that programs read their limits from, such as "cpu,cpuacct". None on v2.
  [[nodiscard]] const Strings& shown_hierarchies() const { return shown_; }
  [[nodiscard]] bool has_cpuset() const { return !cpuset_root_.empty(); }
  [[nodiscard]] bool limits_swap() const;
  /// The folder of each hierarchy that it uses. On v1, cpuset and the freezer have only the instances that need them.
  [[nodiscard]] Strings all_roots() const;

  /// Fails, naming the cause, on limits that the kernel would refuse or not hold to.
  Result<> check(const CgroupLimits& limits) const;
  Result<CgroupEntry> create(const std::string& id, const CgroupLimits& limits) const;
  /// Gives one that exists these limits, and lifts the others. Its devices stay as they are.
  Result<> update(const std::string& id, const CgroupLimits& limits) const;
  /// Makes it in the other hierarchies too, for a runtime that will join them all. If the runtime had to, it could fail
  /// when another node tidies the parent away.
  Result<> make_everywhere(const std::string& id) const;
  /// Its path from a hierarchy's root, as an OCI runtime takes it.
  [[nodiscard]] std::string name_of(const std::string& id) const { return under("", id); }
  /// The two parts of the entry to one that exists.
  Result<SharedFd> folder_of(const std::string& id) const;
  Result<std::vector<SharedFd>> tasks_of(const std::string& id) const;
  /// A folder that lists its processes, on either version.
  Result<Fd> members_of(const std::string& id) const;
  [[nodiscard]] bool ran_out_of_memory(const std::string& id) const;
  Result<StatsReply> usage_of(const std::string& id) const;
  /// Returns once none of its processes can run. After a failure some may be frozen, until thaw().
  Result<> freeze(const std::string& id, const Deadline& deadline) const;
  /// Succeeds if it is not frozen, or there is none. On v1 not even SIGKILL ends a frozen process.
  Result<> thaw(const std::string& id) const;
  [[nodiscard]] bool is_frozen(const std::string& id) const;
  Result<FreezerSwitch> freezer_of(const std::string& id) const;
  /// Kills whatever is still in it, also in hierarchies where only a runtime made it. Succeeds if there is none.
  Result<> remove(const std::string& id, const Deadline& deadline) const;
  /// Removes the parent, unless an instance of this or another node is in it.
  void tidy() const;

 private:
  Result<> find_v1();
  Result<> find_v2();
  Result<std::string> mount_detached(const char* type, const Strings& options);
  [[nodiscard]] std::string under(const std::string& root, const std::string& id) const {
    const std::string name = cat(id, '.', owner_);
    return cat(root, '/', undelegated_.contains(name) ? undelegated_parent : parent_, '/', name);
  }
  /// Unless that cgroup is above the delegated one, and so is systemd's to write.
  Result<> enable_controllers(const std::string& root, const std::string& cgroup, const std::string& which) const;
  [[nodiscard]] std::string path_of(std::string_view controller, const std::string& id) const;
  /// The number that a file holds, or holds after `key`. Zero if there is none.
  [[nodiscard]] int64_t figure(std::string_view controller, const std::string& id, std::string_view file,
                               std::string_view key = {}) const;
  [[nodiscard]] Strings distinct_roots() const;
  Result<> confine_to_cpus(const std::string& id, const std::string& cpuset) const;
  Result<> make(const std::string& root, const std::string& id) const;
  [[nodiscard]] std::string freezer_file(const std::string& id) const {
    return under(freezer_root_, id) + (unified_ ? "/cgroup.freeze" : "/freezer.state");
  }
  /// Moves to its cgroup under `root` those of its processes that are not there. Returns whether there were any.
  Result<bool> gather(const std::string& root, const std::string& id) const;
  Result<> update_memory_v1(const std::string& id, const CgroupLimits& limits) const;
  Result<> update_cpuset(const std::string& id, const std::string& cpuset) const;
  void add_disk_use(const std::string& id, StatsReply& usage) const;
  Result<> limit_v1(const std::string& id, const CgroupLimits& limits) const;
  Result<> limit_v2(const std::string& id, const CgroupLimits& limits) const;

  static constexpr const char* undelegated_parent = "berth";

  std::string delegated_;
  std::set<std::string> undelegated_;  ///< The cgroups of instances that were started before there was a delegation.
  std::string parent_;
  std::string owner_;
  bool unified_ = false;
  std::map<std::string, std::string, std::less<>> roots_;  ///< By controller.
  std::string cpuset_root_;   ///< Apart, so that an instance with no cpuset does not pay for the controller.
  std::string freezer_root_;  ///< Likewise.
  Strings other_roots_;       ///< Of the hierarchies that only a runtime uses.
  Strings shown_;
  std::vector<Fd> mounts_;
};

}  // namespace berth::container
