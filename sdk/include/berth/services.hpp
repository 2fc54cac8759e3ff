// SPDX-License-Identifier: Apache-2.0
// What the host offers a backend: the request and reply of each service.
#pragma once

#include <berth/operations.hpp>

namespace berth {

enum class LogLevel { debug, info, warning, error };
constexpr std::array<std::string_view, 4> names(LogLevel /*tag*/) { return {"debug", "info", "warning", "error"}; }

struct LogRequest {
  LogLevel level = LogLevel::info;
  std::string message;

  void fields(auto& field) {
    field.required("level", level);
    field.required("message", message);
  }
};

struct ChangedRequest {
  std::string id;
  void fields(auto& field) {
    field.optional("id", id, "The instance. Absent: any of them may have changed, and so may what probe says.");
  }
};

struct MessageRequest {
  std::string id;
  std::string message;

  void fields(auto& field) {
    field.required("id", id, "The instance.");
    field.always("message", message, "One line, in place of the last. An empty one withdraws it.");
  }
};

struct ClaimReply {
  bool fresh = false;
  std::string folder;

  void fields(auto& field) {
    field.required("fresh", fresh, "False if the id was claimed or destroyed before. Then start must do nothing.");
    field.optional("folder", folder, "An empty folder for the instance, which keeper.destroy removes.");
  }
};

enum class Namespace { mount, pid, network, ipc, uts };
constexpr std::array<std::string_view, 5> names(Namespace /*tag*/) { return {"mount", "pid", "network", "ipc", "uts"}; }

/// Fields that `start` also has mean the same here, so a start request can be passed on as it is.
struct SpawnRequest {
  std::string id;
  Strings argv;
  Strings env;
  SharedFd program;
  std::string root;
  std::string working_dir;
  std::vector<Namespace> namespaces;
  SharedFd cgroup;
  std::vector<SharedFd> descriptors;
  bool reports = false;
  bool await_start = false;
  std::optional<Streams> streams;
  bool open_stdin = false;
  std::optional<TerminalSize> tty;
  std::optional<LogLimit> log_limit;
  bool no_log = false;
  StringMap journal;

  /// For a launcher that runs on the node. It gets the workload's streams, and not its environment or working folder:
  /// an image must not choose a root process's LD_PRELOAD.
  static SpawnRequest for_launcher(const StartRequest& start, Strings launcher_argv) {
    return {.id = start.id,
            .argv = std::move(launcher_argv),
            .reports = true,
            .streams = start.streams,
            .open_stdin = start.open_stdin,
            .tty = start.tty,
            .log_limit = start.log_limit,
            .no_log = start.no_log,
            .journal = start.journal};
  }

  /// For the workload itself, in this root.
  static SpawnRequest for_workload(const StartRequest& start, const std::string& root_folder) {
    SpawnRequest spawn = for_launcher(start, start.argv);
    std::tie(spawn.env, spawn.root, spawn.working_dir) = std::tie(start.env, root_folder, start.working_dir);
    spawn.reports = false;
    return spawn;
  }

  void fields(auto& field) {
    field.required("id", id, "Already claimed.");
    field.required("argv", argv, "The first is looked up in env's PATH.");
    field.always("env", env);
    field.optional("program", program, "Run this open file instead of looking one up.");
    field.optional("root", root, "Change root to this folder first.");
    field.optional("working_dir", working_dir, "Made if it is missing.");
    field.optional("namespaces", namespaces, "Start the program in new namespaces of these kinds.");
    field.optional("cgroup", cgroup, "Start it in this cgroup v2 folder.");
    field.optional("descriptors", descriptors, "The program gets these as 5, 6 and so on.");
    field.optional("reports", reports,
                   "The program is a launcher. It says on descriptor 3 whether the workload started, and may say on 4 "
                   "how it ended.");
    field.optional("await_start", await_start,
                   "With reports: return only once the workload runs, and fail if it never will.");
    field.optional("streams", streams);
    field.optional("stdin", open_stdin);
    field.optional("tty", tty, "A launcher makes its own terminal and hands it over; other programs are given one.");
    field.optional("log_limit", log_limit);
    field.optional("no_log", no_log);
    field.optional("journal", journal);
  }
};

struct SpawnReply {
  std::string name;
  int pid = 0;

  void fields(auto& field) {
    field.required("name", name, "Fit to be the reply of start.");
    field.required("pid", pid);
  }
};

struct FailRequest {
  std::string id;
  int code = 0;
  std::string message;

  void fields(auto& field) {
    field.required("id", id, "Already claimed, and not spawned.");
    field.required("code", code, "127 no such command, 126 not executable, else 125.");
    field.required("message", message, "Why it never started.");
  }
};

struct ProcessReply {
  SharedFd process;
  std::string folder;

  void fields(auto& field) {
    field.required("process", process, "A pidfd, such as setns() takes.");
    field.required("folder", folder, "The one that keeper.claim gave.");
  }
};

struct ArchiveRequest {
  std::string folder;
  SharedFd tar;

  void fields(auto& field) {
    field.required("folder", folder);
    field.required("tar", tar);
  }
};

struct ImageRef {
  std::string digest;
  void fields(auto& field) { field.required("digest", digest); }
};

struct LayersReply {
  Strings folders;
  void fields(auto& field) { field.required("folders", folders, "Lowest first, in overlayfs form. Never write here."); }
};

struct CopyImageRequest {
  std::string digest;
  std::string folder;

  void fields(auto& field) {
    field.required("digest", digest);
    field.required("folder", folder, "An existing, empty folder.");
  }
};

struct Blob {
  std::string digest;
  std::string media_type;
  std::string path;

  void fields(auto& field) {
    field.required("digest", digest);
    field.required("media_type", media_type);
    field.required("path", path);
  }
};

struct BlobsReply {
  Blob manifest;
  Blob config;
  std::vector<Blob> layers;

  void fields(auto& field) {
    field.required("manifest", manifest);
    field.required("config", config);
    field.required("layers", layers, "Lowest first.");
  }
};

struct LayerTarRequest {
  std::string digest;
  std::string layer;
  SharedFd tar;

  void fields(auto& field) {
    field.required("digest", digest, "The image's.");
    field.required("layer", layer, "The digest of one of its layers' blobs.");
    field.required("tar", tar, "To write it to.");
  }
};

struct WireRequest {
  std::string id;
  SharedFd network_namespace;

  void fields(auto& field) {
    field.required("id", id, "An instance whose start has a network field.");
    field.required("namespace", network_namespace, "Such as /proc/PID/ns/net, opened.");
  }
};

struct TapRequest {
  std::string id;
  bool more_addresses = false;

  void fields(auto& field) {
    field.required("id", id);
    field.optional("more_addresses", more_addresses,
                   "The guest takes on network.more_addresses. Without this, the call fails if there are any.");
  }
};

struct TapReply {
  SharedFd tap;
  std::string mac;
  std::string gateway_mac;
  int mtu = 0;

  void fields(auto& field) {
    field.required("tap", tap, "Frames carry a virtio-net header. The link goes when this is closed.");
    field.required("mac", mac, "The guest must use this hardware address.");
    field.required("gateway_mac", gateway_mac);
    field.optional("mtu", mtu, "The guest should use it too.");
  }
};

/// A manifest asks for a service by the part of its name before the dot. Every backend may log.
namespace services {

inline constexpr Operation<LogRequest, Nothing> log{"log", "Writes a line to the node's log."};
inline constexpr Operation<ChangedRequest, Nothing> changed{
    "events.changed", "Asks the host to call list soon. A backend with neither this nor a keeper is polled."};
inline constexpr Operation<MessageRequest, Nothing> message{"events.message",
                                                            "Tells the user something about an instance."};
inline constexpr Operation<InstanceRef, ClaimReply> keeper_claim{"keeper.claim", "Spends an id, once and for all."};
inline constexpr Operation<SpawnRequest, SpawnReply> keeper_spawn{
    "keeper.spawn", "Runs a program under a keeper, which logs its output, records its exit and outlives the host."};
inline constexpr Operation<FailRequest, Nothing> keeper_fail{
    "keeper.fail", "In place of keeper.spawn: records that an instance never started."};
inline constexpr Operation<StopRequest, Nothing> keeper_stop{"keeper.stop", "As the stop operation."};
inline constexpr Operation<InstanceRef, Nothing> keeper_destroy{"keeper.destroy", "As the destroy operation."};
inline constexpr Operation<ListRequest, ListReply> keeper_list{"keeper.list", "As the list operation."};
inline constexpr Operation<AttachRequest, Nothing> keeper_attach{"keeper.attach", "As the attach operation."};
inline constexpr Operation<InstanceRef, ProcessReply> keeper_process{
    "keeper.process", "The process that a running instance's keeper started."};
inline constexpr Operation<SpawnRequest, SpawnReply> keeper_exec{
    "keeper.exec",
    "Runs a program for the exec operation, with no log or record. Its exit goes to the control stream, and when that "
    "closes its process group is killed."};
inline constexpr Operation<ArchiveRequest, Nothing> archive_pack{"archives.pack",
                                                                 "Writes a folder as a tar, following no link."};
inline constexpr Operation<ArchiveRequest, Nothing> archive_unpack{
    "archives.unpack", "Unpacks a tar, which may be compressed, into an empty folder and nowhere else."};
inline constexpr Operation<ImageRef, LayersReply> image_layers{"images.layers", "An image's layers, unpacked."};
inline constexpr Operation<CopyImageRequest, Nothing> image_copy{"images.copy",
                                                                 "Copies an image's whole file tree into a folder."};
inline constexpr Operation<ImageRef, BlobsReply> image_blobs{"images.blobs", "An image's verified blobs, as files."};
inline constexpr Operation<LayerTarRequest, Nothing> image_tar{"images.tar",
                                                               "Writes one layer as an uncompressed tar."};
inline constexpr Operation<WireRequest, Nothing> network_wire{
    "network.wire", "Gives a network namespace an eth0 with the instance's addresses, and a default route."};
inline constexpr Operation<TapRequest, TapReply> network_tap{
    "network.tap", "Makes a tap device that is routed to the instance's address."};

inline constexpr std::tuple all{log,          changed,       keeper_claim,   keeper_spawn, keeper_stop,  keeper_destroy,
                                keeper_list,  keeper_attach, keeper_process, keeper_exec,  archive_pack, archive_unpack,
                                image_layers, image_copy,    image_blobs,    image_tar,    network_wire, network_tap,
                                message,      keeper_fail};

}  // namespace services
}  // namespace berth
