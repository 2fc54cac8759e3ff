// SPDX-License-Identifier: Apache-2.0
// The host's side of the C ABI.
#include "core/backends/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <mutex>

#include "core/backends/last_words.hpp"
#include "core/base/json_schema.hpp"
#include "core/model/back_off.hpp"
#include "core/model/syntax/names.hpp"
#include "internal/json_api.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

/// For a service call that is made on no operation's behalf.
constexpr auto unbound_call_time = 60s;

class LocalPlugin : public Plugin {
 public:
  LocalPlugin(const berth_backend& backend, OpenRequest open, NamedCall services)
      : backend_(backend), open_(std::move(open)), services_(std::move(services)) {}

  ~LocalPlugin() override {
    if (!opened_ || backend_.close == nullptr) return;
    (void)invoke("close", Json(), {}, [this](const berth_call* /*call*/) {
      backend_.close(handle_);
      return BERTH_OK;
    });
  }

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    BERTH_TRY(ensure_open(deadline));
    for (const berth_operation* entry = backend_.operations; entry->name != nullptr; ++entry) {
      if (operation != entry->name || entry->run == nullptr) continue;
      return invoke(entry->name, request, deadline, std::bind_front(entry->run, handle_));
    }
    return fail(Status::unsupported, "the backend has no operation \"", operation, '"');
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

  Result<Json> invoke(const char* operation, const Json& request, const Deadline& deadline,
                      const std::function<berth_status(const berth_call*)>& run) {
    Json reply = Json::object();
    const berth_call raw{
        sizeof raw, deadline.cancel_fd, std::chrono::nanoseconds(deadline.at.time_since_epoch()).count(),
        &host_,     lend(request),      lend(reply)};
    berth_status status = BERTH_OK;
    try {
      const InsideBackend inside(open_.name, operation);
      status = run(&raw);
    } catch (const std::exception& thrown) {
      return fail(Status::failed, "the backend threw an exception in ", operation, ": ", thrown.what())
          .because(backend_fault);
    } catch (...) {
      return fail(Status::failed, "the backend threw an exception in ", operation).because(backend_fault);
    }
    const std::string unparsed = take_parse_failure();
    if (status == BERTH_OK) return reply;
    const std::string& message = reply["message"].string();
    if (message.empty() && !unparsed.empty()) return fail(status_from(status), "set_parsed failed: ", unparsed);
    return fail(status_from(status),
                message.empty() ? cat("the backend's ", operation, " failed with status ", status, " and no message")
                                : message);
  }

  Result<> ensure_open(const Deadline& deadline) {
    const std::unique_lock lock(mutex_, deadline.at);
    if (!lock) return fail(Status::timed_out, "the backend is still opening");
    if (!opened_ && backend_.open != nullptr)
      BERTH_TRY(invoke(operations::open.name, to_json(open_), deadline, std::bind_front(backend_.open, &handle_)));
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

Result<> check_abi(const berth_backend* backend) {
  if (backend == nullptr) return invalid("berth_backend_v1 returned nothing");
  if (backend->size >= offsetof(berth_backend, oldest_host_minor) && backend->abi_major != BERTH_ABI_MAJOR)
    return invalid("the library is built for ABI ", backend->abi_major, ", and this host has ABI ", BERTH_ABI_MAJOR);
  // The size in ABI 1.0, however the struct grows.
  if (backend->size < offsetof(berth_backend, operations) + sizeof(void*))
    return invalid("the library's berth_backend has the size ", backend->size, ", which is too small for any ABI");
  if (backend->oldest_host_minor > BERTH_ABI_MINOR) {
    return invalid("the library needs a host with ABI ", BERTH_ABI_MAJOR, '.', backend->oldest_host_minor,
                   ", and this is ", BERTH_ABI_MAJOR, '.', BERTH_ABI_MINOR);
  }
  return {};
}

Result<Manifest> read_manifest(const char* text) {
  if (text == nullptr) return invalid("the text is missing");
  Manifest manifest = BERTH_TRY(parse_as<Manifest>(text));
  if (!is_backend_name(manifest.name))
    return invalid("the name ", quote(manifest.name), " is not up to 32 of a-z, 0-9, '-' and '_', led by a letter");
  const Strings offered{"keeper", "images", "archives", "network", "events", "log"};
  for (const std::string& service : manifest.services) {
    if (!contains(offered, service))
      return invalid("this host has no service ", quote(service), suggestion(service, offered));
  }
  for (const auto& [name, schema] :
       {std::pair("settings_schema", manifest.settings_schema), std::pair("options_schema", manifest.options_schema)}) {
    if (!schema.empty()) BERTH_TRY(check_schema_types(BERTH_TRY(Json::parse(schema.text))).within(name));
  }
  return manifest;
}

}  // namespace

std::unique_ptr<Plugin> host_locally(const berth_backend& backend, OpenRequest open, NamedCall services) {
  return std::make_unique<LocalPlugin>(backend, std::move(open), std::move(services));
}

// It is never closed, since threads may be inside a plugin until the process ends.
Result<const berth_backend*> load_library(const LibraryFile& file) {
  constexpr const char* entry_point = "berth_backend_v1";
  // Without a slash, the loader would search its own folders.
  const std::string path = cat(file.path.find('/') == std::string::npos ? "./" : "", file.path);
  // The loader knows a library by the name that it was opened with, so this number is never used again.
  const std::string name =
      file.copy ? cat("/proc/self/fd/", BERTH_TRY(Fd::duplicate(file.copy.get())).release()) : path;
  void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string why = ::dlerror();
    return invalid("the library cannot be loaded: ", why.substr(why.starts_with(name + ": ") ? name.size() + 2 : 0));
  }
  // A backend finds its helpers by what dladdr() says, and a debugger its symbols.
  if (link_map* loaded = nullptr; file.copy && ::dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0)
    loaded->l_name = ::strdup(path.c_str());
  void* entry = ::dlsym(library, entry_point);
  if (entry == nullptr) return invalid("the library does not export ", entry_point);
  return reinterpret_cast<const berth_backend* (*)()>(entry)();
}

Result<PluginDescription> describe_backend(const berth_backend* backend) {
  BERTH_TRY(check_abi(backend));
  PluginDescription description;
  description.manifest = BERTH_TRY(read_manifest(backend->manifest).within("the library's manifest"));
  for (const berth_operation* entry = backend->operations; entry != nullptr && entry->name != nullptr; ++entry) {
    if (entry->run != nullptr) description.operations.emplace_back(entry->name);
  }
  using namespace operations;
  for (const char* required : {probe.name, start.name, stop.name, destroy.name, list.name}) {
    if (!contains(description.operations, required))
      return invalid("the library lacks the required operation ", quote(required));
  }
  return description;
}

}  // namespace berth::backends
