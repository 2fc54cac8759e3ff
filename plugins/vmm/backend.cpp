// SPDX-License-Identifier: Apache-2.0
// The microVM backend: each instance in a KVM guest of its own, under a monitor of ours.
#include <sys/utsname.h>

#include "internal/container/mount_options.hpp"
#include "plugins/vmm/guests.hpp"
#include "support/binds.hpp"
#include "support/container/privileges.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/journal.hpp"
#include "support/json.hpp"
#include "support/process.hpp"

namespace berth::vmm {
namespace {

Result<> test_kvm(const Deadline& deadline) {
  BERTH_TRY(open_file("/dev/kvm", O_RDWR));
  return run_trial({BERTH_TRY(find_helper("berth-vmm")), std::string(self_test_command)}, deadline);
}

class Vmm : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "vmm", "version": ")" BERTH_VERSION R"(", "isolation": "vm", "priority": 10,
    "hosting": "daemon", "stall_timeout_ms": 0,
    "services": ["keeper", "images", "archives", "network"],
    "settings_schema": {"type": "object", "properties": {
      "kernel": {"type": "string", "pattern": "^/"},
      "kernel_sha256": {"type": "string", "pattern": "^[0-9a-fA-F]+$", "minLength": 64, "maxLength": 64},
      "kernel_modules": {"type": "string", "pattern": "^/"},
      "kernel_arguments": {"type": "string", "maxLength": 1024},
      "kaslr": {"type": "boolean"},
      "default_cpus": {"type": "integer", "minimum": 1, "maximum": 64},
      "default_memory_mib": {"type": "integer", "minimum": 4, "maximum": 16777216},
      "scratch_gib": {"type": "integer", "minimum": 1, "maximum": 8192},
      "volume_gib": {"type": "integer", "minimum": 1, "maximum": 8192},
      "patience_seconds": {"type": "integer", "minimum": 1, "maximum": 110},
      "user": {"type": "integer", "minimum": 1, "maximum": 4294967294},
      "cgroup_parent": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_./-]*$"}}}})";

  using KeptBackend::KeptBackend;
  ~Vmm() {
    if (guests_ && guests_->cgroups()) guests_->cgroups()->tidy();
  }

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    settings_ = BERTH_TRY(host().parse<Settings>(request.settings));
    guests_.emplace(host(), settings_, request);
    return Nothing{};
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) {
    utsname machine{};
    ::uname(&machine);
    if (std::string_view(machine.machine) != "x86_64")
      return ProbeReply{.reason =
                            cat("the vmm backend's monitor is for x86-64, and this machine is ", machine.machine)};
    if (::geteuid() != 0) return ProbeReply{.reason = "confining a monitor needs root", .remedy = "run berthd as root"};
    if (const auto usable = kvm_verdict(call); !usable) {
      return ProbeReply{.reason = usable.error().message,
                        .remedy = "turn on virtualisation in the firmware, or in a VM nested virtualisation"};
    }
    if (const auto kernel = guests_->kernel().find(); !kernel) {
      return ProbeReply{.reason = kernel.error().message,
                        .remedy = "install linux-image-amd64, or set compute.backends.vmm.kernel"};
    }
    if (!guests_->cgroups())
      return ProbeReply{.reason = guests_->cgroups().error().message, .remedy = "mount cgroups, and restart berthd"};
    BERTH_TRY(guests_->warm_up());
    guests_->tidy();
    Strings features = words(
        "working_dir user hostname domain_name streams stdin tty log_limit no_log network network_none hosts_file "
        "resolv_conf memory_bytes pids_limit no_default_limits oom_score_adj disk_bytes lasting_root read_only_root "
        "read_only_binds tmpfs tmpfs_options shm_bytes volumes volume_subpath files cap_add cap_drop group_add ulimits "
        "sysctls no_init no_seccomp new_privileges");
    if (guests_->cgroups()->has("cpu")) features.insert(features.end(), {"cpu_millis", "cpu_shares"});
    if (has_journal()) features.emplace_back("journal");
    return ProbeReply{.ready = true, .features = features};
  }

  Result<PrepareReply> prepare(const Call& call, const PrepareRequest& request) {
    if (request.pull) return fail(Status::unsupported, "the vmm backend runs images from the node's store");
    if (request.digest.empty()) return fail(Status::not_found, "there is no image ", request.name, " on this node");
    BERTH_TRY(guests_->image_disk_of(call, request.digest));
    BERTH_TRY(guests_->kernel().boot_files(call.deadline()));
    return PrepareReply{request.digest};
  }

  Result<Nothing> preflight(const Call& /*call*/, const StartRequest& request) {
    BERTH_TRY(shape_for(request, settings_));
    BERTH_TRY(container::confinement_for(request));
    BERTH_TRY(check_bind_sources(request));
    BERTH_TRY(container::check_mount_options(request));
    if (guests_->cgroups()) BERTH_TRY(guests_->cgroups()->check(container::limits_of(request)));
    return Nothing{};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (claim.fresh) BERTH_TRY(guests_->start(call, request, claim.folder));
    return StartReply{request.id};
  }

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    if (request.signal == SIGSTOP || request.signal == kill_workload_signal)
      return fail(Status::unsupported, "signal ", request.signal, " cannot be passed into a VM");
    return host().call(services::keeper_stop,
                       {request.id, request.signal == SIGKILL ? kill_workload_signal : request.signal}, call);
  }

  Result<Nothing> destroy(const Call& call, const InstanceRef& instance) {
    BERTH_TRY(host().call(services::keeper_destroy, instance, call));
    if (guests_->cgroups()) BERTH_TRY(guests_->cgroups()->remove(instance.id, call.deadline()));
    return Nothing{};
  }

  Result<Nothing> exec(const Call& call, const ExecRequest& request) {
    if (!request.streams.control) return invalid("an exec needs a control stream");
    BERTH_TRY(guests_->ask(call, request.id, {.exec = request}));
    return Nothing{};
  }

  Result<StatsReply> stats(const Call& call, const InstanceRef& instance) {
    const Message answer = BERTH_TRY(guests_->ask(call, instance.id, {.ask_usage = true}));
    return answer.usage ? Result<StatsReply>(*answer.usage)
                        : fail(Status::conflict, "instance ", instance.id, " is not running");
  }

  Result<VolumeListReply> volume_list(const Call& /*call*/, const VolumeListRequest& /*request*/) {
    return guests_->volumes().list();
  }

  Result<Nothing> volume_remove(const Call& /*call*/, const VolumeRef& volume) {
    BERTH_TRY(guests_->volumes().remove(volume));
    return Nothing{};
  }

  Result<Nothing> volume_import(const Call& call, const VolumeTransfer& request) {
    const auto unpack = [&](const std::string& folder) -> Result<> {
      BERTH_TRY(host().call(services::archive_unpack, {folder, request.tar}, call));
      return {};
    };
    BERTH_TRY(guests_->volumes().import(request, unpack, call.deadline()));
    return Nothing{};
  }

  Result<Nothing> volume_export(const Call& call, const VolumeTransfer& request) {
    BERTH_TRY(guests_->export_volume(call, request));
    return Nothing{};
  }

  Result<RootListReply> root_list(const Call& /*call*/, const Nothing& /*request*/) { return guests_->roots().list(); }
  Result<Nothing> root_remove(const Call& call, const RootRef& root) { return guests_->remove_root(call, root); }

  Result<FileStatus> root_stat(const Call& call, const RootPath& request) {
    const FileTask task{FileOperation::stat, request.container, request.path};
    return parse_as<FileStatus>(BERTH_TRY(guests_->work_on_files(call, task, {}, {})));
  }

  Result<Nothing> root_read(const Call& call, const RootRead& request) {
    const FileTask task{FileOperation::read, request.container, request.path, request.name, request.without_mounts};
    BERTH_TRY(guests_->work_on_files(call, task, {}, request.tar));
    return Nothing{};
  }

  Result<Nothing> root_write(const Call& call, const RootWrite& request) {
    FileTask task{FileOperation::write, request.container, request.path};
    std::tie(task.as_user, task.keep_types) = std::tie(request.as_user, request.keep_types);
    BERTH_TRY(guests_->work_on_files(call, task, request.tar, {}));
    return Nothing{};
  }

  Result<RootChangesReply> root_changes(const Call& call, const RootAccess& request) {
    const FileTask task{.operation = FileOperation::changes, .container = request.container, .without_mounts = true};
    const std::string reply = BERTH_TRY(guests_->work_on_files(call, task, {}, {}));
    return parse_as<RootChangesReply>(reply);
  }

  Result<Nothing> root_diff(const Call& call, const RootDiff& request) {
    const FileTask task{.operation = FileOperation::diff, .container = request.container, .without_mounts = true};
    BERTH_TRY(guests_->work_on_files(call, task, {}, request.tar));
    return Nothing{};
  }

 private:
  /// An unavailable backend is probed every few seconds, and each test makes a VM.
  Result<> kvm_verdict(const Call& call) {
    const std::lock_guard lock(probe_mutex_);
    if (kvm_ || !test_again_.passed()) return kvm_;
    kvm_ = test_kvm(call.deadline());
    if (exists("/dev/kvm")) test_again_ = Deadline::in(std::chrono::minutes(1));
    return kvm_;
  }

  Settings settings_;
  std::optional<Guests> guests_;
  std::mutex probe_mutex_;
  Result<> kvm_ = Error{};
  Deadline test_again_ = Deadline::in({});
};

}  // namespace
}  // namespace berth::vmm

BERTH_EXPORT_BACKEND(berth::vmm::Vmm)
