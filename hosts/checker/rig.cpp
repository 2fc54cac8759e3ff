// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/rig.hpp"

#include <future>

#include "core/backends/call_guard.hpp"
#include "core/backends/host_services.hpp"
#include "core/backends/library.hpp"
#include "core/backends/runner.hpp"
#include "core/backends/trace.hpp"
#include "hosts/checker/case_process.hpp"
#include "support/files.hpp"

namespace berth::checker {
namespace {

constexpr std::string_view later_field = "from_a_later_host";

/// Not to maps, where every key means something.
Json with_unknown_fields(const Json& value) {
  const Strings maps{"labels", "options", "sysctls", "ulimits"};
  if (value.type() != BERTH_JSON_OBJECT || contains(maps, value.key())) return value;
  Json grown = Json::object({{later_field, Json::object({{"weight", 1.5}, {"parts", Json::array()}})}});
  for (const Json& member : value) grown.put(member.key(), with_unknown_fields(member));
  return grown;
}

Result<const berth_backend*> load(const std::string& library) {
  const RunningCall running("the loading of the library");
  return backends::load_library(library);
}

}  // namespace

Result<std::unique_ptr<Rig>> Rig::open(const BackendUnderTest& backend, TestHost& test_host,
                                       const std::string& other_owner) {
  auto rig = std::make_unique<Rig>(backend, test_host);
  rig->open_ = {backend.settings, other_owner + backend.owner, cat(backend.folder, "/backend", other_owner),
                other_owner + backend.name};
  BERTH_TRY(make_folders(rig->open_.folder));
  BERTH_TRY(make_folders(backend.folder + "/logs"));
  if (rig->uses("keeper")) {
    const keeper::KeeperSettings settings{backend.helper_dir + "/berth-keeper",
                                          cat(backend.folder, "/keepers", other_owner), backend.folder + "/logs"};
    rig->keepers_ = std::make_unique<keeper::Keepers>(settings, rig->loop_, [](const std::string&) {});
    BERTH_TRY(rig->keepers_->recover());
  }
  rig->loop_thread_ = std::thread([&loop = rig->loop_] { loop.run(); });
  BERTH_TRY(rig->reopen());
  return rig;
}

Rig::~Rig() {
  close();
  loop_.stop();
  if (loop_thread_.joinable()) loop_thread_.join();
}

void Rig::close() {
  const RunningCall running("close");
  plugin_.reset();
  is_opened_ = false;
}

Result<> Rig::reopen() {
  close();
  Manifest manifest = backend.description.manifest;
  manifest.name = backend.name;
  const backends::CallTrace trace(open_.name, backend.trace, tell_user);
  const backends::CallGuard guard(manifest, [this](const std::string& slip, const std::string& field) {
    if (field != later_field) test_host.note_slip(slip);
  });
  const auto hear = [this](const MessageRequest& said) {
    if (!said.id.starts_with(backend.owner))
      test_host.note_slip(cat("events.message names ", quote(said.id), ", which is no instance of the backend's"));
  };
  const backends::ServiceProviders providers{keepers_.get(), &test_host.images(), &test_host.network(),
                                             [](const std::string&) {}, hear};
  const backends::NamedCall in_network = [this, serve = backends::host_services(manifest, providers)](
                                             const std::string& name, const Json& request,
                                             const Deadline& deadline) -> Result<Json> {
    if (!name.starts_with("network.") || !uses("network")) return serve(name, request, deadline);
    const NetworkVisit entered = BERTH_TRY(test_host.enter_network());
    return serve(name, request, deadline);
  };
  const backends::NamedCall services = trace.of_services(guard.of_services(in_network));
  plugin_ = backend.hosting == Hosting::process
                ? backends::host_in_runner(backend.helper_dir + "/berth-plugin-runner", backend.library, open_,
                                           services, [] {})
                : backends::host_locally(*BERTH_TRY(load(backend.library)), open_, services);
  plugin_ = trace.of_operations(guard.of_operations(std::move(plugin_)));
  probed = BERTH_TRY(call(operations::probe, {}));
  is_opened_ = true;
  return {};
}

void Rig::drain_loop() {
  // Cancelling a timer, and then its handler, each take a turn of the loop.
  for (int turn = 0; turn < 3; ++turn) {
    std::packaged_task<void()> passed([] {});
    const auto done = passed.get_future();
    loop_.post([task = std::make_shared<decltype(passed)>(std::move(passed))] { (*task)(); });
    done.wait();
  }
}

Result<Json> Rig::call(const std::string& operation, Json request, const Deadline& deadline) {
  if (adds_unknown_fields) request = with_unknown_fields(request);
  const auto watchdog = loop_.after(deadline.at - Deadline::Clock::now() + std::chrono::seconds(2),
                                    [operation] { end_case(broken(operation, " did not return by its deadline")); });
  const RunningCall running(is_opened_ ? operation : "open or the first " + operation);
  // A node always lends one.
  const Flag never = BERTH_TRY(Flag::create());
  return plugin_->call(operation, request, {deadline.at, deadline.cancel_fd >= 0 ? deadline.cancel_fd : never.fd()})
      .within(operation, " failed");
}

}  // namespace berth::checker
