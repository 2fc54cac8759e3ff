// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/guest_container.hpp"

#include "internal/base64.hpp"
#include "plugins/vmm/agent/file_tasks.hpp"
#include "plugins/vmm/agent/guest_network.hpp"
#include "plugins/vmm/agent/system.hpp"
#include "support/container/privileges.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::vmm {
namespace {

using namespace std::chrono_literals;

constexpr const char* cgroup_name = "workload";

}  // namespace

Result<> GuestContainer::mount_disks() {
  StartRequest& start = plan_.start;
  plan_.layers = {cat(BERTH_TRY(mount_disk(image_disk, true)), '/', disk_content)};
  const bool lasting = !start.lasting_root.empty();
  const std::string scratch = BERTH_TRY(mount_disk(scratch_disk, false, lasting ? "" : "nobarrier"));
  plan_.folder = cat(scratch, '/', disk_content);
  if (lasting) {
    plan_.lasting_folder = plan_.folder;
    writable_disks_.push_back(scratch);
  }
  std::map<std::string, std::string> mounted;
  for (const VolumeMount& volume : start.volumes) {
    if (!mounted.contains(volume.name)) {
      const size_t disk = first_volume_disk + mounted.size();
      auto point = mount_disk(disk, false);
      if (point) writable_disks_.push_back(*point);
      // The disk of a volume that is only read is itself read-only.
      if (!point && volume.read_only) point = mount_disk(disk, true);
      mounted[volume.name] = BERTH_TRY(std::move(point).within("volume ", volume.name));
    }
    plan_.volume_folders.push_back(mounted[volume.name]);
  }
  const std::string binds =
      has_bind_disk(start) ? BERTH_TRY(mount_disk(first_volume_disk + mounted.size(), true)) : scratch;
  for (Bind& bind : start.read_only_binds) bind.source = cat(binds, '/', bind.source);
  return {};
}

Result<GuestContainer> GuestContainer::prepare(const GuestOrder& order) {
  GuestContainer made;
  made.program_ = BERTH_TRY(open_file("/init", O_RDONLY));
  made.exporting_ = order.export_volume;
  if (order.export_volume) {
    made.writable_disks_ = {BERTH_TRY(mount_disk(0, false))};
    return made;
  }
  container::Plan& plan = made.plan_ = {{.start = order.start, .confinement = order.confinement}};
  BERTH_TRY(made.mount_disks());
  made.only_task_ = order.files;
  if (order.files) return made;
  BERTH_TRY(configure_network(order));
  plan.devices = BERTH_TRY(container::resolve_devices({}));
  if (order.confinement.filtered) {
    BERTH_TRY(write_file("/filter", BERTH_TRY(base64_decode(order.seccomp_b64))));
    plan.seccomp = BERTH_TRY(open_file("/filter", O_RDONLY));
  }
  made.cgroups_ = BERTH_TRY(container::Cgroups::find("berth", "guest"));
  container::CgroupLimits limits = container::limits_of(plan.start);
  limits.devices = plan.devices;
  made.cgroup_ = BERTH_TRY(made.cgroups_.create(cgroup_name, limits)).folder;
  return made;
}

Result<Workload> GuestContainer::launch(const container::Plan& plan, SpawnRequest spawn) const {
  SocketPair sockets = BERTH_TRY(make_socket_pair());
  spawn.program = program_;
  spawn.cgroup = cgroup_;
  spawn.descriptors.emplace_back(std::move(sockets.far));
  spawn.reports = true;
  spawn.open_stdin = plan.start.open_stdin;
  spawn.tty = plan.start.tty;
  Workload workload = BERTH_TRY(start_workload(std::exchange(spawn, {}), false));
  // If the launcher has died, its end says why.
  if (send_as(sockets.near.get(), plan, Deadline::in(60s)) && !plan.container)
    (void)send_as(sockets.near.get(), container::Go{});
  return workload;
}

Result<Workload> GuestContainer::start() {
  if (only_task_) return work_on_files(*only_task_);
  if (exporting_)
    return start_workload({.argv = {exporter_name, cat(writable_disks_[0], '/', disk_content)}, .program = program_},
                          false);
  Workload workload =
      BERTH_TRY(launch(plan_, {.argv = {launcher_name},
                               .namespaces = {Namespace::mount, Namespace::pid, Namespace::ipc, Namespace::uts}}));
  process_ = workload.ended;
  return workload;
}

Result<Workload> GuestContainer::exec(const ExecRequest& request, bool open_stdin) const {
  container::Plan plan = container::plan_for_exec(request, process_);
  plan.start.open_stdin = open_stdin;
  plan.confinement = plan_.confinement;
  plan.seccomp = plan_.seccomp;
  return launch(plan, {.argv = {launcher_name, container::exec_command}});
}

Result<Workload> GuestContainer::work_on_files(const FileTask& task) const {
  SocketPair sockets = BERTH_TRY(make_socket_pair());
  SpawnRequest spawn{
      .argv = {file_task_name}, .program = program_, .open_stdin = task.operation == FileOperation::write};
  spawn.descriptors.emplace_back(std::move(sockets.far));
  Workload workload = BERTH_TRY(start_workload(std::exchange(spawn, {}), false));
  // If it has died, its end says why.
  (void)send_as(sockets.near.get(), FileOrder{task, plan_, process_}, Deadline::in(60s));
  return workload;
}

std::optional<StatsReply> GuestContainer::usage() const {
  const auto used = cgroups_.usage_of(cgroup_name);
  return used ? std::optional(*used) : std::nullopt;
}

ExitRecord GuestContainer::finish(ExitRecord exit) const {
  exit.out_of_memory = exit.code.value_or(0) != 0 && cgroups_.ran_out_of_memory(cgroup_name);
  for (const std::string& disk : writable_disks_) {
    // What it wrote last is not safe, so neither is its success.
    if (const auto saved = put_away_disk(disk); !saved && exit.started) exit = {.message = saved.error().message};
  }
  return exit;
}

}  // namespace berth::vmm
