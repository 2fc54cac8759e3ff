// SPDX-License-Identifier: Apache-2.0
// What a backend offers: its manifest, and the request and reply of each operation.
#pragma once

#include <berth/start.hpp>
#include <tuple>

namespace berth {

/// An operation or a host service: a name with its types.
template <class RequestType, class ReplyType>
struct Operation {
  using Request = RequestType;
  using Reply = ReplyType;
  const char* name;
  const char* contract;
};

/// From weakest to strongest.
enum class Isolation { none, container, sandbox, vm };
constexpr std::array<std::string_view, 4> names(Isolation /*tag*/) { return {"none", "container", "sandbox", "vm"}; }

/// Where a backend's library is loaded: in the daemon, or in a runner of its own.
enum class Hosting { daemon, process };
constexpr std::array<std::string_view, 2> names(Hosting /*tag*/) { return {"daemon", "process"}; }

struct Manifest {
  std::string name;
  std::string version;
  Isolation isolation = Isolation::none;
  int priority = 0;
  Strings services;
  std::vector<int> never_started_codes;
  RawJson settings_schema;
  RawJson options_schema;
  std::optional<Hosting> hosting;
  std::optional<int64_t> stall_timeout_ms;

  void fields(auto& field) {
    field.required("name", name, "Up to 32 of a-z, 0-9, '-' and '_', starting with a letter.");
    field.required("version", version);
    field.required("isolation", isolation);
    field.optional("priority", priority, "Work that names no backend goes to the highest that fits.");
    field.optional("services", services, "The host services that it calls: keeper, images, archives, network, events.");
    field.optional("never_started_codes", never_started_codes,
                   "Exit codes that mean the workload never started. Only for a backend that cannot tell otherwise.");
    field.optional("settings_schema", settings_schema, "A JSON Schema (draft 4) for compute.backends.NAME.");
    field.optional("options_schema", options_schema, "A JSON Schema (draft 4) for the options of start.");
    field.optional("hosting", hosting, "Default: process. With daemon, calls are faster and a crash stops the node.");
    field.optional("stall_timeout_ms", stall_timeout_ms,
                   "A call that shows no sign of work for this long has hung. Default: 8000. With 0, none has.");
  }
};

struct OpenRequest {
  RawJson settings;
  std::string owner;
  std::string folder;
  std::string name;

  void fields(auto& field) {
    field.required("settings", settings, "Checked against the manifest's settings schema.");
    field.required("owner", owner, "An id for this node and name. Touch nothing that belongs to another owner.");
    field.required("folder", folder, "A private folder that lasts across restarts.");
    field.optional("name", name, "What the node calls this backend, which may differ from the manifest's name.");
  }
};

struct ProbeReply {
  bool ready = false;
  std::string reason;
  std::string remedy;
  Strings features;
  Strings platforms;
  std::optional<Isolation> isolation;
  Strings unsupported;
  std::map<std::string, std::string> attributes;

  void fields(auto& field) {
    field.required("ready", ready);
    field.optional("reason", reason, "Why it is not ready.");
    field.optional("remedy", remedy, "What the operator can do about that.");
    field.optional("features", features, "The optional fields of start that work here.");
    field.optional("platforms", platforms, "Such as linux/amd64. Default: the node's own.");
    field.optional("isolation", isolation, "The class that it gives with these settings. Default: the manifest's.");
    field.optional("unsupported", unsupported, "Those of its optional operations that do not work here.");
    field.optional("attributes", attributes, "Facts that placement can match, such as a version or a device.");
  }
};

struct InstanceRef {
  std::string id;
  void fields(auto& field) { field.required("id", id); }
};

struct StartReply {
  std::string name;
  std::string address;
  std::vector<Port> ports;

  void fields(auto& field) {
    field.required("name", name, "The backend's own name for the instance.");
    field.optional("address", address, "As in list.");
    field.optional("ports", ports, "As in list.");
  }
};

struct StopRequest {
  std::string id;
  int signal = 0;

  void fields(auto& field) {
    field.required("id", id);
    field.required("signal", signal, "Linux's number for it.");
  }
};

struct ExitRecord {
  bool started = true;
  std::optional<int> code;
  int signal = 0;
  bool out_of_memory = false;
  std::string message;
  int64_t time_ms = 0;

  void fields(auto& field) {
    field.required("started", started, "False only when it is certain that the workload's program never ran.");
    field.optional("code", code,
                   "128 + N after signal N. If it never started: 127 no such command, 126 not executable, else 125. "
                   "Absent when how it ended is unknown.");
    field.optional("signal", signal, "The signal that ended it.");
    field.optional("out_of_memory", out_of_memory);
    field.optional("message", message, "Why it never started, or why the code is unknown.");
    field.optional("time_ms", time_ms, "When it ended, since the Unix epoch.");
  }
};

enum class Phase { starting, running, exited };
constexpr std::array<std::string_view, 3> names(Phase /*tag*/) { return {"starting", "running", "exited"}; }

struct ListedInstance {
  std::string id;
  Phase state = Phase::starting;
  std::string address;
  std::optional<ExitRecord> exit;
  std::vector<Port> ports;

  void fields(auto& field) {
    field.required("id", id);
    field.required("state", state);
    field.optional("address", address, "Its address on the backend's own network.");
    field.optional("exit", exit, "Present once it has exited, and kept until destroy.");
    field.optional("ports", ports, "Those that the backend has published, with its choices made.");
  }
};

struct ListRequest {
  Strings ids;
  void fields(auto& field) { field.optional("ids", ids, "The host needs only these. Listing more is harmless."); }
};

struct ListReply {
  std::vector<ListedInstance> instances;
  bool complete = false;

  void fields(auto& field) {
    field.required("instances", instances);
    field.required("complete", complete, "Whether an instance that is absent here is certain not to exist.");
  }
};

struct ExecRequest {
  std::string id;
  Strings argv;
  Strings env;
  std::string user;
  std::string working_dir;
  std::optional<TerminalSize> tty;
  Streams streams;

  void fields(auto& field) {
    field.required("id", id);
    field.required("argv", argv);
    field.required("env", env, "Complete, as in start.");
    field.optional("user", user);
    field.optional("working_dir", working_dir);
    field.optional("tty", tty);
    field.required("streams", streams, "When control closes, kill the command and its children.");
  }
};

struct AttachRequest {
  std::string id;
  Streams streams;

  void fields(auto& field) {
    field.required("id", id);
    field.required("streams", streams);
  }
};

struct LogsRequest {
  std::string id;
  SharedFd records;
  bool follow = false;
  int64_t since_ns = 0;

  void fields(auto& field) {
    field.required("id", id);
    field.required("records", records, "A stream socket to write berth_log_record to. Stop if it hangs up.");
    field.optional("follow", follow, "Go on until the instance exits.");
    field.optional("since_ns", since_ns, "The host has what is older. Sending that too is harmless.");
  }
};

/// What is empty or zero takes the image's value, or else Docker's default.
struct HealthCheck {
  Strings test;
  int64_t interval_ms = 0;
  int64_t timeout_ms = 0;
  int64_t start_period_ms = 0;
  int64_t start_interval_ms = 0;
  int retries = 0;

  void fields(auto& field) {
    field.optional("test", test, "NONE, or CMD and an argv, or CMD-SHELL and a script.");
    field.optional("interval_ms", interval_ms);
    field.optional("timeout_ms", timeout_ms);
    field.optional("start_period_ms", start_period_ms);
    field.optional("start_interval_ms", start_interval_ms);
    field.optional("retries", retries);
  }
};

/// What an image says about how to run it.
struct ImageConfig {
  Strings entrypoint;
  Strings command;
  Strings env;
  std::string user;
  std::string working_dir;
  std::string stop_signal;
  Strings volumes;
  std::optional<HealthCheck> healthcheck;

  void fields(auto& field) {
    field.optional("entrypoint", entrypoint);
    field.optional("command", command);
    field.optional("env", env);
    field.optional("user", user);
    field.optional("working_dir", working_dir);
    field.optional("stop_signal", stop_signal);
    field.optional("volumes", volumes);
    field.optional("healthcheck", healthcheck);
  }
};

struct Credentials {
  std::string username;
  std::string password;
  std::string identity_token;

  void fields(auto& field) {
    field.optional("username", username);
    field.optional("password", password);
    field.optional("identity_token", identity_token);
  }
};

struct PrepareRequest {
  std::string name;
  std::string digest;
  bool pull = false;
  std::optional<Credentials> credentials;

  void fields(auto& field) {
    field.required("name", name, "The image's full name, with a tag or a digest.");
    field.optional("digest", digest, "That of the image in the host's store, or from an earlier reply. It must run.");
    field.optional("pull", pull,
                   "Fetch it from its registry first. If that is unsupported, the host pulls it into its own store. "
                   "Without this a missing image is not_found.");
    field.optional("credentials", credentials, "For that registry.");
  }
};

struct PrepareReply {
  std::string digest;
  std::optional<ImageConfig> config;

  void fields(auto& field) {
    field.required("digest", digest, "The request's, if it had one.");
    field.optional("config", config, "Needed unless the image is in the host's store.");
  }
};

struct StatsReply {
  int64_t memory_bytes = 0;
  int64_t cpu_ns = 0;
  int64_t pids = 0;
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;

  void fields(auto& field) {
    field.always("memory_bytes", memory_bytes, "Without the file cache that is not in use.");
    field.always("cpu_ns", cpu_ns, "Processor time used so far.");
    field.always("pids", pids);
    field.optional("read_bytes", read_bytes, "From disks, so far.");
    field.optional("written_bytes", written_bytes);
  }
};

struct ProcessesReply {
  std::vector<int> pids;

  void fields(auto& field) {
    field.required("pids", pids, "As the node numbers them. The first is the oldest, and is in its namespaces.");
  }
};

/// All of an instance's limits, as in `start`. One that is absent is lifted.
struct UpdateRequest {
  std::string id;
  int64_t memory_bytes = 0;
  int64_t swap_bytes = 0;
  int64_t cpu_millis = 0;
  int64_t cpu_shares = 0;
  std::string cpuset;
  int64_t pids_limit = 0;

  void fields(auto& field) {
    field.required("id", id);
    field.optional("memory_bytes", memory_bytes, "This and the rest are as in start. What is absent has no limit.");
    field.optional("swap_bytes", swap_bytes);
    field.optional("cpu_millis", cpu_millis);
    field.optional("cpu_shares", cpu_shares);
    field.optional("cpuset", cpuset);
    field.optional("pids_limit", pids_limit);
  }
};

struct PauseRequest {
  std::string id;
  int64_t limit_ms = 0;

  void fields(auto& field) {
    field.required("id", id);
    field.optional("limit_ms", limit_ms,
                   "End the pause after this long, even if the host and the backend have died. It may end as soon as "
                   "they have. Without this, it outlasts them.");
  }
};

struct PauseReply {
  bool was_paused = false;
  void fields(auto& field) { field.required("was_paused", was_paused, "Whether it was paused when the call came."); }
};

struct VolumeRef {
  std::string project;
  std::string name;

  void fields(auto& field) {
    field.required("project", project);
    field.required("name", name);
  }
};

struct ListedVolume : VolumeRef {
  std::optional<int64_t> bytes;

  void fields(auto& field) {
    VolumeRef::fields(field);
    field.optional("bytes", bytes);
  }
};

struct VolumeTransfer : VolumeRef {
  SharedFd tar;

  void fields(auto& field) {
    VolumeRef::fields(field);
    field.required("tar", tar, "To read the tar from, or write it to.");
  }
};

struct VolumeListRequest {
  bool sizes = false;
  void fields(auto& field) { field.optional("sizes", sizes, "Whether bytes is wanted, which may be slow to find."); }
};

struct VolumeListReply {
  std::vector<ListedVolume> volumes;
  void fields(auto& field) { field.required("volumes", volumes); }
};

/// A root that outlasts its instances: see lasting_root in start.
struct RootRef {
  std::string root;
  void fields(auto& field) { field.required("root", root, "Up to 64 of a-z, 0-9 and '-'."); }
};

struct RootListReply {
  Strings roots;
  void fields(auto& field) { field.required("roots", roots); }
};

/// A container's files, whether it runs, has run or has yet to.
struct RootAccess {
  StartRequest container;
  std::string instance;

  void fields(auto& field) {
    field.required("container", container,
                   "As for start, with its lasting_root, image and mounts, but with no streams or network. Its id is "
                   "one that no instance has.");
    field.optional("instance", instance,
                   "The one that has the root, if that has not been destroyed. It may have ended.");
  }
};

struct RootPath : RootAccess {
  std::string path;

  void fields(auto& field) {
    RootAccess::fields(field);
    field.required("path", path,
                   "Absolute, as the workload sees it through its mounts. No link leads out of the root.");
  }
};

struct FileStatus {
  uint32_t mode = 0;
  int64_t bytes = 0;
  int64_t modified_ns = 0;
  std::string link_target;

  void fields(auto& field) {
    field.required("mode", mode, "Linux's st_mode, with the type.");
    field.always("bytes", bytes);
    field.always("modified_ns", modified_ns);
    field.optional("link_target", link_target, "For a link, the absolute path to which it finally leads.");
  }
};

struct RootRead : RootPath {
  SharedFd tar;
  std::string name;
  bool without_mounts = false;

  void fields(auto& field) {
    RootPath::fields(field);
    field.required("tar", tar, "To write the tar to.");
    field.optional("name", name, "What the path is called in the tar. Without one, a folder's content is at the top.");
    field.optional("without_mounts", without_mounts, "Only the image and the changes to it.");
  }
};

struct RootWrite : RootPath {
  SharedFd tar;
  bool as_user = false;
  bool keep_types = false;

  void fields(auto& field) {
    RootPath::fields(field);
    field.required("tar", tar, "To read the tar from. It is not compressed.");
    field.optional("as_user", as_user, "The files get the container's user and group, and not the tar's owners.");
    field.optional("keep_types", keep_types, "Fail rather than replace a folder with a file, or a file with a folder.");
  }
};

struct RootDiff : RootAccess {
  SharedFd tar;

  void fields(auto& field) {
    RootAccess::fields(field);
    field.required("tar", tar, "To write the layer to.");
  }
};

enum class ChangeKind { modified, added, deleted };
constexpr std::array<std::string_view, 3> names(ChangeKind /*tag*/) { return {"modified", "added", "deleted"}; }

struct RootChange {
  std::string path;
  ChangeKind kind = ChangeKind::modified;
  int64_t bytes = 0;

  void fields(auto& field) {
    field.required("path", path, "Absolute.");
    field.required("kind", kind);
    field.optional("bytes", bytes, "The size of a plain file.");
  }
};

struct RootChangesReply {
  std::vector<RootChange> changes;

  void fields(auto& field) { field.required("changes", changes, "Each folder comes before what it holds."); }
};

namespace operations {

inline constexpr Operation<OpenRequest, Nothing> open{"open", "Makes a handle. After a failure it is tried again."};
inline constexpr Operation<Nothing, ProbeReply> probe{
    "probe", "Says whether the backend works here. Repeated while the node runs."};
inline constexpr Operation<StartRequest, StartReply> start{
    "start", "Starts an instance. Repeating it runs nothing. After any failure the host asks list what became of it."};
inline constexpr Operation<StopRequest, Nothing> stop{
    "stop", "Delivers a signal and returns. Succeeds on an instance that has exited. The host runs the grace timer."};
inline constexpr Operation<InstanceRef, Nothing> destroy{"destroy",
                                                         "Kills the instance and removes all trace of it. Succeeds "
                                                         "when there is none. The id stays spent."};
inline constexpr Operation<ListRequest, ListReply> list{"list", "Every instance of this owner, until it is destroyed."};
inline constexpr Operation<ExecRequest, Nothing> exec{
    "exec", "Optional. Starts a command in a running instance and returns at once. Its exit goes to control."};
inline constexpr Operation<AttachRequest, Nothing> attach{
    "attach", "Optional. Connects streams to a running instance, in place of any earlier ones, and returns at once."};
inline constexpr Operation<LogsRequest, Nothing> logs{
    "logs", "Optional, for a backend that keeps its own logs. Returns at once. The host copies them before destroy."};
inline constexpr Operation<PrepareRequest, PrepareReply> prepare{
    "prepare", "Optional, for a backend that keeps its own images. Makes the image ready to start."};
inline constexpr Operation<StartRequest, Nothing> preflight{
    "preflight", "Optional. Fails if this start would fail, and changes nothing."};
inline constexpr Operation<InstanceRef, StatsReply> stats{"stats", "Optional. What a running instance uses."};
inline constexpr Operation<PauseRequest, PauseReply> pause{
    "pause",
    "Optional. Freezes every process of a running instance, and returns once none can run. One that is paused already "
    "stays as it is."};
inline constexpr Operation<InstanceRef, PauseReply> unpause{
    "unpause", "Needed with pause. Lets an instance run again. Succeeds when it is not paused, or does not exist."};
inline constexpr Operation<VolumeListRequest, VolumeListReply> volume_list{"volume.list",
                                                                           "Optional. This owner's volumes."};
inline constexpr Operation<VolumeRef, Nothing> volume_remove{"volume.remove", "Optional. Deletes a volume's data."};
inline constexpr Operation<VolumeTransfer, Nothing> volume_import{
    "volume.import", "Optional. Fills a new or empty volume from a tar, wholly or not at all."};
inline constexpr Operation<VolumeTransfer, Nothing> volume_export{
    "volume.export", "Optional. Writes a volume as a tar, and returns when that is done."};
inline constexpr Operation<Nothing, RootListReply> root_list{
    "root.list", "Needed with the feature lasting_root. This owner's roots."};
inline constexpr Operation<RootRef, Nothing> root_remove{
    "root.remove",
    "Needed with the feature lasting_root. Deletes a root that no instance has. Succeeds when there is none."};

inline constexpr Operation<RootPath, FileStatus> root_stat{
    "root.stat", "Optional. Describes a file of a container's. A link at the end of the path is not followed."};
inline constexpr Operation<RootRead, Nothing> root_read{
    "root.read", "Needed with root.stat. Writes a file or a folder as a tar, and returns when that is done."};
inline constexpr Operation<RootWrite, Nothing> root_write{
    "root.write",
    "Needed with root.stat. Unpacks a tar into a folder that exists and is not read-only. Before the first start, it "
    "makes the root and fills the volumes as that would."};
inline constexpr Operation<RootAccess, RootChangesReply> root_changes{
    "root.changes",
    "Optional. How a root differs from its image, leaving out the mounts and what the backend itself put there."};
inline constexpr Operation<RootDiff, Nothing> root_diff{
    "root.diff", "Needed with root.changes. Writes those changes as an OCI layer, and returns when that is done."};
inline constexpr Operation<InstanceRef, ProcessesReply> processes{
    "processes", "Optional, where a running instance's processes are the node's. Lists them."};
inline constexpr Operation<UpdateRequest, Nothing> update{
    "update", "Optional. Changes a running instance's limits. A later start of its root may have other limits too."};

inline constexpr std::tuple all{
    open,    probe,     start,     stop,        destroy,       list,          exec,          attach,    logs,
    prepare, preflight, stats,     volume_list, volume_remove, volume_import, volume_export, root_list, root_remove,
    pause,   unpause,   root_stat, root_read,   root_write,    root_changes,  root_diff,     processes, update};

}  // namespace operations
}  // namespace berth
