// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/containers/execs.hpp"
#include "core/node/engine/log_stream.hpp"
#include "core/node/engine/node_engine.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

class NodeContainerStreams : public engine::ContainerStreamsApi {
 public:
  explicit NodeContainerStreams(Node& node) : node_(node), execs_(node) {}

  Result<> logs(engine::Client& client, const std::string& id, const engine::LogOptions& options,
                std::optional<int64_t> until_ms) override {
    ContainerWatch watch = BERTH_TRY(ContainerWatch::begin(node_, id));
    const Run run = BERTH_TRY(look_at(id));
    if (run.keeps_no_log)
      return fail(Status::unsupported, "the container's logging driver is none, so it has no log to read");
    BERTH_TRY(client.begin_output());
    return send_log(client, id, options, watch, options.follow ? run.instance : "", until_ms);
  }

  Result<> attach(engine::Client& client, const std::string& id, bool with_input, bool with_log) override {
    ContainerWatch watch = BERTH_TRY(ContainerWatch::begin(node_, id));
    Run run = BERTH_TRY(look_at(id));
    with_input = with_input && run.open_stdin;
    if (run.paused) return fail(Status::conflict, "the container is paused; unpause it before attach");
    if (with_input && run.running) BERTH_TRY(check_exec(client.caller, "attach"));
    if (!run.has_streams && !with_input) return attach_to_log(client, id, with_log, watch);
    Attachment attachment;
    std::optional<Console::Seat> seat;
    while (!BERTH_TRY(take_seat(id, client, attachment, seat))) BERTH_TRY(watch.next(client));
    BERTH_TRY(client.begin_output());
    if (with_log && !run.keeps_no_log) BERTH_TRY(send_log(client, id, {}, watch, ""));
    using Input = Console::Seat::Input;
    const Input input = !with_input                  ? Input::unused
                        : run.stdin_once && !run.tty ? Input::ends_the_workloads
                                                     : Input::detaches;
    // Once it has been launched, its streams end with it.
    return seat->carry(input, watch.news(), [&] {
      (void)watch.take();
      return node_.ask([&] { return attachment.offered && *attachment.offered && !locate(node_, id); });
    });
  }

  Result<> resize(const std::string& id, TerminalSize size) override {
    const std::lock_guard lock(mutex_);
    const Run run = BERTH_TRY(look_at(id));
    if (!run.running) return fail(Status::conflict, "the container is not running");
    if (run.tty) BERTH_TRY(console_for(id, run)).console->resize(size);
    return {};
  }

  Result<std::string> create_exec(const engine::Caller& caller, engine::ExecSession session) override {
    BERTH_TRY(check_exec(caller, "exec"));
    return execs_.create(std::move(session));
  }
  Result<> start_exec(engine::Client* client, const std::string& exec, std::optional<TerminalSize> size) override {
    return execs_.start(client, exec, size);
  }
  Result<> resize_exec(const std::string& exec, TerminalSize size) override { return execs_.resize(exec, size); }
  Result<engine::ExecSession> find_exec(const std::string& exec) override { return execs_.find(exec); }

 private:
  /// What matters here of a container, at one moment.
  struct Run {
    std::string backend;
    std::string instance;  ///< If one is live.
    bool running = false;
    bool paused = false;
    bool open_stdin = false;
    bool stdin_once = false;
    bool tty = false;
    bool keeps_no_log = false;
    bool has_streams = false;  ///< Its backend can give them to this run, or with none to the next.
  };

  using OfferedStreams = std::shared_ptr<std::optional<Streams>>;  // For the loop's thread, until a launch takes them.
  struct Attachment {
    std::shared_ptr<Console> console;
    OfferedStreams offered;
  };
  struct Shared {
    std::weak_ptr<Console> console;
    OfferedStreams::weak_type offered;
  };

  Result<> check_exec(const engine::Caller& caller, std::string_view operation) const {
    const auto& compute = node_.config().compute;
    return engine::check_exec(caller, compute ? compute->allow_exec : std::nullopt, operation);
  }

  Result<Run> look_at(const std::string& id) {
    return node_.ask([&]() -> Result<Run> {
      const ContainerPlace place = BERTH_TRY(locate(node_, id));
      const Version& version = place.version();
      const bool live = place.replica != nullptr && place.replica->live();
      const auto& standalone = place.service.record.standalone;
      const backends::LoadedBackend* backend = node_.registry().find(version.backend);
      if (backend == nullptr) return fail(Status::unavailable, "backend ", version.backend, " is not loaded");
      const BackendStatus& status = node_.registry().status_of(*backend);
      return Run{version.backend,
                 live ? place.replica->instance : "",
                 place.is_running(),
                 live && place.replica->paused,
                 version.spec.open_stdin,
                 standalone && standalone->stdin_once,
                 version.spec.tty.has_value(),
                 version.spec.no_log,
                 live ? contains(status.operations, operations::attach.name) : contains(status.features, "streams")};
    });
  }

  /// Follows it for as long as that instance lives.
  Result<> send_log(engine::Client& client, const std::string& id, const keeper::LogStart& start, ContainerWatch& watch,
                    const std::string& instance, std::optional<int64_t> until_ms = {}) {
    LogSources sources{.by_lines = true};
    const auto look = [&] {
      const auto place = locate(node_, id);
      const policy::Replica* last = place ? place->replica : nullptr;
      if (last != nullptr) sources.histories = {last->logs()};
      sources.ended =
          last == nullptr || last->instance != instance || !last->live() || now_ms() > until_ms.value_or(INT64_MAX);
      return sources;
    };
    return send_logs(node_, client, start, until_ms ? -1 : watch.news(), [&] {
      (void)watch.take();
      return node_.ask(look);
    });
  }

  /// For a backend that has no streams.
  Result<> attach_to_log(engine::Client& client, const std::string& id, bool with_log, ContainerWatch& watch) {
    const keeper::LogStart start{.since_ms = with_log ? 0 : now_ms()};
    Run run = BERTH_TRY(look_at(id));
    BERTH_TRY(client.begin_output());
    for (bool ran = run.running; !ran; run = BERTH_TRY(look_at(id))) {
      for (const auto& event : BERTH_TRY(watch.next(client))) ran = ran || event->action == "start";
    }
    return send_log(client, id, start, watch, run.instance);
  }

  /// It needs the lock. The console is null while the container is being started, and has none.
  Result<Attachment> console_for(const std::string& id, const Run& run,
                                 const std::function<void(const std::shared_ptr<Console>&)>& before_output = {}) {
    std::erase_if(consoles_, [](const auto& entry) { return entry.second.console.expired(); });
    Attachment found{consoles_[id].console.lock(), consoles_[id].offered.lock()};
    if (found.console && !found.console->has_ended()) {
      if (before_output) before_output(found.console);
      return found;
    }
    if (!run.running && !run.instance.empty()) return Attachment{};
    AttachRequest request{run.instance};
    Attachment fresh;
    std::tie(fresh.console, request.streams) = BERTH_TRY(Console::open(run.open_stdin, false));
    if (before_output) before_output(fresh.console);
    if (run.running) {
      BERTH_TRY(node_.call_backend(run.backend, operations::attach, run.instance, std::move(request), 30s));
    } else {
      fresh.offered = std::make_shared<std::optional<Streams>>(std::move(request.streams));
      const auto offer = [&] {
        const auto place = locate(node_, id);
        const bool in_time = place && (place->replica == nullptr || !place->replica->live());
        if (in_time) node_.services().launcher().offer_streams(id, fresh.offered);
        return in_time;
      };
      if (!node_.ask(offer)) return Attachment{};
    }
    consoles_[id] = {fresh.console, fresh.offered};
    return fresh;
  }

  /// Returns whether it has one. It cannot while a start that has no streams is under way.
  Result<bool> take_seat(const std::string& id, engine::Client& client, Attachment& attachment,
                         std::optional<Console::Seat>& seat) {
    const std::lock_guard lock(mutex_);
    const Run run = BERTH_TRY(look_at(id));
    auto found = console_for(id, run, [&](const std::shared_ptr<Console>& console) { seat.emplace(console, client); });
    if (!found || !found->console) seat.reset();
    attachment = BERTH_TRY(std::move(found));
    return seat.has_value();
  }

  Node& node_;
  Execs execs_;
  std::mutex mutex_;
  std::map<std::string, Shared> consoles_;  ///< By container.
};

}  // namespace

std::unique_ptr<engine::ContainerStreamsApi> make_container_streams_api(Node& node) {
  return std::make_unique<NodeContainerStreams>(node);
}

}  // namespace berth::node
