// SPDX-License-Identifier: Apache-2.0
// A backend that says whatever a test tells it to. It runs the machine's own programs.
//
// In the folder that its setting `control` names, the file say-ID is sent as a message about the instance ID and then
// removed. A start goes on while the file `hold` is there.
#include <berth/backend.hpp>
#include <thread>

#include "support/files.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

struct Settings {
  std::string control;
  void fields(auto& field) { field.required("control", control); }
};

class Talker : public KeptBackend {
 public:
  static constexpr const char* manifest = R"({
    "name": "talker", "version": "1", "isolation": "none", "services": ["keeper", "events"],
    "settings_schema": {"type": "object", "properties": {"control": {"type": "string"}}}})";

  using KeptBackend::KeptBackend;

  Result<Nothing> open(const Call& /*call*/, const OpenRequest& request) {
    control_ = BERTH_TRY(host().parse<Settings>(request.settings)).control;
    speaker_ = std::jthread([this](const std::stop_token& closing) {
      for (; !closing.stop_requested(); std::this_thread::sleep_for(10ms)) speak();
    });
    return Nothing{};
  }

  static Result<ProbeReply> probe(const Call& /*call*/, const Nothing& /*request*/) {
    return ProbeReply{.ready = true};
  }

  Result<StartReply> start(const Call& call, const StartRequest& request) {
    if (!BERTH_TRY(host().call(services::keeper_claim, {request.id}, call)).fresh) return StartReply{request.id};
    BERTH_TRY(host().call(services::message, {request.id, "warming up"}, call));
    while (exists(control_ + "/hold")) BERTH_TRY(call.deadline().pause(10ms));
    BERTH_TRY(host().call(services::keeper_spawn, SpawnRequest::for_workload(request, {}), call));
    return StartReply{request.id};
  }

 private:
  void speak() const {
    for (const std::string& name : list_folder(control_).value_or({})) {
      if (!name.starts_with("say-")) continue;
      const std::string path = cat(control_, '/', name);
      (void)host().call(services::message, {name.substr(4), read_file(path).value_or("")});
      ::unlink(path.c_str());
    }
  }

  std::string control_;
  std::jthread speaker_;
};

}  // namespace
}  // namespace berth

BERTH_EXPORT_BACKEND(berth::Talker)
