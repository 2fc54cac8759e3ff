// SPDX-License-Identifier: Apache-2.0
// A backend that runs nothing, as Nomad's mock_driver does, so that only berth's own work is measured.
#include <berth/backend.hpp>
#include <mutex>

namespace berth {
namespace {

class Idle : public Backend {
 public:
  static constexpr const char* manifest =
      R"({"name": "idle", "version": "1", "isolation": "container", "services": ["events"]})";

  using Backend::Backend;

  static Result<ProbeReply> probe(const Call& /*call*/, const Nothing& /*request*/) {
    return ProbeReply{.ready = true};
  }

  Result<StartReply> start(const Call& /*call*/, const StartRequest& request) {
    const std::lock_guard lock(mutex_);
    instances_.try_emplace(request.id, ListedInstance{request.id, Phase::running});
    return StartReply{request.id};
  }

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    std::unique_lock lock(mutex_);
    instances_[request.id] = {request.id, Phase::exited, {}, ExitRecord{.code = 128 + request.signal}};
    lock.unlock();
    return host().call(services::changed, {request.id}, call);
  }

  Result<Nothing> destroy(const Call& /*call*/, const InstanceRef& instance) {
    const std::lock_guard lock(mutex_);
    instances_.erase(instance.id);
    return Nothing{};
  }

  Result<ListReply> list(const Call& /*call*/, const ListRequest& request) {
    const std::lock_guard lock(mutex_);
    ListReply reply{.complete = true};
    for (const auto& [id, instance] : instances_) {
      if (request.ids.empty() || std::ranges::count(request.ids, id) > 0) reply.instances.push_back(instance);
    }
    return reply;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, ListedInstance> instances_;
};

}  // namespace
}  // namespace berth

BERTH_EXPORT_BACKEND(berth::Idle)
