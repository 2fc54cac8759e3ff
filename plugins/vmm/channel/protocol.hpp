// What the plugin, a monitor and its guest's agent say to each other.
//
// A monitor outlives the daemon that started it, so any later plugin must speak every earlier version. Fields may be
// added; a new kind of request needs a new version.
#pragma once

#include <berth/operations.hpp>
#include <csignal>

#include "support/container/plan.hpp"

namespace berth::vmm {

inline constexpr int protocol_version = 1;

/// Disks come in this order, and volumes after them. Each has its files in this folder, beside lost+found.
/// A lasting root is the scratch disk. The copies of binds are made anew for each start, so they then have a last disk.
enum : size_t { image_disk, scratch_disk, first_volume_disk };
inline constexpr const char* disk_content = container::volume_content;
/// The guest names disks from vda to vdz.
inline constexpr size_t max_disks = 26;

inline bool has_bind_disk(const StartRequest& start) {
  return !start.lasting_root.empty() && !start.read_only_binds.empty();
}

/// SIGKILL would take the guest's unwritten data with it. This has a monitor kill the workload instead.
inline constexpr int kill_workload_signal = SIGPWR;

struct GuestOrder {
  StartRequest start;  ///< Its binds' sources are on the scratch disk, or on their own.
  container::Confinement confinement;
  std::string seccomp_b64;
  std::string gateway_mac;
  bool export_volume = false;  ///< Instead of a workload: write the only disk as a tar.

  void fields(auto& field) {
    field.required("start", start);
    field.required("confinement", confinement);
    field.optional("seccomp_b64", seccomp_b64);
    field.optional("gateway_mac", gateway_mac);
    field.optional("export_volume", export_volume);
  }
};

struct Disk {
  SharedFd file;
  bool durable = false;

  void fields(auto& field) {
    field.required("file", file);
    field.optional("durable", durable);
  }
};

/// The plugin's one message to a new monitor, on its first passed descriptor. The monitor answers only with the text of
/// a failure; otherwise the socket closes when the workload has started.
struct MonitorOrder {
  SharedFd kernel;
  SharedFd initramfs;
  std::string kernel_arguments;
  int cpus = 1;
  int64_t memory_bytes = 0;
  std::vector<Disk> disks;
  SharedFd tap;
  std::string mac;
  SharedFd listener;  ///< For a Message that asks for an exec or for usage.
  std::vector<SharedFd> cgroup_tasks;
  uint32_t user = 0;
  int64_t patience_ms = 0;
  GuestOrder guest;

  void fields(auto& field) {
    field.required("kernel", kernel);
    field.required("initramfs", initramfs);
    field.required("kernel_arguments", kernel_arguments);
    field.required("cpus", cpus);
    field.required("memory_bytes", memory_bytes);
    field.required("disks", disks);
    field.optional("tap", tap);
    field.optional("mac", mac);
    field.optional("listener", listener);
    field.optional("cgroup_tasks", cgroup_tasks);
    field.required("user", user);
    field.required("patience_ms", patience_ms);
    field.required("guest", guest);
  }
};

/// The workload's own.
inline constexpr uint32_t main_session = 0;

/// Each session has three streams on the channel, numbered like its descriptors.
constexpr uint32_t stream_of(uint32_t session, int descriptor) { return session * 4 + descriptor; }

struct Message {
  int version = protocol_version;
  uint32_t session = main_session;
  // To the guest.
  std::optional<GuestOrder> order;
  bool release = false;  ///< The answer to `ready`: run the workload.
  std::optional<ExecRequest> exec;
  bool open_stdin = false;
  int signal = 0;
  std::optional<TerminalSize> resize;
  bool hang_up = false;
  bool ask_usage = false;
  // From it.
  bool ready = false;
  bool started = false;
  std::optional<ExitRecord> exit;  ///< After the end of its output.
  std::optional<StatsReply> usage;

  void fields(auto& field) {
    field.required("version", version);
    field.required("session", session);
    field.optional("order", order);
    field.optional("release", release);
    field.optional("exec", exec);
    field.optional("stdin", open_stdin);
    field.optional("signal", signal);
    field.optional("resize", resize);
    field.optional("hang_up", hang_up);
    field.optional("ask_usage", ask_usage);
    field.optional("ready", ready);
    field.optional("started", started);
    field.optional("exit", exit);
    field.optional("usage", usage);
  }
};

/// The initramfs holds the modules here, named so that they sort in the order in which to load them.
inline constexpr const char* modules_folder = "modules";

/// `berth-vmm self-test` prints what is wrong, if this machine's KVM cannot run a kernel.
inline constexpr std::string_view self_test_command = "self-test";

/// Six bytes, from text like 02:00:00:00:00:01.
std::string parse_mac(std::string_view text);

}  // namespace berth::vmm
