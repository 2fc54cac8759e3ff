// placement-time NODES: prints the least of five times, in milliseconds, that the engine takes to place 20 replicas a
// node.
#include "core/model/identity.hpp"
#include "core/placement/engine.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

int main(int argc, char** argv) {
  using namespace berth;
  using Clock = std::chrono::steady_clock;
  const size_t nodes = parse_integer<size_t>(argc == 2 ? argv[1] : "").value_or(1);
  std::vector<Facts> facts(nodes);
  std::vector<Site> sites;
  for (size_t index = 0; index < nodes; ++index) {
    const std::string id = new_id();
    const auto size = static_cast<int64_t>(1 + index % 4);
    facts[index] = {{id, "host-" + id}, 0, {}, "linux/amd64", {size << 34, size * 8000}};
    facts[index].backends = {{.name = "box", .state = BackendState::ready, .isolation = Isolation::container}};
    sites.push_back({id, Tier::trusted, &facts[index]});
  }
  Order order{.kind = service_kind, .project = "bench", .name = "app", .demand = {256 << 20, 100}};
  order.replicas.resize(20 * nodes);

  auto least = Clock::duration::max();
  for (int round = 0; round < 5; ++round) {
    const auto began = Clock::now();
    if (decide(sites, order, {}, built_in_kinds()).choices.size() != order.replicas.size()) return 1;
    least = std::min(least, Clock::now() - began);
  }
  return write_all(STDOUT_FILENO, std::to_string(std::chrono::duration<double, std::milli>(least).count()) + '\n') ? 0
                                                                                                                   : 1;
}
