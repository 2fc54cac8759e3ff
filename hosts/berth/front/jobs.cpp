// SPDX-License-Identifier: Apache-2.0
#include <thread>

#include "core/base/clock.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/front/commands.hpp"
#include "hosts/berth/front/console.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr int exit_timed_out = 124;
/// Long enough for berthd to be upgraded.
constexpr auto time_to_reconnect = 30s;

std::string job_path(const std::string& id, std::string_view rest = {}) {
  return cat("/api/jobs/", percent_encode(id), rest);
}

Result<Json> abort_job(const Client& client, const std::string& id, const std::string& signal) {
  return client.call("POST", job_path(id, "/abort"), {}, to_json(AbortRequest{signal}));
}

int report(const Json& job) {
  const std::string& outcome = job["outcome"].string();
  const std::string& reason = job["reason"].string();
  if (outcome == name_of(Outcome::never_started) || outcome == name_of(Outcome::refused)) {
    complain(reason);
  } else if (!reason.empty()) {
    complain(cat("job ", job["id"].string(), " is ", outcome, ": ", reason));
  }
  if (outcome == name_of(Outcome::timed_out)) return exit_timed_out;
  return job["exit_code"].is_null() ? exit_launch_failed : static_cast<int>(job["exit_code"].integer());
}

/// Submits, pulling the image first or on finding that it is missing.
template <class Submit>
auto with_image(const Client& client, const RunFlags& flags, const JobSpec& spec, Submit submit) -> decltype(submit()) {
  if (spec.image.empty()) return submit();
  if (flags.pull != "always") {
    auto submitted = submit();
    if (submitted || submitted.error().status != Status::not_found || flags.pull == "never") return submitted;
  }
  const ImageUse use{spec.backend, spec.isolation};
  if (const auto pulled = pull(client, spec.image, spec.platform, flags.quiet, use); !pulled) {
    return fail(Status::failed, pulled.error().message,
                flags.pull == "always" ? "" : "; to use a file, run `berth image import`");
  }
  return submit();
}

sigset_t forwarded_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGWINCH}) ::sigaddset(&signals, signal);
  struct sigaction hang_up {};
  ::sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) ::sigaddset(&signals, SIGHUP);  // Not under nohup.
  return signals;
}

/// The first signal is passed on and aborts the job; any further one kills it.
[[noreturn]] void forward_signals(const Client& client, const std::string& id, FrameStream& stream) {
  const sigset_t signals = forwarded_signals();
  for (bool first = true;;) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal == SIGWINCH) stream.send_size();
    if (signal <= 0 || signal == SIGWINCH) continue;
    const auto aborted = abort_job(client, id, cat(std::exchange(first, false) ? signal : SIGKILL));
    if (aborted) continue;
    complain(cat("job ", id, " may still be running: ", aborted.error().message));
    ::_exit(128 + signal);
  }
}

/// Follows a job's log to its final state, through restarts of the daemon.
Result<Json> resume(const Client& client, const std::string& id, FrameStream::Printed& printed) {
  for (Deadline timeout = Deadline::in(time_to_reconnect);; std::this_thread::sleep_for(50ms)) {
    const Query query{
        {"follow", "true"}, {"stdout_offset", cat(printed.output_bytes)}, {"stderr_offset", cat(printed.errors_bytes)}};
    auto response = client.open_frames("GET", job_path(id, "/logs"), query);
    const bool connected = static_cast<bool>(response);
    auto event = connected ? FrameStream(response.take()).next_event(printed) : response.error();
    if (connected) timeout = Deadline::in(time_to_reconnect);
    if (event || event.error().status != Status::unavailable) return event;
    if (timeout.passed()) return event.error().within("job ", id, " may still be running");
  }
}

/// For a client that has lost its daemon. Input cannot be resumed, so a job that has not had all of it is killed.
Result<> check_input_arrived(const Client& client, const std::string& id, const FrameStream& stream) {
  auto job = client.call("GET", job_path(id));
  for (const Deadline timeout = Deadline::in(time_to_reconnect);
       !job && job.error().status == Status::unavailable && timeout.pause(50ms);)
    job = client.call("GET", job_path(id));
  if (!job) return job.error().within("job ", id, " may still be running");
  if (stream.input_ended() && !(*job)["awaits_input"].boolean()) return {};
  const auto aborted = abort_job(client, id, "KILL");
  return fail(Status::failed, "the connection to the daemon was lost before job ", id,
              " had all of its input, so the job ", aborted ? "was aborted" : "may still be running");
}

/// Supervisors such as s6-overlay's say so in their last words, and have no exit code of their own for it.
bool asks_to_be_pid_1(const std::string& output) {
  const std::string text = cat(lower(output), ' ');
  for (const std::string_view phrase : {"pid 1", "pid1", "process 1", "process id 1"}) {
    for (size_t at = text.find(phrase); at != std::string::npos; at = text.find(phrase, at + 1)) {
      if (std::isdigit(static_cast<unsigned char>(text[at + phrase.size()])) == 0) return true;
    }
  }
  return false;
}

Result<Json> attend(const Client& client, const RunFlags& flags, Response response) {
  // Shared with threads that are left running when the program ends.
  const auto stream = std::make_shared<FrameStream>(std::move(response));
  FrameStream::Printed printed;
  const Json accepted = BERTH_TRY(stream->next_event(printed))["job"];
  const std::string id = accepted["id"].string();
  if (accepted["outcome"].string() == name_of(Outcome::queued) && !accepted["reason"].string().empty() &&
      ::isatty(STDERR_FILENO) == 1) {
    complain(cat("job ", id, " is queued: ", accepted["reason"].string()));
  }
  const RawTerminal raw(flags.tty && flags.interactive);
  std::thread([client, id, stream] { forward_signals(client, id, *stream); }).detach();
  if (flags.interactive) std::thread([stream] { stream->send_input(); }).detach();

  auto event = stream->next_event(printed);
  if (!event && event.error().status == Status::unavailable) {
    // Someone at a terminal may never have meant to type anything.
    const bool is_typed = flags.tty || (::isatty(STDIN_FILENO) == 1 && !stream->input_begun());
    if (flags.interactive && is_typed) complain("lost the node; the job gets no more input");
    const auto fed = flags.interactive && !is_typed ? check_input_arrived(client, id, *stream) : Result<>();
    event = fed ? resume(client, id, printed) : fed.error();
    if (!event && fed && event.error().status == Status::failed && event.error().system_code == 0)
      event = event.error().within("job ", id);
  }
  // Nobody is left to read its output, so it gets the signal that it would get in a shell's pipeline.
  if (!event && event.error().system_code != 0) (void)abort_job(client, id, "PIPE");
  if (event && (*event)["job"]["exit_code"].integer() != 0 && !flags.no_init && asks_to_be_pid_1(printed.last))
    complain("a job runs under an init; if this program must be PID 1, run it with --no-init");
  return event;
}

}  // namespace

Exit run_job(const Client& client, const RunFlags& flags) {
  JobSpec spec = BERTH_TRY(job_spec_from(flags));
  if (spec.tty) spec.tty = terminal_size().value_or(*spec.tty);
  const Json body = to_json(spec);
  if (flags.detach) {
    const Json job =
        BERTH_TRY(with_image(client, flags, spec, [&] { return client.call("POST", "/api/jobs", {}, body); }));
    const bool failed =
        contains(std::array{name_of(Outcome::never_started), name_of(Outcome::refused)}, job["outcome"].string());
    return failed ? report(job) : print(job["id"].string() + '\n');
  }
  (void)std::signal(SIGPIPE, SIG_IGN);
  const auto submit = [&] {
    // From here a signal must wait for the job's id, or it would leave the job running unseen.
    const sigset_t signals = forwarded_signals();
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    auto response = client.open_frames("POST", "/api/jobs", {}, body);
    if (!response) ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    return response;
  };
  const auto event = attend(client, flags, BERTH_TRY(with_image(client, flags, spec, submit)));
  if (event) return report((*event)["job"]);
  return event.error().system_code == EPIPE ? Exit(128 + SIGPIPE) : event.error();
}

Exit show_logs(const Client& client, const Result<Client>& services, const LogFlags& flags) {
  Query query{{"follow", flags.follow ? "true" : "false"}};
  if (flags.tail != "all") {
    if (!parse_integer<uint32_t>(flags.tail))
      return invalid("--tail: ", quote(flags.tail), " is neither a number nor all");
    query.emplace_back("tail", flags.tail);
  }
  if (!flags.since.empty())
    query.emplace_back("since_ms", cat(BERTH_TRY(parse_time_ms(flags.since, now_ms()).within("--since"))));
  if (!flags.replica.empty()) query.emplace_back("replica", flags.replica);
  auto response = services ? services->open_frames("GET", service_path(flags.id, "/logs"), query) : services.error();
  if (!response && (!services || response.error().status == Status::not_found) && flags.replica.empty()) {
    response = client.open_frames("GET", job_path(flags.id, "/logs"), query);
    if (!response && response.error().status == Status::not_found) {
      const std::string project = BERTH_TRY(services).project();
      return fail(Status::not_found, "there is no service and no job ", quote(flags.id),
                  project.empty() ? "" : " in project ", project, "; see `berth ps` and `berth jobs`");
    }
  }
  FrameStream::Printed printed;
  BERTH_TRY(FrameStream(BERTH_TRY(std::move(response))).next_event(printed));
  return 0;
}

Exit abort_jobs(const Client& client, const Strings& ids, const std::string& signal) {
  return for_each(ids, [&](const std::string& id) -> Exit {
    BERTH_TRY(abort_job(client, id, signal));
    BERTH_TRY(client.call("GET", job_path(id), {{"wait", "true"}}));
    return 0;
  });
}

}  // namespace berth
