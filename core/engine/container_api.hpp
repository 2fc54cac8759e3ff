// SPDX-License-Identifier: Apache-2.0
// Containers one by one, whether a service has them or not. Only a node serves these, and only to the administrator.
// An `id` here is the whole id of a container, as find() gives it.
#pragma once

#include "core/engine/replica_api.hpp"
#include "core/model/catalog_records.hpp"
#include "core/model/container.hpp"
#include "core/policy/services/service.hpp"

namespace berth::engine {

enum class ContainerState { created, running, paused, restarting, removing, exited };
constexpr std::array<std::string_view, 6> names(ContainerState /*tag*/) {
  return {"created", "running", "paused", "restarting", "removing", "exited"};
}

/// A container at one moment.
struct Container {
  std::string id;
  std::string name;
  ContainerState state = ContainerState::created;
  std::string project;
  std::string service;
  std::optional<Standalone> standalone;
  Version version;
  ServicePolicy policy;  ///< Its labels are the container's.
  policy::Replica run;   ///< The last. It has no instance if there has been none.
  ServicePorts published;
  Mounts mounts;
  LinkAddresses addresses;  ///< While it runs.
  int64_t created_ms = 0;

  [[nodiscard]] bool is_running() const { return !run.instance.empty() && run.live() && run.started_ms != 0; }
};

struct NewContainer {
  ServiceSpec spec;  ///< With no `container_name` it is given one. Its networks are those below.
  Standalone standalone;
  ImageId image;
  std::vector<std::pair<NetworkRecord, Membership>> networks;
  std::map<std::string, VolumeSpec> volumes;  ///< By name, for each mount's volume, in case that has to be made.
};

struct ContainerUsage : StatsReply {
  int64_t memory_limit_bytes = 0;  ///< Its own, or else the node's capacity.
  int64_t received_bytes = 0;
  int64_t received_packets = 0;
  int64_t sent_bytes = 0;
  int64_t sent_packets = 0;
};

/// What containers get from their node when they ask for nothing else.
struct ContainerDefaults {
  Subnet subnet;
  Subnet subnet6;
};

/// What only a standalone container allows is forbidden on a service's.
class ContainerApi {
 public:
  virtual ~ContainerApi() = default;

  virtual std::vector<Container> list() = 0;
  /// By its name, or its id, its long id or any start of them.
  virtual Result<Container> find(const std::string& text) = 0;
  virtual ContainerDefaults defaults() = 0;
  /// The one that a container gets if it asks for nothing. Empty if none is ready.
  virtual std::string default_backend() = 0;

  /// Returns its id, once it has passed every check of a start and is stored.
  virtual Result<std::string> create(NewContainer container) = 0;
  /// Each returns when it has happened, and says whether there was anything to do.
  virtual Result<bool> start(const Client& client, const std::string& id) = 0;
  virtual Result<bool> stop(const Client& client, const std::string& id, const policy::StopOptions& options) = 0;
  virtual Result<> restart(const Client& client, const std::string& id, const policy::StopOptions& options) = 0;
  /// SIGKILL stops it, and returns when it has ended. Nor is it restarted if its stop signal ends it.
  virtual Result<> kill(const Client& client, const std::string& id, int signal) = 0;
  virtual Result<> pause(const std::string& id, bool paused) = 0;
  virtual Result<> remove(const Client& client, const std::string& id, bool force, bool with_volumes) = 0;

  /// `edit` may change its name, its restart policy, its limits, its links and its settings.
  using Edit = std::function<Result<>(ReplicaSpec&, ServicePolicy&, Standalone&)>;
  virtual Result<> update(const std::string& id, const Edit& edit) = 0;
  /// They take effect at once. `edit` comes first, and may change its links, its settings and its hardware address.
  virtual Result<> connect(const std::string& id, const NetworkRecord& network, const Membership& membership,
                           const Edit& edit) = 0;
  virtual Result<> disconnect(const std::string& id, const NetworkRecord& network, const Edit& edit) = 0;

  enum class Awaited { not_running, next_exit, removed };
  /// Returns its exit code. `begun` is called once nothing can be missed.
  virtual Result<int> wait(const Client& client, const std::string& id, Awaited awaited,
                           const std::function<Result<>()>& begun) = 0;

  virtual Result<ContainerUsage> usage(const std::string& id) = 0;
  /// As the node numbers them.
  virtual Result<std::vector<int>> processes(const std::string& id) = 0;
};

/// A container's files, whether or not it runs. The structs are the ABI's, of which only the options count.
class ContainerFilesApi {
 public:
  virtual ~ContainerFilesApi() = default;

  virtual Result<FileStatus> stat(const std::string& id, const std::string& path) = 0;
  virtual Result<> read(const std::string& id, RootRead what, const PieceSink& tar) = 0;
  /// The tar may be compressed.
  virtual Result<> write(const std::string& id, RootWrite where, const Upload& tar) = 0;
  virtual Result<std::vector<RootChange>> changes(const std::string& id) = 0;
  /// Those changes, as a layer.
  virtual Result<> diff(const std::string& id, const PieceSink& tar) = 0;
};

/// A command that is to run in a container, or has.
struct ExecSession {
  std::string id;
  std::string container;
  ServiceExec command;
  RawJson settings;  ///< What its client said, in the client's own terms.
  bool started = false;
  bool running = false;
  std::optional<int> exit_code;
};

/// A container's input and output. A client's read() gives input, then an empty frame, and nothing if it detaches.
class ContainerStreamsApi {
 public:
  virtual ~ContainerStreamsApi() = default;

  /// Following ends with the run that is under way, or at that time.
  virtual Result<> logs(Client& client, const std::string& id, const LogOptions& options,
                        std::optional<int64_t> until_ms) = 0;
  /// To the run that is under way, or else to the next, until that ends. Any number may be attached.
  virtual Result<> attach(Client& client, const std::string& id, bool with_input, bool with_log) = 0;
  virtual Result<> resize(const std::string& id, TerminalSize size) = 0;

  /// Returns its id. It is remembered for some minutes after it has ended, and not across a restart of the daemon.
  virtual Result<std::string> create_exec(const Caller& caller, ExecSession session) = 0;
  /// With no client it returns at once. A command goes on when its client leaves.
  virtual Result<> start_exec(Client* client, const std::string& exec, std::optional<TerminalSize> size) = 0;
  virtual Result<> resize_exec(const std::string& exec, TerminalSize size) = 0;
  virtual Result<ExecSession> find_exec(const std::string& exec) = 0;
};

}  // namespace berth::engine
