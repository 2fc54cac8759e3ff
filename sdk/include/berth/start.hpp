// The request of the `start` operation, and the features that it implies.
#pragma once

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
    field.optional("stdin", input, "Read it to its end, then close the workload's standard input.");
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

struct Attachment {
  std::string address;
  std::string gateway;

  void fields(auto& field) {
    field.required("address", address, "The instance's IPv4 address.");
    field.required("gateway", gateway);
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

struct Bind {
  std::string source;
  std::string target;
  bool create = false;

  void fields(auto& field) {
    field.required("source", source, "A file or folder on the node.");
    field.required("target", target);
    field.optional("create", create, "Make a missing source as a folder, instead of failing.");
  }
};

struct VolumeMount {
  std::string project;
  std::string name;
  std::string target;
  bool read_only = false;
  bool no_copy = false;

  void fields(auto& field) {
    field.always("project", project);
    field.always("name", name,
                 "Made if it is missing. It outlasts the instance. It and the project are safe as file names.");
    field.required("target", target);
    field.optional("read_only", read_only);
    field.optional("no_copy", no_copy,
                   "Otherwise an empty volume takes the content, owner and mode of the image's folder.");
  }
};

struct PlacedFile {
  std::string target;
  std::string content_b64;
  uint32_t mode = 0444;
  uint32_t uid = 0;
  uint32_t gid = 0;

  void fields(auto& field) {
    field.required("target", target);
    field.required("content_b64", content_b64);
    field.always("mode", mode);
    field.optional("uid", uid);
    field.optional("gid", gid);
  }
};

struct Tmpfs {
  std::string target;
  int64_t bytes = 0;
  std::optional<uint32_t> mode;
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool executable = false;

  void fields(auto& field) {
    field.required("target", target);
    field.optional("bytes", bytes);
    field.optional("mode", mode, "Default 01777.");
    field.optional("uid", uid);
    field.optional("gid", gid);
    field.optional("executable", executable, "Whether programs may run from it.");
  }
};

struct Device {
  std::string source;
  std::string target;
  std::string access = "rwm";

  void fields(auto& field) {
    field.required("source", source, "A device file on the node.");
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

  void fields(auto& field) {
    field.optional("network_none", network_none, "Loopback and nothing else.");
    field.optional("network_host", network_host, "Share the node's network.");
    field.optional("memory_bytes", memory_bytes, "The most memory, with no swap beyond it.");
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
  }
};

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
    Sandbox::fields(field);
  }
};

/// The names of the optional fields for which `wanted(member)` holds.
Strings features_where(const StartRequest& request, auto wanted) {
  Strings features;
  wire::each_field(request, [&](wire::Presence presence, const char* name, const auto& member, const char*) {
    if constexpr (!std::is_same_v<decltype(member), const ImageId&>) {
      if (presence == wire::Presence::optional && wanted(member)) features.emplace_back(name);
    }
  });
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
