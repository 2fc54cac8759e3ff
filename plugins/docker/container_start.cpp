// Containers: the start of one.
#include <linux/magic.h>
#include <sys/vfs.h>

#include "plugins/docker/containers.hpp"
#include "plugins/docker/gate.hpp"
#include "support/container/privileges.hpp"
#include "support/helper_programs.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::docker {

namespace {

using namespace std::chrono_literals;

/// runc before 1.1.8 gives a tmpfs the mode of the image's folder, whatever was asked for.
Result<> set_tmpfs_modes(int root, const std::vector<Tmpfs>& mounts) {
  for (const Tmpfs& tmpfs : mounts) {
    const Fd folder = BERTH_TRY(open_in_root(root, tmpfs.target, O_RDONLY | O_DIRECTORY));
    struct statfs system {};
    if (::fstatfs(folder.get(), &system) != 0 || system.f_type != TMPFS_MAGIC) continue;
    if (::fchmod(folder.get(), tmpfs.mode.value_or(01777)) != 0)
      return cannot("set the mode of ", printable(tmpfs.target));
  }
  return {};
}

}  // namespace

struct Containers::Attempt {
  const Call& call;
  const StartRequest& request;
  std::string container;
  bool may_have_run = false;

  [[nodiscard]] std::string path() const { return "/containers/" + container; }
};

Result<StartReply> Containers::start(const Call& call, const StartRequest& request) {
  if (request.argv.empty()) return invalid("argv is empty");
  StartReply reply{owner.container(request.id)};
  if (!BERTH_TRY(files.claim(request.id))) return reply;
  Attempt attempt{call, request};
  if (const auto launched = launch(attempt); !launched) {
    // So that `list` can say so even if the engine has gone.
    if (!attempt.may_have_run)
      (void)files.report(request.id, cat("failed ", exit_launch_failed, ' ', printable(launched.error().message)));
    return launched.error();
  }
  if (const auto listed = local ? std::nullopt : look_up(request.id, call.deadline()).value_or({})) {
    std::tie(reply.address, reply.ports) = std::tie(listed->address, listed->ports);
  }
  return reply;
}

Result<> Containers::create(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  Provisions provisions{.local = local};
  if (local) provisions.own_files = BERTH_TRY(files.provide(request, BERTH_TRY(find_helper("berth-docker-init"))));
  if (local && request.privileged) provisions.lacking_capabilities = container::lacking_capabilities();
  const auto ask = [&]() -> Result<Json> {
    provisions.image = BERTH_TRY(images.id_of(attempt.call, request.image.digest));
    return engine.call({"POST",
                        "/containers/create",
                        {{"name", owner.container(request.id)}},
                        container_config(owner, request, provisions)},
                       deadline);
  };
  const auto seeding = BERTH_TRY(volumes.ensure(request.volumes, deadline));
  auto made = ask();
  if (!made && made.error().status == Status::not_found) made = ask();  // Someone has just removed the image.
  if (!made && made.error().status == Status::conflict) {
    // It is ours if a crash lost this node's memory of having made it.
    if (auto found = inspect(request.id, deadline)) made = std::move(found);
    attempt.may_have_run = made && (*made)["State"]["Status"].string() != "created";
  }
  if (!made) return made.error().within("cannot create its container");
  attempt.container = (*made)["Id"].string();
  for (const Json& warning : (*made)["Warnings"])
    host.log(LogLevel::warning, cat("instance ", request.id, ": ", warning.string()));
  return {};
}

Result<> Containers::launch(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  BERTH_TRY(files.report(request.id, "boot " + boot_id()));
  const auto hold = BERTH_TRY(networks.ensure(request.networks, deadline));
  BERTH_TRY(create(attempt));
  if (attempt.may_have_run) return files.report(request.id, "executing");
  BERTH_TRY(networks.join(attempt.container, request.networks, deadline));
  if (request.streams)
    BERTH_TRY(sessions.attach({attempt.container, request.tty.has_value()}, *request.streams, deadline));
  if (local) return start_at_gate(attempt);

  BERTH_TRY(files.report(request.id, "executing"));
  attempt.may_have_run = true;
  BERTH_TRY(engine.call({"POST", attempt.path() + "/start"}, deadline));
  if (request.tty) resize(engine, attempt.path(), *request.tty, deadline);
  return {};
}

Result<> Containers::start_at_gate(Attempt& attempt) {
  const StartRequest& request = attempt.request;
  const Deadline deadline = attempt.call.deadline();
  const auto gate = BERTH_TRY(Gate::open(cat(files.sockets_of(request.id), '/', start_socket)));
  BERTH_TRY(engine.call({"POST", attempt.path() + "/start"}, deadline));
  while (!Deadline::in(500ms, deadline.cancel_fd).wait(gate->arrival())) {
    BERTH_TRY(deadline.pause({}));
    const Json state = BERTH_TRY(inspect(request.id, deadline))["State"];
    if (!state["Running"].boolean())
      return fail(Status::failed, "berth's init ended in the container with code ", state["ExitCode"].integer());
  }
  const Hello hello = BERTH_TRY(gate->meet(deadline));
  if (request.network)
    BERTH_TRY(host.call(services::network_wire, {request.id, hello.network_namespace}, attempt.call));
  BERTH_TRY(set_tmpfs_modes(hello.root.get(), request.tmpfs));
  const Go go{BERTH_TRY(files.open_reports(request.id)), request.tty, request.no_init};
  attempt.may_have_run = true;
  BERTH_TRY(gate->release(go, deadline));
  return gate->await_execution(deadline);
}

}  // namespace berth::docker
