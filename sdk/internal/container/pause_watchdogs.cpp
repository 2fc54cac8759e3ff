// SPDX-License-Identifier: Apache-2.0
#include "internal/container/pause_watchdogs.hpp"

#include <csignal>

#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {

PauseWatchdogs::~PauseWatchdogs() {
  for (auto& [id, watchdog] : watchdogs_) watchdog.lifeline.reset();
  const Deadline soon = Deadline::in(std::chrono::milliseconds(500));
  for (auto& [id, watchdog] : watchdogs_) {
    if (!watchdog.process.wait(soon)) watchdog.process.release();
  }
}

Result<> PauseWatchdogs::guard(const PauseRequest& request, Program program, const Deadline& deadline,
                               const std::function<Result<>(const Deadline&)>& freeze) {
  constexpr std::chrono::milliseconds longest = std::chrono::hours(24);
  const std::chrono::milliseconds limit(request.limit_ms);
  if (limit.count() < 0 || limit > longest) return invalid("the limit of a pause must be between zero and a day");
  dismiss(request.id);
  if (limit.count() == 0) return freeze(deadline);

  // No later than the watchdog's own, so that nothing is frozen after that has gone off.
  const Deadline end = Deadline::in(limit);
  Pipe lifeline = BERTH_TRY(make_pipe());
  program.argv.push_back(cat(request.limit_ms));
  Child process = BERTH_TRY(Child::spawn(program.argv, {lifeline.read.get(), -1, -1, program.descriptor}));
  BERTH_TRY(move_to_refuges(process.pid()));
  auto frozen = freeze({std::min(deadline.at, end.at), deadline.cancel_fd});
  if (frozen && end.passed()) frozen = fail(Status::timed_out, "the pause reached its limit before it had begun");
  if (!frozen) lifeline.write.reset();
  const std::lock_guard lock(mutex_);
  watchdogs_.emplace(request.id, Watchdog{std::move(process), std::move(lifeline.write)});
  return frozen;
}

void PauseWatchdogs::dismiss(const std::string& id) {
  std::unique_lock lock(mutex_);
  const auto dismissed = watchdogs_.extract(id);
  lock.unlock();
  if (dismissed) dismissed.mapped().process.kill();
}

void await_end_of_pause(std::string_view limit_ms) {
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGHUP}) (void)std::signal(signal, SIG_IGN);
  (void)Deadline::in(std::chrono::milliseconds(parse_integer<int64_t>(limit_ms).value_or(0))).wait(STDIN_FILENO);
}

}  // namespace berth
