#include "core/cluster/subnets.hpp"

namespace berth {
namespace {

std::optional<Subnet> subnet_in(const std::string& text) {
  const auto subnet = parse_node_subnet(text);
  return subnet ? std::optional(*subnet) : std::nullopt;
}

const NetworkFacts* network_of(const Target& target) {
  const bool takes_part = target.tier != Tier::discovered && target.facts && target.facts->network;
  return takes_part && subnet_in(target.facts->network->subnet) ? &*target.facts->network : nullptr;
}

class Allotment {
 public:
  explicit Allotment(const TargetMap& targets) {
    for (const auto& [id, target] : targets) {
      if (const auto kept = subnet_in(target.subnet)) kept_[id] = *kept;
      if (const auto host = Address::parse(target.host)) hosts_.push_back(*host);
    }
  }

  /// One that holds a node's own address would cut that node off.
  [[nodiscard]] bool is_free(const Subnet& subnet, const std::string& for_id) const {
    return std::none_of(kept_.begin(), kept_.end(),
                        [&](const auto& it) { return it.first != for_id && it.second.overlaps(subnet); }) &&
           std::none_of(hosts_.begin(), hosts_.end(), [&subnet](Address it) { return subnet.contains(it); });
  }

  std::optional<Subnet> next_of(const SubnetPool& pool, const std::map<std::string, RetiredSubnet>& retired) {
    const Subnet first{pool.range.base, pool.node_prefix};
    for (; cursor_ < pool.range.size(); cursor_ += first.size()) {
      const Subnet block{{static_cast<uint32_t>(first.base.value + cursor_)}, first.prefix};
      if (is_free(block, {}) && !retired.contains(block.text())) return block;
    }
    for (const auto& [text, record] : retired) {
      const auto block = subnet_in(text);
      if (block && block->prefix == first.prefix && pool.range.contains(block->base) && is_free(*block, {}))
        return block;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has(const std::string& id) const { return kept_.contains(id); }
  void keep(const std::string& id, const std::optional<Subnet>& subnet) {
    if (subnet) kept_[id] = *subnet;
    if (subnet || kept_.erase(id) > 0) changes[id] = subnet ? subnet->text() : "";
  }

  StringMap changes;

 private:
  std::map<std::string, Subnet> kept_;
  std::vector<Address> hosts_;
  uint64_t cursor_ = 0;
};

}  // namespace

StringMap allot_subnets(const TargetMap& targets, const SubnetPool& pool,
                        const std::map<std::string, RetiredSubnet>& retired) {
  std::vector<const Target*> unsettled;
  for (const auto& [id, target] : targets) {
    if (network_of(target) != nullptr && network_of(target)->subnet != target.subnet) unsettled.push_back(&target);
  }
  if (unsettled.empty()) return {};
  const auto claim = [](const Target* it) { return std::pair(network_of(*it)->given, network_of(*it)->in_use); };
  std::stable_sort(unsettled.begin(), unsettled.end(),
                   [&claim](const Target* a, const Target* b) { return claim(a) > claim(b); });
  Allotment allotment(targets);
  for (const Target* target : unsettled) {
    const NetworkFacts& network = *network_of(*target);
    const Subnet own = *subnet_in(network.subnet);
    if ((network.given || network.in_use) && allotment.is_free(own, target->id)) {
      allotment.keep(target->id, own);
    } else if (network.given) {
      allotment.keep(target->id, std::nullopt);
    } else if (!allotment.has(target->id)) {
      allotment.keep(target->id, allotment.next_of(pool, retired));
    }
  }
  return allotment.changes;
}

std::string subnet_rival(const TargetMap& targets, const Target& target) {
  const NetworkFacts* network = network_of(target);
  if (network == nullptr) return {};
  const Subnet own = *subnet_in(network->subnet);
  for (const auto& [id, other] : targets) {
    const auto kept = subnet_in(other.subnet);
    if (id != target.id && kept && kept->overlaps(own)) return cat(other.subnet, " of node ", id);
    if (own.contains(Address::parse(other.host).value_or({}))) return cat("the address ", other.host, " of node ", id);
  }
  return {};
}

}  // namespace berth
