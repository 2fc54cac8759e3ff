// The engine's hard constraints.
#include "core/placement/engine.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

bool is_fixed(const Port& port) { return port.published != 0 && port.published_last == 0; }

class Examination {
 public:
  Examination(const Site& site, const Order& order) : site_(site), order_(order), verdict_{site.id} {}

  Assessment run(const TrustConfig& trust) {
    check_standing();
    if (site_.facts != nullptr) {
      check_place(*site_.facts);
      check_backend(*site_.facts, trust);
    }
    const size_t others = verdict_.reasons.size();
    if (site_.facts != nullptr) check_crowding(*site_.facts);
    verdict_.crowded = others == 0 && !verdict_.reasons.empty() && !verdict_.lasting;
    return std::move(verdict_);
  }

 private:
  void for_now(std::string reason) { verdict_.reasons.push_back(std::move(reason)); }
  void for_good(std::string reason) {
    for_now(std::move(reason));
    verdict_.lasting = true;
  }

  void check_standing() {
    if (!order_.revocation.empty()) for_good(order_.revocation);
    if (!site_.silence.empty()) for_now(site_.silence);
    if (site_.silence.empty() && (site_.facts == nullptr || !site_.fresh)) for_now("its facts are stale");
    if (site_.facts != nullptr && site_.facts->settling) for_now("it is starting");
    // Work that cannot move still has to be updated where it is.
    if (site_.draining && order_.siting.node.empty() && order_.homes.empty()) for_now("it is drained");
    if (!site_.hindrance.empty()) for_now(site_.hindrance);
    if (!order_.homes.empty() && !contains(order_.homes, site_.id))
      for_good("the work's volumes are on " + join(order_.homes));
    if (order_.has_bind && order_.siting.node.empty())
      for_good("a bind mount is one node's, so name that with x-berth.node or --node");
  }

  void check_place(const Facts& facts) {
    if (auto reason = misfit(order_.siting, facts)) for_good(*std::move(reason));
    for (const LocalService& own : facts.services) {
      if (own.project == order_.project && own.name == order_.name) for_now("it has a service of that name of its own");
    }
    if (const auto room = check_room(order_.demand, facts.capacity); !room) for_good(room.error().message);
  }

  void check_backend(const Facts& facts, const TrustConfig& trust) {
    const auto chosen = facts.backends.empty() ? invalid("it offers no ready backend")
                                               : choose_backend(facts.backends, facts.default_backend, order_.wish);
    if (!chosen || !*chosen) {
      const std::string reason = chosen ? "its backend is not ready" : chosen.error().message;
      // Only a ready backend says what it can do, so one that is away or starting may yet fit.
      const bool awaited =
          order_.wish.backend.empty() ? !facts.away.empty() : contains(facts.away, order_.wish.backend);
      if (awaited) return for_now(cat("backend ", join(facts.away), " is away"));
      return facts.settling ? for_now(reason) : for_good(reason);
    }
    verdict_.backend = **chosen;
    const BackendStatus& backend =
        *std::find_if(facts.backends.begin(), facts.backends.end(),
                      [this](const BackendStatus& it) { return it.name == verdict_.backend; });
    owns_ports_ = !contains(backend.features, "network");
    const Action action{order_.kind, order_.project, site_.tier, backend.isolation.value_or(Isolation::none),
                        order_.signers};
    if (const auto permitted = ask_gate(trust, action); !permitted) for_good(permitted.error().message);
  }

  void check_crowding(const Facts& facts) {
    if (check_room(order_.demand, facts.capacity)) {
      const auto room = check_room(order_.demand, facts.capacity - facts.local_use - site_.placed);
      if (!room) for_now(room.error().message);
    }
    if (order_.max_per_node > 0 && site_.copies >= order_.max_per_node) for_now("it has its share of the replicas");
    for (const Port& port : order_.ports) {
      if (!is_fixed(port)) continue;
      // On berth's network the replicas on a node share a port.
      const bool own = site_.copies > 0 && (order_.host_network || owns_ports_);
      if (own || clashes(port, facts.ports) || clashes(port, site_.ports))
        for_now(cat("port ", port.published, '/', name_of(port.protocol), " is already published"));
    }
  }

  const Site& site_;
  const Order& order_;
  Assessment verdict_;
  bool owns_ports_ = false;
};

}  // namespace

// It must cover every test of `check_crowding` that a new copy can change.
int64_t sure_room_on(const Site& site, const Order& order) {
  if (std::any_of(order.ports.begin(), order.ports.end(), is_fixed)) return 1;
  const Demand free = site.facts->capacity - site.facts->local_use - site.placed;
  int64_t room = order.max_per_node > 0 ? order.max_per_node - site.copies : INT64_MAX;
  if (order.demand.memory_bytes > 0) room = std::min(room, free.memory_bytes / order.demand.memory_bytes);
  if (order.demand.cpu_millis > 0) room = std::min(room, free.cpu_millis / order.demand.cpu_millis);
  return room;
}

Assessment examine_site(const Site& site, const Order& order, const TrustConfig& trust) {
  return Examination(site, order).run(trust);
}

}  // namespace berth
