// The host's side of the C ABI.
#include <mutex>

#include "core/backends/library.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// For a service call that is made on no operation's behalf.
constexpr auto unbound_call_time = 60s;

class LocalPlugin : public Plugin {
 public:
  LocalPlugin(const berth_backend& backend, OpenRequest open, NamedCall services)
      : backend_(backend), open_(std::move(open)), services_(std::move(services)) {}

  ~LocalPlugin() override {
    if (opened_ && backend_.close != nullptr) backend_.close(handle_);
  }

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    BERTH_TRY(ensure_open(deadline));
    for (const berth_operation* entry = backend_.operations; entry->name != nullptr; ++entry) {
      if (operation != entry->name || entry->run == nullptr) continue;
      return invoke(request, deadline, [&](const berth_call* raw) { return entry->run(handle_, raw); });
    }
    return fail(Status::unsupported, "it has no operation \"", operation, '"');
  }

 private:
  struct Lent : berth_host {
    LocalPlugin* owner;
  };

  static berth_status serve(const berth_host* host, const char* service, const berth_json* request, berth_json* reply,
                            const berth_call* within) noexcept {
    const Deadline deadline = within != nullptr ? Deadline::of(*within) : Deadline::in(unbound_call_time);
    auto answer = static_cast<const Lent*>(host)->owner->services_(service, borrowed(request), deadline);
    const berth_status status = answer ? BERTH_OK : static_cast<berth_status>(answer.error().status);
    if (reply != nullptr)
      borrowed(reply) = answer ? answer.take() : Json::object({{"message", answer.error().message}});
    return status;
  }

  Result<Json> invoke(const Json& request, const Deadline& deadline,
                      const std::function<berth_status(const berth_call*)>& run) {
    Json reply = Json::object();
    const berth_call raw{
        sizeof raw, deadline.cancel_fd, std::chrono::nanoseconds(deadline.at.time_since_epoch()).count(),
        &host_,     lend(request),      lend(reply)};
    const berth_status status = run(&raw);
    if (status == BERTH_OK) return reply;
    const std::string& message = reply["message"].string();
    return fail(status_from(status),
                message.empty() ? cat("it failed with status ", status, " and no message") : message);
  }

  Result<> ensure_open(const Deadline& deadline) {
    const std::unique_lock lock(mutex_, deadline.at);
    if (!lock) return fail(Status::timed_out, "it is still opening");
    if (!opened_ && backend_.open != nullptr) {
      BERTH_TRY(
          invoke(to_json(open_), deadline, [this](const berth_call* raw) { return backend_.open(&handle_, raw); }));
    }
    opened_ = true;
    return {};
  }

  const berth_backend& backend_;
  const OpenRequest open_;
  const NamedCall services_;
  const Lent host_{{sizeof(berth_host), BERTH_ABI_MINOR, &json_api(), serve}, this};
  std::timed_mutex mutex_;
  bool opened_ = false;
  void* handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Plugin> host_locally(const berth_backend& backend, OpenRequest open, NamedCall services) {
  return std::make_unique<LocalPlugin>(backend, std::move(open), std::move(services));
}

}  // namespace berth
