// SPDX-License-Identifier: Apache-2.0
#include <csignal>
#include <thread>

#include "hosts/berth/front/commands.hpp"
#include "hosts/berth/front/console.hpp"

namespace berth {
namespace {

/// Carries the streams, and returns the last event. Any signal but a resize ends this program.
Result<Json> converse(Response response, const RunFlags& flags) {
  sigset_t resizes;
  ::sigemptyset(&resizes);
  ::sigaddset(&resizes, SIGWINCH);
  ::pthread_sigmask(SIG_BLOCK, &resizes, nullptr);

  const auto stream = std::make_shared<FrameStream>(std::move(response));
  const RawTerminal raw(flags.tty && flags.interactive);
  if (flags.interactive) std::thread([stream] { stream->send_input(); }).detach();
  const auto follow_size = [stream, resizes] {
    for (;; ::sigwaitinfo(&resizes, nullptr)) stream->send_size();
  };
  if (flags.tty) std::thread(follow_size).detach();
  FrameStream::Printed printed;
  return stream->next_event(printed);
}

}  // namespace

Exit exec_in_service(const Client& client, const RunFlags& flags) {
  if (flags.image_and_command.size() < 2)
    return invalid("exec needs a service and a command, as in `berth exec web sh`");
  const JobSpec spec = BERTH_TRY(job_spec_from(flags));
  ServiceExec request{
      spec.command.value_or(Strings{}), spec.env, spec.user, spec.working_dir, spec.open_stdin, {}, spec.tty};
  if (!request.argv.empty() && request.argv.front() == "--") request.argv.erase(request.argv.begin());
  if (request.tty) request.tty = terminal_size().value_or(*request.tty);
  Response response = BERTH_TRY(
      client.open_frames("POST", service_path(spec.image, "/exec"), replica_query(flags.replica), to_json(request)));
  const Json end = BERTH_TRY(converse(std::move(response), flags));
  if (end["exit_code"].is_null()) return fail(Status::failed, "the backend lost the command's exit code");
  return static_cast<int>(end["exit_code"].integer());
}

Exit attach_to_service(const Client& client, const std::string& name, const RunFlags& flags,
                       const std::string& replica) {
  Query query = replica_query(replica);
  query.emplace_back("stdin", flags.interactive ? "true" : "false");
  BERTH_TRY(converse(BERTH_TRY(client.open_frames("POST", service_path(name, "/attach"), query)), flags));
  return 0;
}

}  // namespace berth
