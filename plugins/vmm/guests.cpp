// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/guests.hpp"

#include <sys/file.h>

#include "internal/base64.hpp"
#include "internal/tar/tar_stream.hpp"
#include "plugins/vmm/ext4.hpp"
#include "plugins/vmm/guest_program.hpp"
#include "support/binds.hpp"
#include "support/container/privileges.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/instance_folders.hpp"
#include "support/launch.hpp"
#include "support/reader.hpp"
#include "support/sockets.hpp"

namespace berth::vmm {
namespace {

constexpr int64_t mebibyte = 1 << 20;
/// Debian's kernel, its modules and the agent, beside a share of the whole for page tables and the like.
constexpr int64_t guest_overhead_bytes = 112 * mebibyte;
/// The monitor, KVM's own tables, and some cache for the disks.
constexpr int64_t monitor_overhead_bytes = 64 * mebibyte;
/// The changes of some 400,000 files.
constexpr size_t longest_reply = 64 * mebibyte;
constexpr int max_cpus = 64;
constexpr const char* monitor_socket = "/monitor";

/// The console is the early one alone, which needs no driver or interrupt. A panic ends in a triple fault, which ends
/// the VM. The rest skips hardware and self-checks that a guest has no use for.
constexpr std::string_view kernel_arguments =
    "earlycon=uart8250,io,0x3f8 keep_bootcon loglevel=3 panic=-1 reboot=t 8250.nr_uarts=0 pci=off tsc=reliable "
    "no_timer_check cryptomgr.notests audit=0 rcupdate.rcu_expedited=1 ";

}  // namespace

Result<Shape> shape_for(const StartRequest& request, const Settings& settings) {
  const int64_t cpus = request.cpu_millis > 0 ? (request.cpu_millis + 999) / 1000 : settings.default_cpus;
  if (cpus > max_cpus) return invalid("a VM has at most ", max_cpus, " processors");
  const size_t max_volumes = max_disks - first_volume_disk - (has_bind_disk(request) ? 1 : 0);
  if (request.volumes.size() > max_volumes) return invalid("a VM has at most ", max_volumes, " volumes");
  if (request.disk_bytes > int64_t{1} << 43) return invalid("a VM has at most 8 TiB of disk");
  const int64_t usable = request.memory_bytes > 0 ? request.memory_bytes : settings.default_memory_mib * mebibyte;
  if (usable > int64_t{1} << 44) return invalid("a VM has at most 16 TiB of memory");
  return Shape{static_cast<int>(cpus), usable + usable / 32 + guest_overhead_bytes + cpus * 2 * mebibyte};
}

Guests::Guests(Host host, Settings settings, const OpenRequest& open)
    : host_(host),
      settings_(std::move(settings)),
      kernel_(settings_, open.folder + "/kernel"),
      images_(open.folder + "/images"),
      volumes_(open.folder + "/volumes", settings_.volume_gib << 30),
      roots_(host, open.folder + "/roots"),
      scratch_(open.folder + "/scratch"),
      cgroups_(container::Cgroups::find(settings_.cgroup_parent, open.owner)) {
  (void)remove_tree(scratch_);
}

Result<SharedFd> Guests::warm_up() {
  return filters_.for_capabilities(BERTH_TRY(container::resolve_capabilities({}, {})), true);
}

Result<Fd> Guests::image_disk_of(const Call& call, const std::string& digest) {
  BERTH_TRY(host_.call(services::image_blobs, {digest}, call));  // So the digest is one, and safe as a name.
  return images_.open(digest, call.deadline(), [&](const std::string& path) -> Result<> {
    const std::string files = path + ".files";
    BERTH_TRY(make_folders(files, 0755));
    BERTH_TRY(host_.call(services::image_copy, {digest, files}, call));
    return write_ext4(path, {.content = {{disk_content, files}}}, call.deadline());
  });
}

void Guests::tidy() const {
  images_.keep_only([this](const std::string& digest) {
    const auto kept = host_.call(services::image_blobs, {digest});
    return kept || kept.error().status != Status::not_found;
  });
}

Result<MonitorOrder> Guests::order_for(const Call& call, const Shape& shape) {
  const BootFiles files = BERTH_TRY(kernel_.boot_files(call.deadline()));
  return MonitorOrder{.kernel = files.kernel,
                      .initramfs = files.initramfs,
                      .kernel_arguments = cat(kernel_arguments, settings_.kernel_arguments),
                      .cpus = shape.cpus,
                      .memory_bytes = shape.memory_bytes,
                      .user = settings_.user,
                      .timeout_ms = settings_.timeout_seconds * 1000};
}

Result<Fd> Guests::lasting_disk(const Call& call, const std::string& root, int64_t free_bytes) const {
  const auto lock = [&](int file) -> Result<> {
    while (::flock(file, LOCK_EX | LOCK_NB) != 0)
      BERTH_TRY(call.deadline().pause(std::chrono::milliseconds(5)).within("the disk of root ", root, " is in use"));
    return {};
  };
  const std::string folder = BERTH_TRY(roots_.folder_of(root));
  BERTH_TRY(make_folders(folder));
  const Fd making = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
  BERTH_TRY(lock(making.get()));
  const std::string path = folder + "/disk";
  if (!exists(path)) {
    const std::string unfinished = path + ".new";
    BERTH_TRY(remove_tree(unfinished));
    BERTH_TRY(write_ext4(unfinished, {free_bytes, true, {{disk_content, ""}}}, call.deadline()));
    BERTH_TRY(Cache::publish(unfinished, path));
  }
  Fd disk = BERTH_TRY(open_file(path, O_RDWR));
  BERTH_TRY(lock(disk.get()));
  return disk;
}

Result<> Guests::add_disks(const Call& call, MonitorOrder& order, const std::string& folder) {
  StartRequest& start = order.guest.start;
  order.disks.push_back({BERTH_TRY(image_disk_of(call, start.image.digest))});
  DiskPlan scratch{.free_bytes = start.disk_bytes > 0 ? start.disk_bytes : settings_.scratch_gib << 30,
                   .content = {{disk_content, ""}}};
  for (Bind& bind : start.read_only_binds) {
    BERTH_TRY(make_bind_source(bind));
    const std::string name = cat("bind-", scratch.content.size());
    scratch.content[name] = std::exchange(bind.source, name);
  }
  const auto add_scratch = [&]() -> Result<> {
    BERTH_TRY(write_ext4(folder + "/scratch", scratch, call.deadline()));
    order.disks.push_back({BERTH_TRY(open_file(folder + "/scratch", O_RDWR))});
    return {};
  };
  if (start.lasting_root.empty()) {
    BERTH_TRY(add_scratch());
  } else {
    order.disks.push_back(
        {BERTH_TRY(lasting_disk(call, start.lasting_root, std::exchange(scratch.free_bytes, 0))), true});
  }

  std::map<std::string, bool> writable;
  for (VolumeMount& volume : start.volumes) {
    if (!writable.contains(volume.name)) {
      const auto writes = [&volume](const VolumeMount& other) { return other.name == volume.name && !other.read_only; };
      const bool only_read = std::ranges::none_of(start.volumes, writes);
      Fd disk = BERTH_TRY(volumes_.mount({volume.project, volume.name}, only_read, call.deadline()));
      writable[volume.name] = (::fcntl(disk.get(), F_GETFL) & O_ACCMODE) == O_RDWR;
      order.disks.push_back({std::move(disk), true});
    }
    volume.no_copy = volume.no_copy || !writable[volume.name];
  }
  return has_bind_disk(start) ? add_scratch() : Result<>();
}

Result<> Guests::boot(const Call& call, const Operation<SpawnRequest, SpawnReply>& how, SpawnRequest spawn,
                      MonitorOrder order, container::CgroupLimits limits) const {
  limits.pids = order.cpus + std::ssize(order.disks) + 16;
  limits.memory_bytes = order.memory_bytes + order.memory_bytes / 128 + monitor_overhead_bytes;
  if (!cgroups_) return cgroups_.error();
  const container::CgroupEntry cgroup = BERTH_TRY(cgroups_->create(spawn.id, limits));
  SocketPair sockets = BERTH_TRY(make_socket_pair());
  spawn.argv = {BERTH_TRY(find_helper("berth-vmm")), spawn.id};
  spawn.namespaces = {Namespace::mount, Namespace::pid, Namespace::network, Namespace::ipc};
  spawn.cgroup = cgroup.folder;
  spawn.descriptors.emplace_back(std::move(sockets.far));
  spawn.reports = true;
  BERTH_TRY(host_.call(how, std::exchange(spawn, {}), call));
  order.cgroup_tasks = cgroup.tasks;
  // Our copies of the volumes must close, or they would stay locked after the monitor has ended.
  BERTH_TRY(send_as(sockets.near.get(), std::exchange(order, {}), call.deadline()));
  return hear_witness(sockets.near.get(), call.deadline());
}

Result<> Guests::start(const Call& call, const StartRequest& request, const std::string& folder) {
  MonitorOrder order = BERTH_TRY(order_for(call, BERTH_TRY(shape_for(request, settings_))));
  const auto confinement = BERTH_TRY(container::confinement_for(request));
  GuestOrder& guest = order.guest = {request, confinement};
  guest.start.streams.reset();
  for (PlacedFile& file : guest.start.files) file.source.clear();
  if (guest.confinement.filtered) {
    const SharedFd filter = BERTH_TRY(filters_.for_capabilities(confinement.capabilities, confinement.rare_sockets));
    guest.seccomp_b64 =
        base64_encode(BERTH_TRY(FileReader(filter.get(), 0, ::lseek(filter.get(), 0, SEEK_END)).rest(mebibyte)));
  }
  std::shared_ptr<const container::RootHold> hold;
  if (!request.lasting_root.empty()) {
    hold = BERTH_TRY(holds_.take(request.lasting_root, container::RootUse::start, call.deadline()));
    BERTH_TRY(roots_.take(call, request));
  }
  BERTH_TRY(add_disks(call, order, folder));
  if (request.network) {
    const TapReply tap = BERTH_TRY(host_.call(services::network_tap, {request.id, true}, call));
    std::tie(order.tap, order.mac, guest.gateway_mac, guest.mtu) = std::tie(tap.tap, tap.mac, tap.gateway_mac, tap.mtu);
  }
  order.listener = BERTH_TRY(listen_unix(folder + monitor_socket, 0600));
  return boot(call, services::keeper_spawn, SpawnRequest::for_launcher(request, {}), std::move(order),
              {.cpu_millis = request.cpu_millis, .cpu_shares = request.cpu_shares});
}

Result<Message> Guests::ask(const Call& call, const std::string& id, const Message& request) const {
  const std::string folder = BERTH_TRY(host_.call(services::keeper_process, {id}, call)).folder;
  const auto answer = [&]() -> Result<Message> {
    const Fd monitor = BERTH_TRY(connect_unix(folder + monitor_socket, SOCK_NONBLOCK));
    BERTH_TRY(send_as(monitor.get(), request, call.deadline()));
    return receive_as<Message>(monitor.get(), call.deadline());
  }();
  if (answer) return *answer;
  return fail(answer.error().status == Status::failed ? Status::conflict : answer.error().status, "the VM of instance ",
              id, " does not answer: ", answer.error().message);
}

Result<> Guests::export_volume(const Call& call, const VolumeTransfer& transfer) {
  MonitorOrder order = BERTH_TRY(order_for(call, BERTH_TRY(shape_for({{.memory_bytes = 256 * mebibyte}}, settings_))));
  order.guest.export_volume = true;
  order.disks.push_back({BERTH_TRY(volumes_.open(transfer)), true});
  struct stat disk {};
  ::fstat(order.disks[0].file.get(), &disk);
  const std::string name = cat("export-", disk.st_dev, '-', disk.st_ino);

  const auto begin = [&](Streams streams) {
    return boot(call, services::keeper_exec, {.id = name, .streams = std::move(streams)}, std::move(order), {});
  };
  TarStream tar(transfer.tar.get(), call.deadline());
  const auto ending = follow_program({}, begin, tar.sink(), call.deadline());
  if (cgroups_) (void)cgroups_->remove(name, Deadline::in(std::chrono::seconds(10)));
  if (!ending) return ending.error();
  return ending->code == 0 ? Result<>() : fail(Status::failed, "the guest could not read the volume: ", ending->errors);
}

Result<> Guests::boot_for_files(const Call& call, const FileTask& task, SpawnRequest spawn, const std::string& folder) {
  MonitorOrder order = BERTH_TRY(order_for(call, BERTH_TRY(shape_for({{.memory_bytes = 256 * mebibyte}}, settings_))));
  order.guest = {.start = task.container, .files = task};
  StartRequest& start = order.guest.start;
  start.tty.reset();
  for (PlacedFile& file : start.files) file.source.clear();
  if (task.without_mounts)
    std::tie(start.volumes, start.read_only_binds) = std::tuple<std::vector<VolumeMount>, std::vector<Bind>>();
  if (task.operation != FileOperation::write && !exists(BERTH_TRY(roots_.folder_of(start.lasting_root))))
    start.lasting_root.clear();
  BERTH_TRY(make_folders(folder));
  BERTH_TRY(add_disks(call, order, folder));
  return boot(call, services::keeper_exec, std::move(spawn), std::move(order), {});
}

Result<std::string> Guests::work_on_files(const Call& call, FileTask task, const SharedFd& input,
                                          const SharedFd& output) {
  const std::string root = task.container.lasting_root;
  if (!is_instance_id(root) || !is_instance_id(task.container.id))
    return invalid("the container or its root has no id");
  const auto hold = BERTH_TRY(holds_.take(root, container::RootUse::visit, call.deadline()));
  const std::string instance = roots_.last_instance(root);
  task.has_run = !instance.empty();
  const bool is_running = task.has_run && host_.call(services::keeper_process, {instance}, call);
  const std::string folder = cat(scratch_, '/', task.container.id);
  const auto begin = [&](Streams streams) -> Result<> {
    if (!is_running) {
      return boot_for_files(
          call, task, {.id = task.container.id, .streams = std::move(streams), .open_stdin = static_cast<bool>(input)},
          folder);
    }
    BERTH_TRY(ask(call, instance,
                  {.exec = ExecRequest{.argv = {"/.berth-files"}, .streams = std::move(streams)}, .files = task}));
    return {};
  };
  const auto check = [&hold] { return hold->check(); };
  std::optional<TarStream> tar;
  if (output) tar.emplace(output.get(), call.deadline(), check);
  std::string reply;
  const auto take = [&](std::string_view piece) -> Result<> {
    if (tar) return tar->write(piece);
    reply += piece;
    return reply.size() <= longest_reply ? Result<>() : fail(Status::failed, "the guest's reply is too long");
  };
  const auto ending = follow_program(input, begin, take, call.deadline(), check);
  if (!is_running && cgroups_) (void)cgroups_->remove(task.container.id, Deadline::in(std::chrono::seconds(10)));
  (void)remove_tree(folder);
  if (!ending) return ending.error();
  if (ending->code == exit_no_such_command)
    return fail(Status::unsupported,
                "an earlier berth started this VM, and its files are out of reach until it restarts");
  if (ending->code == 0) return reply;
  return fail(status_from(ending->code),
              ending->errors.empty() ? "the VM ended during the work on its files" : ending->errors);
}

Result<Nothing> Guests::remove_root(const Call& call, const RootRef& root) {
  const auto hold = BERTH_TRY(holds_.take(root.root, container::RootUse::remove, call.deadline()));
  return roots_.remove(call, root);
}

}  // namespace berth::vmm
