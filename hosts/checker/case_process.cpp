#include "hosts/checker/case_process.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <mutex>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace berth::checker {
namespace {

constexpr size_t max_noise_bytes = 64 << 10;

int outcome_fd = -1;

[[noreturn]] void become_case(const std::function<Result<Json>()>& work, int noise) {
  // An interrupt is for the parent, which lets this case end and then cleans up.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::dup2(noise, STDOUT_FILENO);
  ::dup2(noise, STDERR_FILENO);
  end_case(work());
}

}  // namespace

void end_case(const Result<Json>& outcome) {
  static std::mutex first;
  first.lock();
  (void)send_message(
      outcome_fd, outcome ? Json::object({{"value", *outcome}})
                          : Json::object({{"error", outcome.error().message}, {"code", outcome.error().system_code}}));
  for (;;) ::kill(::getpid(), SIGKILL);
}

Result<Json> in_own_process(const std::function<Result<Json>()>& work, const Deadline& deadline, std::string& noise) {
  SocketPair channel = BERTH_TRY(make_socket_pair());
  const Fd written = BERTH_TRY(memory_file({}));
  const pid_t child = ::fork();
  if (child < 0) return skip(cannot("start a process").message);
  outcome_fd = channel.far.get();
  if (child == 0) become_case(work, written.get());

  // The socket may never hang up, since a backend's own children can inherit it.
  const Fd ended = open_pidfd(child);
  const auto spoke = Deadline{deadline.at, ended.get()}.wait(channel.near.get());
  const auto message = spoke ? receive_message(channel.near.get(), deadline) : spoke.error();
  ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;

  std::string text(max_noise_bytes, '\0');
  noise.append(text.data(), std::max<ssize_t>(::pread(written.get(), text.data(), text.size(), 0), 0));
  if (!message && message.error().status == Status::timed_out) return broken("the case did not end in time");
  if (!message) return broken("the host ", describe_wait_status(status));
  if (const Json* error = message->find("error"))
    return Error{Status::failed, error->string(), static_cast<int>((*message)["code"].integer())};
  return (*message)["value"];
}

}  // namespace berth::checker
