// SPDX-License-Identifier: Apache-2.0
// placement-time NODES: prints the least of five times, in milliseconds, that the engine takes to place 20 replicas a
// node.
#include "core/model/syntax/names.hpp"
#include "core/policy/placement/scheduler.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

int main(int argc, char** argv) {
  using namespace berth;
  using Clock = std::chrono::steady_clock;
  const size_t nodes = parse_integer<size_t>(argc == 2 ? argv[1] : "").value_or(1);
  std::vector<NodeInfo> info(nodes);
  std::vector<policy::Candidate> candidates;
  for (size_t index = 0; index < nodes; ++index) {
    const std::string id = new_id();
    const auto size = static_cast<int64_t>(1 + index % 4);
    info[index] = {{id, "host-" + id}, 0, {}, "linux/amd64", {size << 34, size * 8000}};
    info[index].backends = {{.name = "box", .state = BackendState::ready, .isolation = Isolation::container}};
    candidates.push_back({id, Tier::trusted, &info[index]});
  }
  policy::ScheduleRequest request{
      .kind = service_kind, .project = "bench", .name = "app", .resources = {256 << 20, 100}};
  request.replicas.resize(20 * nodes);

  auto least = Clock::duration::max();
  for (int round = 0; round < 5; ++round) {
    const auto began = Clock::now();
    if (policy::decide(candidates, request, {}, policy::built_in_kinds()).choices.size() != request.replicas.size())
      return 1;
    least = std::min(least, Clock::now() - began);
  }
  return write_all(STDOUT_FILENO, std::to_string(std::chrono::duration<double, std::milli>(least).count()) + '\n') ? 0
                                                                                                                   : 1;
}
