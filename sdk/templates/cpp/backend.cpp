// The backend @NAME@. It runs a workload as a plain process, chrooted into a private copy of its image.
// That confines nothing, so its isolation is "none".
#include <berth/backend.hpp>

namespace {

using namespace berth;

class Plugin : public Backend {
 public:
  static constexpr const char* manifest = R"({
    "name": "@NAME@", "version": "0.1.0", "isolation": "none",
    "services": ["keeper", "images"]})";

  using Backend::Backend;

  static Result<ProbeReply> probe(const Call& /*call*/, const Nothing& /*request*/) {
    if (::geteuid() != 0) return ProbeReply{.reason = "chroot needs root", .remedy = "run berthd as root"};
    // The features are the optional fields of `start` that we honour. The host refuses work that needs others.
    return ProbeReply{.ready = true, .features = {"working_dir", "streams", "stdin", "tty"}};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    // An id runs at most once, so a repeated start succeeds and does nothing.
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    BERTH_TRY(host().call(services::image_copy, {request.image.digest, claim.folder}, call));
    SpawnRequest spawn = SpawnRequest::from(request);
    spawn.root = claim.folder;
    BERTH_TRY(host().call(services::keeper_spawn, spawn, call));
    return StartReply{request.id};
  }

  // The keeper parents the process, writes its log and records its exit, so it can answer the rest.
  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    return host().call(services::keeper_stop, request, call);
  }

  Result<Nothing> destroy(const Call& call, const InstanceRef& instance) {
    return host().call(services::keeper_destroy, instance, call);
  }

  Result<ListReply> list(const Call& call, const ListRequest& request) {
    return host().call(services::keeper_list, request, call);
  }
};

}  // namespace

BERTH_EXPORT_BACKEND(Plugin)
