// SPDX-License-Identifier: Apache-2.0
// What a user asks to run, and the start request that follows from it.
#pragma once

#include <berth/operations.hpp>

#include "core/model/record_kinds.hpp"
#include "internal/fields.hpp"

namespace berth {

/// For an image that sets no PATH.
inline constexpr const char* usual_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What a workload gets where its spec does not say. The daemon chooses, by who asks.
enum class Defaults {
  strict,   ///< An init, and no new privileges.
  project,  ///< For a project's token: a service is PID 1, but gains no privileges.
  trusted,  ///< Docker's.
};
constexpr std::array<std::string_view, 3> names(Defaults /*tag*/) { return {"strict", "project", "trusted"}; }

/// What every kind of workload has.
struct WorkloadSpec : Sandbox {
  std::string image;                  ///< Empty for none, which needs a `backend`.
  std::optional<Strings> entrypoint;  ///< Unset keeps the image's; empty removes it.
  std::optional<Strings> command;
  StringMap env;
  std::string user;
  std::string working_dir;
  std::string hostname;
  bool open_stdin = false;
  std::optional<TerminalSize> tty;
  std::string stop_signal;
  std::optional<int64_t> stop_grace_ms;
  std::string backend;
  std::optional<Isolation> isolation;
  RawJson options;
  std::optional<Strings> egress;   ///< An AllowList. Without one, all is allowed.
  bool init = false;               ///< With neither this nor `no_init`, the Defaults decide.
  bool no_new_privileges = false;  ///< Likewise, with `new_privileges`.
  Strings unset_env;               ///< Variables of the image's that it does not get.
  std::string domain_name;
  bool no_swap = false;           ///< With neither this nor `swap_bytes`, the Defaults decide.
  std::string preferred_backend;  ///< Where a node has it, it takes the place of compute.default_backend.
  std::string apparmor_profile;
  std::optional<std::string> journal_tag;  ///< With one, even an empty one, its output goes to the journal too.

  void fields(auto& field) {
    field.required("image", image);
    BERTH_FIELDS(field.optional, entrypoint, command, env, user, working_dir, hostname);
    field.optional("stdin", open_stdin);
    BERTH_FIELDS(field.optional, tty, stop_signal, stop_grace_ms, backend, isolation, options, egress);
    Sandbox::fields(field);
    BERTH_FIELDS(field.optional, init, no_new_privileges, unset_env, domain_name, no_swap, preferred_backend,
                 apparmor_profile, journal_tag);
  }
};

/// Takes on what Docker calls a runtime, which is a backend. Docker's own default is there on every engine, so that
/// name asks for a backend only where there is one. Fails if the spec already names another.
Result<> set_runtime(WorkloadSpec& spec, const std::string& runtime);

/// Takes on one such as no-new-privileges, seccomp=unconfined or apparmor=PROFILE.
Result<> set_security_option(WorkloadSpec& spec, const std::string& text);

/// The checks that need neither the image nor the machine.
Result<> validate(const WorkloadSpec& spec);

/// The part of a start request that the spec alone decides, which is enough to tell what features it asks for.
StartRequest request_from(const WorkloadSpec& spec);

/// The whole request, but for its network and streams. Defaults that nobody asked for, such as the host name, are added
/// only where `features` has them.
Result<StartRequest> resolve_start(const WorkloadSpec& spec, const ImageConfig& image, const std::string& id,
                                   const std::string& default_hostname, const Strings& features);

/// The features that a workload gets without asking, where its backend has them.
Strings default_features(const WorkloadSpec& spec, Defaults defaults, bool is_service);

/// How an instance is asked to end.
struct StopPolicy {
  int signal = 15;
  int64_t grace_ms = 10'000;

  void fields(auto& field) { BERTH_FIELDS(field.required, signal, grace_ms); }
};
Result<StopPolicy> resolve_stop(const WorkloadSpec& spec, const ImageConfig& image);

/// What a workload is counted as taking from its node.
struct Resources {
  int64_t memory_bytes = 0;
  int64_t cpu_millis = 0;

  Resources operator+(const Resources& other) const {
    return {memory_bytes + other.memory_bytes, cpu_millis + other.cpu_millis};
  }
  Resources operator-(const Resources& other) const {
    return {memory_bytes - other.memory_bytes, cpu_millis - other.cpu_millis};
  }
  void fields(auto& field) { BERTH_FIELDS(field.optional, memory_bytes, cpu_millis); }
};

/// Fails, saying what is short, unless that much is free.
Result<> check_room(const Resources& resources, const Resources& free);

/// Where an instance is on its backend's own network.
struct NetworkStatus {
  std::string address;
  std::vector<Port> ports;

  void fields(auto& field) { BERTH_FIELDS(field.optional, address, ports); }
};

/// An instance as the node stores it: written before it is started, and removed after it is destroyed.
struct InstanceRecord {
  static constexpr std::string_view kind = record_kinds::instance;

  std::string id;
  std::string backend;
  std::string image_digest;
  std::string address;
  std::string boot_id;
  StopPolicy stop;
  bool started = false;  ///< Its backend has been seen to have it.
  Resources resources;
  Strings volumes;  ///< PROJECT/NAME.
  std::optional<LogLimit> log_limit;
  std::optional<Strings> egress;
  std::string container;       ///< A job has none on record.
  Strings read_only_volumes;   ///< Those of `volumes` that it cannot write to.
  bool is_build_step = false;  ///< Nobody reads its log later, so that goes with it.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, id, backend, image_digest);
    field.optional("address", address);
    BERTH_FIELDS(field.required, boot_id, stop);
    field.optional("started", started);
    field.always("demand", resources);
    BERTH_FIELDS(field.optional, volumes, log_limit, egress, container, read_only_volumes, is_build_step);
  }
};

/// The image's VOLUMEs that nothing is mounted on. They hold data too, so a replica gets a volume for each.
Strings uncovered_volumes(const Sandbox& sandbox, const ImageConfig& config);

/// The keys of the named volumes that a workload of this project mounts.
Strings named_volumes(const std::string& project, const WorkloadSpec& spec);

}  // namespace berth
