// SPDX-License-Identifier: Apache-2.0
// The backend @NAME@. It runs a workload as a plain process, chrooted into a private copy of its image.
// That confines nothing, so its isolation is "none".
#include <berth/backend.hpp>

namespace {

using namespace berth;

// The host's keeper parents the process, writes its log and records its exit, so KeptBackend has stop, destroy and
// list.
class Plugin : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "@NAME@", "version": "0.1.0", "isolation": "none",
    "services": ["keeper", "images"]})";

  using KeptBackend::KeptBackend;

  static Result<ProbeReply> probe(const Call& /*call*/, const Nothing& /*request*/) {
    if (::geteuid() != 0) return ProbeReply{.reason = "chroot needs root", .remedy = "run berthd as root"};
    // The features are the optional fields of `start` that we honour. The host refuses work that needs others.
    return ProbeReply{.ready = true, .features = {"working_dir", "streams", "stdin", "tty", "log_limit"}};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    // An id runs at most once, so a repeated start succeeds and does nothing.
    const ClaimReply claim = BERTH_TRY(host().call(services::keeper_claim, {request.id}, call));
    if (!claim.fresh) return StartReply{request.id};

    BERTH_TRY(host().call(services::image_copy, {request.image.digest, claim.folder}, call));
    SpawnRequest spawn = SpawnRequest::for_workload(request, claim.folder);
    BERTH_TRY(host().call(services::keeper_spawn, spawn, call));
    return StartReply{request.id};
  }
};

}  // namespace

BERTH_EXPORT_BACKEND(Plugin)
