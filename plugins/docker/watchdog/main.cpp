// SPDX-License-Identifier: Apache-2.0
// berth-docker-watchdog SETTINGS PATH LIMIT_MS: has the engine end a container's pause when the backend has not.
#include "internal/container/pause_watchdogs.hpp"
#include "plugins/docker/engine/engine_settings.hpp"
#include "support/files.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

/// For an engine that is restarting.
constexpr auto time_to_answer = 10min;
/// For a request to pause that the engine got just before the backend went.
constexpr auto time_for_late_pause = 3s;

Result<> unpause_when_due(const std::string& settings, const std::string& path, const std::string& limit_ms) {
  Engine engine(BERTH_TRY(BERTH_TRY(parse_as<EngineSettings>(settings)).address()), false);
  await_end_of_pause(limit_ms);
  const Deadline late_pause = Deadline::in(time_for_late_pause);
  for (const Deadline deadline = Deadline::in(time_to_answer);;) {
    if (engine.call({"POST", path + "/unpause"}, deadline)) return {};
    const auto found = engine.call({"GET", path + "/json"}, deadline);
    if (found ? !(*found)["State"]["Paused"].boolean() && late_pause.passed()
              : found.error().status == Status::not_found)
      return {};
    BERTH_TRY(deadline.pause(200ms));
  }
}

}  // namespace
}  // namespace berth::docker

int main(int argc, char** argv) {
  using namespace berth;
  if (argc == 2 && std::string_view(argv[1]) == "--version")
    return write_all(STDOUT_FILENO, "berth-docker-watchdog " BERTH_VERSION "\n") ? 0 : 1;
  if (argc != 4)
    return write_all(STDERR_FILENO, "berth-docker-watchdog is started by berth's Docker backend\n") ? 2 : 1;
  return docker::unpause_when_due(argv[1], argv[2], argv[3]) ? 0 : 1;
}
