// SPDX-License-Identifier: Apache-2.0
// What the plugin, a monitor and its guest's agent say to each other.
//
// A monitor outlives the daemon that started it, so any later plugin must speak every earlier version. Fields may be
// added; a new kind of request needs a new version.
#pragma once

#include <csignal>

#include "plugins/common/plan.hpp"
#include "support/text.hpp"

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

enum class FileOperation { stat, read, write, changes, diff };
constexpr std::array<std::string_view, 5> names(FileOperation /*tag*/) {
  return {"stat", "read", "write", "changes", "diff"};
}

/// One of the operations on a container's files, with the fields of its request. The guest runs it as a program, whose
/// standard streams carry the tar, or the reply as JSON, and the message of a failure. Its exit code is the status.
struct FileTask {
  FileOperation operation = FileOperation::stat;
  StartRequest container;
  std::string path;
  std::string name;
  bool without_mounts = false;
  bool as_user = false;
  bool keep_types = false;
  bool has_run = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, operation, container);
    BERTH_FIELDS(field.optional, path, name, without_mounts, as_user, keep_types, has_run);
  }
};

struct GuestOrder {
  StartRequest start;  ///< Its binds' sources are on the scratch disk, or on their own.
  container::Confinement confinement;
  std::string seccomp_b64;
  std::string gateway_mac;
  int mtu = 0;
  bool export_volume = false;     ///< Instead of a workload: write the only disk as a tar.
  std::optional<FileTask> files;  ///< Instead of a workload.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, start, confinement);
    BERTH_FIELDS(field.optional, seccomp_b64, gateway_mac, mtu, export_volume, files);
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
  int64_t timeout_ms = 0;
  GuestOrder guest;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, kernel, initramfs, kernel_arguments, cpus, memory_bytes, disks);
    BERTH_FIELDS(field.optional, tap, mac, listener, cgroup_tasks);
    field.required("user", user);
    field.required("patience_ms", timeout_ms);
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
  /// In place of the exec's command. That is one which no image has, so an earlier guest answers with the code 127.
  std::optional<FileTask> files;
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
    BERTH_FIELDS(field.required, version, session);
    BERTH_FIELDS(field.optional, order, release, exec, files);
    field.optional("stdin", open_stdin);
    BERTH_FIELDS(field.optional, signal, resize, hang_up, ask_usage, ready, started, exit, usage);
  }
};

/// The initramfs holds the modules here, named so that they sort in the order in which to load them.
inline constexpr const char* modules_folder = "modules";

/// `berth-vmm self-test` prints what is wrong, if this machine's KVM cannot run a kernel.
inline constexpr std::string_view self_test_command = "self-test";

/// Six bytes, from text like 02:00:00:00:00:01.
inline std::string parse_mac(std::string_view text) {
  std::string bytes;
  for (const std::string& digits : split(text, ':'))
    bytes += static_cast<char>(parse_integer<uint8_t>(digits, 16).value_or(0));
  bytes.resize(6);
  return bytes;
}

}  // namespace berth::vmm
