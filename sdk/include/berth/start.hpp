// SPDX-License-Identifier: Apache-2.0
// The request of the `start` operation, and the features that it implies.
#pragma once

#include <algorithm>
#include <berth/wire.hpp>
#include <cstdint>

namespace berth {

using Strings = std::vector<std::string>;
using StringMap = std::map<std::string, std::string>;

struct ImageId {
  std::string name;
  std::string digest;

  void fields(auto& field) {
    field.required("name", name, "The full name, such as docker.io/library/redis:7.");
    field.required("digest", digest, "What to run: the digest in the host's store, or the one that prepare returned.");
  }
};

/// The backend's ends of a client's streams. It duplicates those that it keeps.
struct Streams {
  SharedFd input, output, errors, control;

  void fields(auto& field) {
    field.optional(
        "stdin", input,
        "Read it to its end, then close the workload's standard input. ECONNRESET is no end: the input was cut short.");
    field.optional("stdout", output,
                   "Write all output here, waiting when it is full, and close it at the end. If it breaks, carry on "
                   "without it.");
    field.optional("stderr", errors, "Likewise. A terminal's output all goes to stdout.");
    field.optional("control", control, "A SOCK_SEQPACKET socket that carries berth_control messages.");
  }
};

struct TerminalSize {
  uint16_t rows = 0;
  uint16_t columns = 0;

  void fields(auto& field) {
    field.always("rows", rows);
    field.always("columns", columns);
  }
};

struct LogLimit {
  int64_t file_bytes = int64_t{10} << 20;
  int files = 3;

  void fields(auto& field) {
    field.required("file_bytes", file_bytes, "Start a new file at this size.");
    field.required("files", files, "Keep this many.");
  }
};

struct FurtherAddress {
  std::string address;
  std::string subnet;

  void fields(auto& field) {
    field.required("address", address, "IPv4 or IPv6.");
    field.required("subnet", subnet, "What it sends to this subnet must come from this address.");
  }
};

struct Attachment {
  std::string address;
  std::string gateway;
  std::vector<FurtherAddress> more_addresses;

  void fields(auto& field) {
    field.required("address", address, "The instance's IPv4 address.");
    field.required("gateway", gateway);
    field.optional("more_addresses", more_addresses, "They are on the same link. The IPv6 gateway is fe80::1.");
  }
};

enum class Protocol { tcp, udp };
constexpr std::array<std::string_view, 2> names(Protocol /*tag*/) { return {"tcp", "udp"}; }

struct Port {
  uint16_t target = 0;
  uint16_t published = 0;
  uint16_t published_last = 0;
  std::string host_ip;
  Protocol protocol = Protocol::tcp;

  bool operator==(const Port&) const = default;
  void fields(auto& field) {
    field.required("target", target);
    field.optional("published", published, "Absent: any free port.");
    field.optional("published_last", published_last, "With it, any free port from published to this.");
    field.optional("host_ip", host_ip, "Absent: every address.");
    field.always("protocol", protocol);
  }
};

/// A place on a network that the backend itself keeps.
struct OwnNetwork {
  std::string project;
  std::string name;
  Strings aliases;
  bool internal = false;

  bool operator==(const OwnNetwork&) const = default;
  void fields(auto& field) {
    field.optional("project", project, "Absent for a network that projects share.");
    field.required("name", name);
    field.required("aliases", aliases, "The names by which other members find the instance.");
    field.optional("internal", internal, "It gives no way out.");
  }
};

/// Whether later mounts below a bind's source reach the workload (slave), and the workload's the node too (shared).
enum class Propagation { none, slave, shared };
constexpr std::array<std::string_view, 3> names(Propagation /*tag*/) { return {"rprivate", "rslave", "rshared"}; }

struct Bind {
  std::string source;
  std::string target;
  bool create = false;
  Propagation propagation = Propagation::none;
  bool seed = false;

  void fields(auto& field) {
    field.required("source", source, "A file or folder on the node.");
    field.required("target", target);
    field.optional("create", create, "Make a missing source as a folder, instead of failing.");
    field.optional("propagation", propagation, "With the feature bind_propagation.");
    field.optional("seed", seed, "With the feature bind_seed: an empty source is first filled, as a volume would be.");
  }
};

struct VolumeMount {
  std::string project;
  std::string name;
  std::string target;
  bool read_only = false;
  bool no_copy = false;
  std::string subpath;

  void fields(auto& field) {
    field.always("project", project);
    field.always("name", name,
                 "Made if it is missing. It outlasts the instance. It and the project are safe as file names.");
    field.required("target", target);
    field.optional("read_only", read_only);
    field.optional("no_copy", no_copy,
                   "Otherwise an empty volume takes the content, owner and mode of the image's folder.");
    field.optional("subpath", subpath,
                   "With the feature volume_subpath: mount only this file or folder, which must exist. No link may "
                   "lead it out of the volume.");
  }
};

struct PlacedFile {
  std::string target;
  std::string content_b64;
  uint32_t mode = 0444;
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::string source;

  void fields(auto& field) {
    field.required("target", target);
    field.required("content_b64", content_b64);
    field.always("mode", mode);
    field.optional("uid", uid);
    field.optional("gid", gid);
    field.optional("source", source,
                   "A file on the node with this content, which anyone may read. A backend that can binds it instead, "
                   "so that edits show at once.");
  }
};

struct Tmpfs {
  std::string target;
  int64_t bytes = 0;
  std::optional<uint32_t> mode;
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool executable = false;
  int percent = 0;
  Strings flags;

  void fields(auto& field) {
    field.required("target", target);
    field.optional("bytes", bytes);
    field.optional("mode", mode, "Default: that of the image's folder, or with none 01777.");
    field.optional("uid", uid);
    field.optional("gid", gid);
    field.optional("executable", executable, "Whether programs may run from it.");
    field.optional("percent", percent, "With the feature tmpfs_options: its size, as a share of the machine's memory.");
    field.optional("flags", flags,
                   "With the feature tmpfs_options: some of ro, suid, dev, noatime, nodiratime, strictatime, sync and "
                   "dirsync.");
  }
};

struct Device {
  std::string source;
  std::string target;
  std::string access = "rwm";

  void fields(auto& field) {
    field.required("source", source, "A device file on the node, or a folder of them.");
    field.required("target", target);
    field.required("access", access, "Some of the letters r, w and m.");
  }
};

struct Ulimit {
  int64_t soft = 0;
  int64_t hard = 0;

  void fields(auto& field) {
    field.required("soft", soft, "-1 is unlimited.");
    field.required("hard", hard);
  }
};

/// How a workload is confined. These are fields of `start`; they are a struct so that a host can pass them along.
struct Sandbox {
  bool network_none = false;
  bool network_host = false;
  int64_t memory_bytes = 0;
  int64_t cpu_millis = 0;
  int64_t pids_limit = 0;
  int64_t disk_bytes = 0;
  bool read_only_root = false;
  std::vector<Bind> binds;
  std::vector<Bind> read_only_binds;
  std::vector<Tmpfs> tmpfs;
  int64_t shm_bytes = 0;
  Strings cap_add;
  Strings cap_drop;
  std::vector<Device> devices;
  std::map<std::string, Ulimit> ulimits;
  std::vector<VolumeMount> volumes;
  std::vector<PlacedFile> files;
  StringMap sysctls;
  bool privileged = false;
  bool no_init = false;
  bool no_seccomp = false;
  bool new_privileges = false;
  std::optional<LogLimit> log_limit;
  Strings group_add;
  std::string cpuset;
  int64_t cpu_shares = 0;
  int64_t swap_bytes = 0;
  int oom_score_adj = 0;
  bool pid_host = false;
  bool ipc_host = false;
  bool uts_host = false;
  bool no_log = false;
  Strings device_rules;

  void fields(auto& field) {
    field.optional("network_none", network_none, "Loopback and nothing else.");
    field.optional("network_host", network_host, "Share the node's network.");
    field.optional("memory_bytes", memory_bytes, "The most memory, with no swap beyond it but swap_bytes.");
    field.optional("cpu_millis", cpu_millis, "The most processor time, in thousandths of a core.");
    field.optional("pids_limit", pids_limit, "The most processes and threads. -1 is unlimited.");
    field.optional("disk_bytes", disk_bytes, "About the most that it may write outside its mounts.");
    field.optional("read_only_root", read_only_root);
    field.optional("binds", binds, "Writable bind mounts. Mounts of all kinds apply shallowest target first.");
    field.optional("read_only_binds", read_only_binds);
    field.optional("tmpfs", tmpfs);
    field.optional("shm_bytes", shm_bytes, "The size of /dev/shm.");
    field.optional("cap_add", cap_add, "Capabilities beyond Docker's defaults, such as NET_ADMIN, or ALL.");
    field.optional("cap_drop", cap_drop);
    field.optional("devices", devices);
    field.optional("ulimits", ulimits, "By name, such as nofile.");
    field.optional("volumes", volumes);
    field.optional("files", files, "Secrets and configs. They are read-only, and should be kept off the disk.");
    field.optional("sysctls", sysctls, "Only those that belong to the instance's own namespaces.");
    field.optional("privileged", privileged, "Every capability and device, and no system call filter or masks.");
    field.optional("no_init", no_init, "The workload itself is PID 1.");
    field.optional("no_seccomp", no_seccomp);
    field.optional("new_privileges", new_privileges, "Set-id bits and file capabilities take effect.");
    field.optional("log_limit", log_limit);
    field.optional("group_add", group_add, "More groups for the workload and its execs, by name or number.");
    field.optional("cpuset", cpuset, "The processors that it may run on, such as 0-2,4.");
    field.optional("cpu_shares", cpu_shares, "Its weight when processors are short, from 2 to 262144. Default 1024.");
    field.optional("swap_bytes", swap_bytes, "The most swap beyond memory_bytes. -1 is unlimited.");
    field.optional("oom_score_adj", oom_score_adj, "From -1000 to 1000.");
    field.optional("pid_host", pid_host, "Share the node's processes. The workload is then not PID 1.");
    field.optional("ipc_host", ipc_host, "Share the node's IPC objects and /dev/shm.");
    field.optional("uts_host", uts_host, "Share the node's host name.");
    field.optional("no_log", no_log, "Keep none of its output.");
    field.optional("device_rules", device_rules, "More devices that it may use, such as `c 189:* rmw`. None is made.");
  }
};

inline constexpr std::string_view unconfined_profile = "unconfined";

/// Every optional field is a feature of the same name, and is sent only to a backend whose probe lists it.
struct StartRequest : Sandbox {
  std::string id;
  ImageId image;
  Strings argv;
  Strings env;
  std::string working_dir;
  std::string user;
  std::string hostname;
  std::optional<Streams> streams;
  bool open_stdin = false;
  std::optional<TerminalSize> tty;
  std::optional<Attachment> network;
  std::vector<Port> ports;
  std::vector<OwnNetwork> networks;
  StringMap labels;
  std::string hosts_file;
  std::string resolv_conf;
  RawJson options;
  std::string lasting_root;
  std::string domain_name;
  std::string network_of;
  std::string pid_of;
  std::string ipc_of;
  bool no_default_limits = false;
  std::string apparmor_profile;
  StringMap journal;

  void fields(auto& field) {
    field.required("id", id, "Up to 64 of a-z, 0-9 and '-'. An id runs at most once, even after it is destroyed.");
    field.required("image", image);
    field.required("argv", argv, "Complete: the image's entrypoint and command are already in it.");
    field.required("env", env, "NAME=VALUE. Complete, except that a backend with users adds HOME if it is absent.");
    field.optional("working_dir", working_dir, "Made if it is missing. Default /.");
    field.optional("user", user, "USER or USER:GROUP, by name or number, from the image's own files. Default root.");
    field.optional("hostname", hostname);
    field.optional("streams", streams, "A client that is attached from the first byte.");
    field.optional("stdin", open_stdin, "Keep standard input open. Without it the workload reads an empty one.");
    field.optional("tty", tty, "Give the workload a terminal of this size.");
    field.optional("network", network,
                   "Join berth's network, through network.wire or network.tap. With no network field at all, the "
                   "backend's own network is used.");
    field.optional("ports", ports, "On the backend's own network: publish these.");
    field.optional("networks", networks, "On the backend's own network: join these, making those that are missing.");
    field.optional("labels", labels, "What it is, for people who see it through the backend's own tools.");
    field.optional("hosts_file", hosts_file, "The text of /etc/hosts.");
    field.optional("resolv_conf", resolv_conf, "The text of /etc/resolv.conf.");
    field.optional("options", options, "The workload's own settings, checked against the manifest's options schema.");
    field.optional("lasting_root", lasting_root,
                   "The id of a root that outlasts the instance, until root.remove. Its first start makes it from the "
                   "image. A later one comes only once the instance before has been destroyed, and differs from the "
                   "first only in id, env, the limits of update, streams, network, hosts_file, resolv_conf, the "
                   "content and source of files, and "
                   "the instances whose namespaces it shares. What a workload syncs there survives a power cut.");
    field.optional("domain_name", domain_name, "Its NIS domain name.");
    field.optional("network_of", network_of, "Share the network of this running instance, which has this backend too.");
    field.optional("pid_of", pid_of, "Likewise its processes. The workload is then not PID 1.");
    field.optional("ipc_of", ipc_of, "Likewise its IPC objects and /dev/shm.");
    field.optional("no_default_limits", no_default_limits,
                   "Where it sets no limit, add none that the backend's settings do not ask for.");
    field.optional("apparmor_profile", apparmor_profile,
                   "One that the node has loaded, or `unconfined`, in place of the backend's default.");
    field.optional("journal", journal, "Send each line of its output to systemd's journal too, with these fields.");
    Sandbox::fields(field);
  }
};

/// The features that are not fields of the request, but of its mounts, each with whether the request needs it.
inline std::map<std::string, bool> mount_features(const Sandbox& sandbox) {
  const auto any = [](const auto& mounts, auto has) { return std::any_of(mounts.begin(), mounts.end(), has); };
  const auto any_bind = [&](auto has) { return any(sandbox.binds, has) || any(sandbox.read_only_binds, has); };
  return {{"bind_propagation", any_bind([](const Bind& it) { return it.propagation != Propagation::none; })},
          {"bind_seed", any_bind([](const Bind& it) { return it.seed; })},
          {"tmpfs_options", any(sandbox.tmpfs, [](const Tmpfs& it) { return it.percent != 0 || !it.flags.empty(); })},
          {"volume_subpath", any(sandbox.volumes, [](const VolumeMount& it) { return !it.subpath.empty(); })}};
}

/// The names of the features for which `wanted(member)` holds.
Strings features_where(const StartRequest& request, auto wanted) {
  Strings features;
  wire::each_field(request, [&](wire::Presence presence, const char* name, const auto& member, const char*) {
    if constexpr (!std::is_same_v<decltype(member), const ImageId&>) {
      if (presence == wire::Presence::optional && wanted(member)) features.emplace_back(name);
    }
  });
  for (const auto& [name, needed] : mount_features(request)) {
    if (wanted(needed)) features.push_back(name);
  }
  return features;
}

inline Strings features_needed(const StartRequest& request) {
  return features_where(request, [](const auto& member) { return !wire::is_unset(member); });
}

/// Every feature of this SDK. A backend must list its own by name, or a rebuild would claim the new ones.
inline Strings known_features() {
  return features_where({}, [](const auto&) { return true; });
}

}  // namespace berth
