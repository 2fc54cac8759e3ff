// SPDX-License-Identifier: Apache-2.0
// The backend's operations. A workload runs as: keeper, launcher (which becomes bwrap), init, workload.
#include <berth/backend.hpp>

#include "plan.hpp"
#include "support/binds.hpp"
#include "support/helper_programs.hpp"
#include "support/namespaces.hpp"
#include "trial.hpp"

namespace berth::bubblewrap {
namespace {

constexpr const char* launcher_name = "berth-bubblewrap-launcher";
constexpr const char* init_name = "berth-bubblewrap-init";

struct Settings {
  std::string bwrap = "/usr/bin/bwrap";
  void fields(auto& field) { field.optional("bwrap", bwrap); }
};

class Plugin : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "bubblewrap", "version": "0.1.0", "isolation": "container", "priority": 5,
    "services": ["keeper", "images", "network"],
    "settings_schema": {"type": "object", "additionalProperties": false,
                        "properties": {"bwrap": {"type": "string", "pattern": "^/"}}}})";

  using KeptBackend::KeptBackend;

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    settings_ = BERTH_TRY(host().parse<Settings>(request.settings));
    return Nothing{};
  }

  Result<ProbeReply> probe(const Call& call, const Nothing& /*request*/) const {
    for (const char* name : {launcher_name, init_name}) {
      const auto path = find_helper(name);
      if (!path) return ProbeReply{.reason = path.error().message, .remedy = "install it beside the backend's library"};
    }
    ProbeReply reply = try_bwrap(settings_.bwrap, call.deadline());
    reply.features = {"working_dir",    "user",    "hostname",        "streams",      "stdin",      "tty",
                      "log_limit",      "network", "network_none",    "network_host", "hosts_file", "resolv_conf",
                      "read_only_root", "binds",   "read_only_binds", "tmpfs"};
    return reply;
  }

  static Result<Nothing> preflight(const Call& /*call*/, const StartRequest& request) {
    BERTH_TRY(check_bind_sources(request));
    return Nothing{};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    const std::string init = BERTH_TRY(find_helper(init_name));
    Plan plan{request, claim.folder, settings_.bwrap, init};
    plan.start.streams.reset();
    BERTH_TRY(make_folders(plan.root(), 0755));
    BERTH_TRY(host().call(services::image_copy, {request.image.digest, plan.root()}, call));

    SpawnRequest spawn = SpawnRequest::for_launcher(request, {BERTH_TRY(find_helper(launcher_name))});
    spawn.await_start = true;  // Until the init has reported itself, a signal would go to bwrap.
    spawn.namespaces = {Namespace::mount};
    spawn.descriptors.emplace_back(BERTH_TRY(memory_file(to_json(plan).text())));  // It may hold secrets.
    if (!request.network_host) {
      const SharedFd network = BERTH_TRY(make_network_namespace());
      if (request.network) BERTH_TRY(host().call(services::network_wire, {request.id, network}, call));
      spawn.descriptors.push_back(network);
    }
    BERTH_TRY(host().call(services::keeper_spawn, spawn, call));
    return StartReply{request.id};
  }

 private:
  Settings settings_;
};

}  // namespace
}  // namespace berth::bubblewrap

BERTH_EXPORT_BACKEND(berth::bubblewrap::Plugin)
