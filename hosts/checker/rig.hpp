// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <thread>

#include "core/keeper/keepers.hpp"
#include "hosts/checker/test_host.hpp"
#include "support/text.hpp"

namespace berth::checker {

/// One opening of the backend, hosted by the code that hosts it on a node. Any thread may make calls.
class Rig {
 public:
  /// Opens and probes it. With an `other_owner`, it has other folders too.
  static Result<std::unique_ptr<Rig>> open(const BackendUnderTest& backend, TestHost& test_host,
                                           const std::string& other_owner = {});
  Rig(const BackendUnderTest& backend, TestHost& test_host) : backend(backend), test_host(test_host) {}
  ~Rig();

  /// Closes the backend, and opens it again.
  Result<> reopen();
  /// Waits until the host has freed what earlier calls took.
  void drain_loop();
  void close();

  /// A reply that does not fit its schema is a failure. A call that outlasts its deadline ends the case.
  template <class Request, class Reply>
  Result<Reply> call(const Operation<Request, Reply>& operation, const std::type_identity_t<Request>& request,
                     std::optional<Deadline> deadline = {}) {
    const Json reply =
        BERTH_TRY(call(operation.name, BERTH_TRY(to_message(request)), deadline.value_or(step_deadline())));
    return from_json<Reply>(reply).within("the backend's reply to ", operation.name, " does not fit the schema");
  }

  [[nodiscard]] Deadline step_deadline() const { return Deadline::in(backend.timeout); }
  [[nodiscard]] bool declares(std::string_view feature) const { return contains(probed.features, feature); }
  [[nodiscard]] bool offers(std::string_view name) const {
    return contains(backend.description.operations, name) && !contains(probed.unsupported, name);
  }
  [[nodiscard]] Isolation isolation() const {
    return probed.isolation.value_or(backend.description.manifest.isolation);
  }
  [[nodiscard]] bool uses(std::string_view service) const {
    return contains(backend.description.manifest.services, service);
  }

  const BackendUnderTest& backend;
  TestHost& test_host;
  ProbeReply probed;
  bool adds_unknown_fields = false;  ///< To every object of every request.

 private:
  Result<Json> call(const std::string& operation, Json request, const Deadline& deadline);

  OpenRequest open_;
  EventLoop loop_;
  std::unique_ptr<keeper::Keepers> keepers_;
  std::thread loop_thread_;
  std::unique_ptr<backends::Plugin> plugin_;
  bool is_opened_ = false;  ///< That happens inside the first call.
};

}  // namespace berth::checker
