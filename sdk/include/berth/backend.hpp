// SPDX-License-Identifier: Apache-2.0
// The C++ layer on the backend ABI. Derive from berth::Backend and name the class in BERTH_EXPORT_BACKEND:
//
//   class Mine : public berth::Backend {
//    public:
//     static constexpr const char* manifest = R"({"name": "mine", "version": "1.0", "isolation": "none"})";
//     using Backend::Backend;
//     berth::Result<berth::ProbeReply> probe(const berth::Call&, const berth::Nothing&);
//     ...  // start, stop, destroy and list
//   };
//   BERTH_EXPORT_BACKEND(Mine)
//
// The class offers an optional operation by having a member function of that name (volume_list for volume.list), and
// may have an `open` that runs before any other. Exceptions become failures.
#pragma once

#include <berth/backend.h>

#include <berth/services.hpp>
#include <exception>

namespace berth {

/// The call in progress.
struct Call {
  const berth_call* raw = nullptr;
  [[nodiscard]] Deadline deadline() const { return raw != nullptr ? Deadline::of(*raw) : Deadline{}; }
};

/// The host's services. Usable from any thread until the backend is closed.
class Host {
 public:
  explicit Host(const berth_host* host) : host_(host) {}

  template <class Request, class Reply>
  Result<Reply> call(const Operation<Request, Reply>& service, const std::type_identity_t<Request>& request,
                     const Call& within = {}) const {
    const berth_json_api& json = *host_->json;
    const Document in = document();
    const Document out = document();
    BERTH_TRY(wire::write(json, in.get(), request));
    const berth_status status = host_->call(host_, service.name, in.get(), out.get(), within.raw);
    if (status != BERTH_OK) return fail(status_from(status), json.string(json.get(out.get(), "message")));
    return wire::read<Reply>(json, out.get());
  }

  void log(LogLevel level, std::string message) const { (void)call(services::log, {level, std::move(message)}); }

  /// Reads settings or options into a struct of your own.
  template <class T>
  Result<T> parse(const RawJson& raw) const {
    const Document parsed = document();
    BERTH_TRY(wire::write(*host_->json, parsed.get(), raw));
    return wire::read<T>(*host_->json, parsed.get());
  }

 private:
  using Document = std::unique_ptr<berth_json, void (*)(berth_json*)>;
  [[nodiscard]] Document document() const { return {host_->json->create(), host_->json->release}; }

  const berth_host* host_;
};

class Backend {
 public:
  explicit Backend(Host host) : host_(host) {}
  static Result<Nothing> open(const Call& /*call*/, const OpenRequest& /*request*/) { return Nothing{}; }

 protected:
  [[nodiscard]] const Host& host() const { return host_; }

 private:
  Host host_;
};

/// For a backend whose workloads run under the host's keepers, which can answer these four. Its manifest lists
/// "keeper".
class KeptBackend : public Backend {
 public:
  using Backend::Backend;

  Result<Nothing> stop(const Call& call, const StopRequest& request) {
    return host().call(services::keeper_stop, request, call);
  }
  Result<Nothing> destroy(const Call& call, const InstanceRef& instance) {
    return host().call(services::keeper_destroy, instance, call);
  }
  Result<ListReply> list(const Call& call, const ListRequest& request) {
    return host().call(services::keeper_list, request, call);
  }
  Result<Nothing> attach(const Call& call, const AttachRequest& request) {
    return host().call(services::keeper_attach, request, call);
  }
};

namespace binding {

template <class Request, class Reply, class Run>
berth_status answer(const Operation<Request, Reply>& /*operation*/, const berth_call* call, Run run) noexcept {
  const berth_json_api& json = *call->host->json;
  const auto refuse = [&](Status status, const char* message) {
    json.set_parsed(call->reply, "{}");
    json.set_string(json.put(call->reply, "message"), message);
    return static_cast<berth_status>(status);
  };
  try {
    const auto outcome = [&]() -> Result<> {
      const Request request = BERTH_TRY(wire::read<Request>(json, call->request));
      const Reply reply = BERTH_TRY(run(Call{call}, request));
      return wire::write(json, call->reply, reply);
    }();
    return outcome ? BERTH_OK : refuse(outcome.error().status, outcome.error().message.c_str());
  } catch (const std::exception& exception) {
    return refuse(Status::failed, exception.what());
  } catch (...) {
    return refuse(Status::failed, "the backend threw an exception");
  }
}

template <class Class>
berth_status open(void** handle, const berth_call* raw) {
  return answer(operations::open, raw, [&](const Call& call, const OpenRequest& request) -> Result<Nothing> {
    auto backend = std::make_unique<Class>(Host(raw->host));
    BERTH_TRY(backend->open(call, request));
    *handle = backend.release();
    return Nothing{};
  });
}

#define BERTH_BIND(member)                                                                       \
  table.push_back({operations::member.name, [](void* handle, const berth_call* raw) {            \
                     return answer(operations::member, raw, [&](const Call& call, auto& input) { \
                       return static_cast<Class*>(handle)->member(call, input);                  \
                     });                                                                         \
                   }})
#define BERTH_BIND_OPTIONAL(member) \
  if constexpr (requires { &Class::member; }) BERTH_BIND(member) /* NOLINT(bugprone-macro-parentheses) */

template <class Class>
std::vector<berth_operation> operations_of() {
  std::vector<berth_operation> table;
  BERTH_BIND(probe);
  BERTH_BIND(start);
  BERTH_BIND(stop);
  BERTH_BIND(destroy);
  BERTH_BIND(list);
  BERTH_BIND_OPTIONAL(exec);
  BERTH_BIND_OPTIONAL(attach);
  BERTH_BIND_OPTIONAL(logs);
  BERTH_BIND_OPTIONAL(prepare);
  BERTH_BIND_OPTIONAL(preflight);
  BERTH_BIND_OPTIONAL(stats);
  BERTH_BIND_OPTIONAL(pause);
  BERTH_BIND_OPTIONAL(unpause);
  BERTH_BIND_OPTIONAL(volume_list);
  BERTH_BIND_OPTIONAL(volume_remove);
  BERTH_BIND_OPTIONAL(volume_import);
  BERTH_BIND_OPTIONAL(volume_export);
  BERTH_BIND_OPTIONAL(root_list);
  BERTH_BIND_OPTIONAL(root_remove);
  BERTH_BIND_OPTIONAL(root_stat);
  BERTH_BIND_OPTIONAL(root_read);
  BERTH_BIND_OPTIONAL(root_write);
  BERTH_BIND_OPTIONAL(root_changes);
  BERTH_BIND_OPTIONAL(root_diff);
  BERTH_BIND_OPTIONAL(processes);
  BERTH_BIND_OPTIONAL(update);
  table.push_back({nullptr, nullptr});
  return table;
}

#undef BERTH_BIND_OPTIONAL
#undef BERTH_BIND

template <class Class>
const berth_backend* describe() {
  static const std::vector<berth_operation> table = operations_of<Class>();
  static const berth_backend backend{
      sizeof(berth_backend), BERTH_ABI_MAJOR, BERTH_OLDEST_HOST_MINOR,
      Class::manifest,       open<Class>,     [](void* handle) { delete static_cast<Class*>(handle); },
      table.data()};
  return &backend;
}

}  // namespace binding
}  // namespace berth

#define BERTH_EXPORT_BACKEND(Class) \
  extern "C" const berth_backend* berth_backend_v1() { return berth::binding::describe<Class>(); }
