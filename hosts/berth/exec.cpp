#include <csignal>
#include <thread>

#include "core/model/requests.hpp"
#include "hosts/berth/commands.hpp"
#include "hosts/berth/console.hpp"
#include "support/text.hpp"

namespace berth {

// Any signal but a resize ends this program, and the node then kills the command.
Exit exec_in_service(const Client& client, const RunFlags& flags, const std::string& replica) {
  const JobSpec spec = BERTH_TRY(job_spec_from(flags));
  ServiceExec request{
      spec.command.value_or(Strings{}), spec.env, spec.user, spec.working_dir, spec.open_stdin, {}, spec.tty};
  if (!request.argv.empty() && request.argv.front() == "--") request.argv.erase(request.argv.begin());
  if (request.tty) request.tty = terminal_size().value_or(*request.tty);
  sigset_t resizes;
  ::sigemptyset(&resizes);
  ::sigaddset(&resizes, SIGWINCH);
  ::pthread_sigmask(SIG_BLOCK, &resizes, nullptr);

  const auto stream = std::make_shared<FrameStream>(BERTH_TRY(
      client.open_frames("POST", service_path(spec.image, "/exec"), replica_query(replica), to_json(request))));
  const RawTerminal raw(flags.tty && flags.interactive);
  if (flags.interactive) std::thread([stream] { stream->send_input(); }).detach();
  const auto follow_size = [stream, resizes] {
    for (;; stream->send_size()) ::sigwaitinfo(&resizes, nullptr);
  };
  if (flags.tty) std::thread(follow_size).detach();
  FrameStream::Printed printed;
  const Json end = BERTH_TRY(stream->next_event(printed));
  if (end["exit_code"].is_null()) return fail(Status::failed, "the backend lost the command's exit code");
  return static_cast<int>(end["exit_code"].integer());
}

}  // namespace berth
