#pragma once

#include <thread>

#include "core/keeper/keepers.hpp"
#include "hosts/checker/premises.hpp"
#include "support/text.hpp"

namespace berth::checker {

/// One opening of the backend, hosted by the code that hosts it on a node. Any thread may make calls.
class Rig {
 public:
  /// Opens and probes it. With a `lodger`, it has another owner and other folders.
  static Result<std::unique_ptr<Rig>> open(const Subject& subject, Premises& premises, const std::string& lodger = {});
  Rig(const Subject& subject, Premises& premises) : subject(subject), premises(premises) {}
  ~Rig();

  /// Closes the backend, and opens it again.
  Result<> reopen();
  /// Waits until the host has freed what earlier calls took.
  void settle();
  void close() { plugin_.reset(); }

  /// A reply that does not fit its schema is a failure. A call that outlasts its deadline ends the case.
  template <class Request, class Reply>
  Result<Reply> call(const Operation<Request, Reply>& operation, const std::type_identity_t<Request>& request,
                     std::optional<Deadline> deadline = {}) {
    const Json reply = BERTH_TRY(call(operation.name, BERTH_TRY(to_message(request)), deadline.value_or(patience())));
    return from_json<Reply>(reply).within("its reply to ", operation.name, " does not fit the schema");
  }

  [[nodiscard]] Deadline patience() const { return Deadline::in(subject.patience); }
  [[nodiscard]] bool declares(std::string_view feature) const { return contains(probed.features, feature); }
  [[nodiscard]] bool offers(std::string_view name) const { return contains(subject.description.operations, name); }
  [[nodiscard]] bool uses(std::string_view service) const {
    return contains(subject.description.manifest.services, service);
  }

  const Subject& subject;
  Premises& premises;
  ProbeReply probed;
  bool adds_unknown_fields = false;  ///< To every object of every request.

 private:
  Result<> host();
  Result<Json> call(const std::string& operation, Json request, const Deadline& deadline);

  OpenRequest open_;
  EventLoop loop_;
  std::unique_ptr<Keepers> keepers_;
  std::thread loop_thread_;
  std::unique_ptr<Plugin> plugin_;
};

}  // namespace berth::checker
