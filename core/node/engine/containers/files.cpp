// SPDX-License-Identifier: Apache-2.0
#include "core/images/decompress.hpp"
#include "core/node/backend_stream.hpp"
#include "core/node/engine/containers/lookup.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

constexpr auto file_call_time = 10min;

class NodeContainerFiles : public engine::ContainerFilesApi {
 public:
  explicit NodeContainerFiles(Node& node) : node_(node) {}

  Result<FileStatus> stat(const std::string& id, const std::string& path) override {
    RootPath request{.path = path};
    return call(id, operations::root_stat, request);
  }

  Result<> read(const std::string& id, RootRead what, const PieceSink& tar) override {
    return receive(id, operations::root_read, std::move(what), tar);
  }

  // The upload is spooled first. Through a pipe, a client that broke off could look like the end of the tar.
  Result<> write(const std::string& id, RootWrite where, const engine::Upload& tar) override {
    const auto plain = BERTH_TRY(images::decompress(*BERTH_TRY(tar())));
    where.tar = BERTH_TRY(store::spool(node_.images().scratch(), std::bind_front(&Reader::drain, plain.get())));
    ::lseek(where.tar.get(), 0, SEEK_SET);
    BERTH_TRY(call(id, operations::root_write, where));
    return node_.ask([&]() -> Result<> {
      BERTH_TRY(locate(node_, id)).announce(node_, "extract-to-dir");
      return {};
    });
  }

  Result<std::vector<RootChange>> changes(const std::string& id) override {
    RootAccess request;
    return BERTH_TRY(call(id, operations::root_changes, request)).changes;
  }

  Result<> diff(const std::string& id, const PieceSink& tar) override {
    return receive(id, operations::root_diff, RootDiff{}, tar);
  }

 private:
  /// A backend may make the container's root and volumes as it begins, which must not come after their removal.
  Result<EventLoop::Ticket> hold(const std::string& id) {
    return node_.ask([&]() -> Result<EventLoop::Ticket> {
      BERTH_TRY(locate(node_, id));
      if (node_.containers().find(id) == nullptr) return fail(Status::conflict, "the container is being removed");
      return node_.containers().hold(id);
    });
  }

  /// Fills in the request, once no start of the container is under way, and returns its backend.
  Result<std::string> prepare(const std::string& id, std::string_view operation, RootAccess& request) {
    const auto trial = [&]() -> Result<std::optional<LaunchRequest>> {
      const ContainerPlace place = BERTH_TRY(locate(node_, id));
      BERTH_TRY(check_operation(node_, place.version().backend, operation));
      if (place.replica != nullptr && place.replica->live() && !place.is_running()) return std::nullopt;
      const ReplicaRecord first{.revision = place.version().revision, .container = id};
      const ReplicaRecord& last = place.replica != nullptr ? *place.replica : first;
      if (node_.instances().knows(last.instance)) request.instance = last.instance;
      return node_.services().launcher().trial_for(place.service, last);
    };
    std::optional<LaunchRequest> launch;
    for (const Deadline deadline = Deadline::in(30s); !(launch = BERTH_TRY(node_.ask(trial)));) {
      if (!deadline.pause(2ms)) return fail(Status::conflict, "the container is starting; try again when it has");
    }
    launch->for_files = true;
    LaunchPlan plan = BERTH_TRY(
        node_.await<Result<LaunchPlan>>([&](const auto& done) { plan_launch(node_.parts(), *launch, done); }));
    request.container = std::move(plan.request);
    request.container.network.reset();
    return plan.record.backend;
  }

  template <class Request, class Reply>
  Result<Reply> call(const std::string& id, const Operation<Request, Reply>& operation, Request& request) {
    const EventLoop::Ticket held = BERTH_TRY(hold(id));
    const std::string backend = BERTH_TRY(prepare(id, operation.name, request));
    return node_.call_backend(backend, operation, " root " + id, std::move(request), file_call_time);
  }

  template <class Request>
  Result<> receive(const std::string& id, const Operation<Request, Nothing>& operation, Request request,
                   const PieceSink& sink) {
    EventLoop::Ticket held = BERTH_TRY(hold(id));
    const std::string backend = BERTH_TRY(prepare(id, operation.name, request));
    // Under a key of its own, so that a slow client holds up no other.
    const std::string key = cat(" root ", id, ' ', request.container.id);
    return receive_from_backend(node_, backend, operation, key, std::move(request), [&](std::string_view piece) {
      held.reset();  // The rest goes at the client's pace, which no restart should wait for.
      return sink(piece);
    });
  }

  Node& node_;
};

}  // namespace

std::unique_ptr<engine::ContainerFilesApi> make_container_files_api(Node& node) {
  return std::make_unique<NodeContainerFiles>(node);
}

}  // namespace berth::node
