// SPDX-License-Identifier: Apache-2.0
// A backend that takes no image: it runs the node's own programs, on the node's own files.
#include <berth/backend.hpp>

namespace berth {
namespace {

class Raw : public KeptBackend {
 public:
  static constexpr const char* manifest =
      R"({"name": "raw", "version": "0.1.0", "isolation": "none", "services": ["keeper"]})";

  using KeptBackend::KeptBackend;

  static Result<ProbeReply> probe(const Call& /*call*/, const Nothing& /*request*/) {
    return ProbeReply{.ready = true, .features = {"streams"}, .platforms = {"none"}};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    if (BERTH_TRY(host().call(services::keeper_claim, {request.id}, call)).fresh)
      BERTH_TRY(host().call(services::keeper_spawn, SpawnRequest::for_workload(request, {}), call));
    return StartReply{request.id};
  }
};

}  // namespace
}  // namespace berth

BERTH_EXPORT_BACKEND(berth::Raw)
