// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/subnets.hpp"

namespace berth::policy {
namespace {

std::optional<Subnet> subnet_in(const std::string& text) {
  const auto subnet = parse_node_subnet(text);
  return subnet ? std::optional(*subnet) : std::nullopt;
}

const NetworkInfo* network_of(const NodeRecord& node) {
  const bool takes_part = node.tier != Tier::discovered && node.info && node.info->network;
  return takes_part && subnet_in(node.info->network->subnet) ? &*node.info->network : nullptr;
}

class Allotment {
 public:
  explicit Allotment(const NodeRecords& nodes) {
    for (const auto& [id, node] : nodes) {
      if (const auto kept = subnet_in(node.subnet)) kept_[id] = *kept;
      if (const auto host = Address::parse(node.host)) hosts_.push_back(*host);
    }
  }

  /// One that holds a node's own address would cut that node off.
  [[nodiscard]] bool is_free(const Subnet& subnet, const std::string& for_id) const {
    return std::ranges::none_of(kept_,
                                [&](const auto& it) { return it.first != for_id && it.second.overlaps(subnet); }) &&
           std::ranges::none_of(hosts_, [&subnet](Address it) { return subnet.contains(it); });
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

StringMap allot_subnets(const NodeRecords& nodes, const SubnetPool& pool,
                        const std::map<std::string, RetiredSubnet>& retired) {
  std::vector<const NodeRecord*> unassigned;
  for (const auto& [id, node] : nodes) {
    if (network_of(node) != nullptr && network_of(node)->subnet != node.subnet) unassigned.push_back(&node);
  }
  if (unassigned.empty()) return {};
  const auto claim = [](const NodeRecord* it) { return std::pair(network_of(*it)->given, network_of(*it)->in_use); };
  std::ranges::stable_sort(unassigned,
                           [&claim](const NodeRecord* a, const NodeRecord* b) { return claim(a) > claim(b); });
  Allotment allotment(nodes);
  for (const NodeRecord* node : unassigned) {
    const NetworkInfo& network = *network_of(*node);
    const Subnet own = *subnet_in(network.subnet);
    if ((network.given || network.in_use) && allotment.is_free(own, node->id)) {
      allotment.keep(node->id, own);
    } else if (network.given) {
      allotment.keep(node->id, std::nullopt);
    } else if (!allotment.has(node->id)) {
      allotment.keep(node->id, allotment.next_of(pool, retired));
    }
  }
  return allotment.changes;
}

std::string subnet_rival(const NodeRecords& nodes, const NodeRecord& node) {
  const NetworkInfo* network = network_of(node);
  if (network == nullptr) return {};
  const Subnet own = *subnet_in(network->subnet);
  for (const auto& [id, other] : nodes) {
    const auto kept = subnet_in(other.subnet);
    if (id != node.id && kept && kept->overlaps(own)) return cat(other.subnet, " of node ", id);
    if (own.contains(Address::parse(other.host).value_or({}))) return cat("the address ", other.host, " of node ", id);
  }
  return {};
}

}  // namespace berth::policy
