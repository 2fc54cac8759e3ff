// SPDX-License-Identifier: Apache-2.0
#include "core/network/network.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "core/base/log.hpp"
#include "core/network/connections.hpp"
#include "core/network/forwarding.hpp"
#include "core/network/gateways.hpp"
#include "core/network/host_firewall.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

/// An abstract socket's name belongs to the network namespace, and is freed when its process ends.
Result<Fd> claim_namespace() {
  constexpr std::string_view name = "berth-network";
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path + 1, name.size());
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(sa_family_t) + 1 + name.size()) == 0)
    return socket;
  if (errno != EADDRINUSE) return cannot("claim the network");
  return fail(Status::conflict, "another berthd has this network namespace; give each node its own");
}

}  // namespace

Result<> Network::prepare_node() {
  if (::geteuid() != 0) return fail(Status::unavailable, "berthd must run as root to set up the network");
  claim_ = BERTH_TRY(claim_namespace());
  BERTH_TRY(nftables_.listen());
  Netlink node = BERTH_TRY(Netlink::open());
  BERTH_TRY(raise_gateway(node, subnet_));
  node_ = std::move(node);
  return {};
}

Result<> Network::set_up() {
  const std::lock_guard lock(mutex_);
  auto prepared = prepare_node();
  if (!prepared) node_ = fail(Status::unavailable, "the node's network is unavailable: ", prepared.error().message);
  return prepared;
}

Result<> Network::install(FirewallState& state) {
  const bool ipv6 = !state.subnets.empty() && state.subnets.rbegin()->first.base.ipv6;
  if (std::exchange(screens_, state.host_filters_input) != state.host_filters_input) forwarding_checked_ = false;
  const bool checked = forwarding_checked_ && served_ == state.subnets;
  if (!checked) {
    guard_ = forwarding_guard(false, true);
    guard6_ = forwarding_guard(true, ipv6);
  }
  std::tie(state.guard, state.guard6) = std::tie(guard_, guard6_);
  if (egress_damaged_) BERTH_TRY(egress_.apply(nftables_, restrictions_));
  egress_damaged_ = false;
  BERTH_TRY(firewall_.apply(nftables_, subnet_, state));
  if (checked) return {};
  BERTH_TRY(turn_forwarding_on(false));
  if (state.host_filters_input) BERTH_TRY(allow_readmission());
  // A subnet that cannot be served fails only the work that is in it, when that is wired.
  auto served = served_ != state.subnets ? set_other_gateways(*node_, state.subnets) : Result<>();
  if (served && ipv6) served = turn_forwarding_on(true);
  if (!served && served_ != state.subnets) log::error(served.error().message);
  served_ = state.subnets;
  forwarding_checked_ = true;
  return {};
}

void Network::note_tampering() {
  const bool firewall = nftables_.take_tampering("berth");
  const bool egress = nftables_.take_tampering("berth_egress");
  if (firewall) firewall_.forget();
  if (egress) egress_.forget();
  egress_damaged_ = egress_damaged_ || egress;
  if (!firewall && !egress) return;
  has_rules_ = false;
  was_tampered_with_ = true;
}

Result<> Network::apply(FirewallState state) {
  const std::lock_guard lock(mutex_);
  if (!node_) return {};
  note_tampering();
  auto applied = install(state);
  has_rules_ = has_rules_ || applied;
  if (has_rules_ && !applied) return applied;
  guarded_ = std::move(applied).within("the node's network is unavailable");
  return guarded_;
}

bool Network::read_firewall_news() {
  const std::lock_guard lock(mutex_);
  return nftables_.read_news();
}

Network::Disturbance Network::take_stock() {
  const std::lock_guard lock(mutex_);
  note_tampering();
  forwarding_checked_ = false;
  return {std::exchange(was_tampered_with_, false), nftables_.take_foreign_change()};
}

bool Network::take_down_if_unused() {
  const std::lock_guard lock(mutex_);
  if (!node_ || !pool_.empty()) return false;
  turn_forwarding_off();
  withdraw_from_host_firewall();
  (void)run_nftables(removal_script());
  lower_gateways(*node_, subnet_);
  node_ = fail(Status::unavailable, "the node is stopping");
  return true;
}

bool Network::is_up() {
  const std::lock_guard lock(mutex_);
  return node_ && guarded_;
}

bool Network::in_use() {
  const std::lock_guard lock(mutex_);
  return !pool_.empty();
}

Result<> Network::move_to(Subnet subnet) {
  const std::lock_guard lock(mutex_);
  if (!pool_.empty()) return fail(Status::conflict, "instances have addresses in ", subnet_.text());
  if (node_) lower_gateways(*node_, subnet_);
  subnet_ = subnet;
  served_.reset();
  firewall_.forget();
  return node_ ? raise_gateway(*node_, subnet_) : Result<>();
}

void Network::avoid(std::set<Address> addresses) {
  const std::lock_guard lock(mutex_);
  avoided_ = std::move(addresses);
}

void Network::reserve(const std::string& id, Address address) {
  const std::lock_guard lock(mutex_);
  pool_.reserve(id, address);
}

Result<Address> Network::next_free(const Pool& pool, const AddressPool::Filter& unwanted) {
  const auto found =
      pool_.next_free(pool, [&](Address it) { return unwanted(it) || avoided_.contains(it) || is_wired(it); });
  if (found) return *found;
  const char* key = pool.subnet == subnet_    ? "compute.subnet"
                    : pool.subnet == subnet6_ ? "compute.subnet6"
                                              : "the network's subnet or ip_range";
  return fail(Status::unavailable, "every address in ", pool.range.text(), " is in use; widen ", key);
}

Attachment Network::attachment_of(const LinkAddresses& addresses) const {
  Attachment attachment{addresses.front().address, subnet_.gateway().text()};
  for (const LinkAddress& own : std::span(addresses).subspan(1))
    attachment.more_addresses.push_back({own.address, own.subnet.empty() ? subnet_.text() : own.subnet});
  return attachment;
}

Result<Attachment> Network::lease(const std::string& id, Link link) {
  const std::lock_guard lock(mutex_);
  if (!node_) return node_.error();
  BERTH_TRY(guarded_);
  if (link.addresses.empty()) {
    const auto known = pool_.find(id);
    const Address address = known ? *known : BERTH_TRY(next_free({subnet_}, [](Address /*any*/) { return false; }));
    if (!known) sweep_connections(address);
    link.addresses = {{.address = address.text(), .of_node = true}};
  }
  pool_.reserve(id, BERTH_TRY(Address::parse(link.addresses.front().address)));
  link.node_subnet = subnet_;
  return attachment_of((links_[id] = std::move(link)).addresses);
}

Result<Address> Network::pick(const Pool& pool, const std::vector<Address>& preferred,
                              const AddressPool::Filter& unwanted) {
  const std::lock_guard lock(mutex_);
  if (!node_) return node_.error();
  BERTH_TRY(guarded_);
  const auto found = std::ranges::find_if(preferred, [this](Address it) { return pool_.is_free(it); });
  return found != preferred.end() ? *found : next_free(pool, unwanted);
}

bool Network::has_free(const Pool& pool, const std::set<Address>& unwanted) {
  const std::lock_guard lock(mutex_);
  return pool_.has_free(pool, unwanted);
}

void Network::keep(Address address, const std::string& container) {
  const std::lock_guard lock(mutex_);
  pool_.keep(address, container);
}

void Network::let_go(Address address, const std::string& container) {
  const std::lock_guard lock(mutex_);
  pool_.let_go(address, container);
  if (unswept_) unswept_->insert(address);
}

bool Network::keeps_any_in(const Subnet& subnet) {
  const std::lock_guard lock(mutex_);
  return pool_.keeps_any_in(subnet);
}

void Network::forget_connections_of(Address address) {
  const std::lock_guard lock(mutex_);
  sweep_connections(address);
}

// Reading the kernel's table takes longer than a start, so one reading serves for all the addresses that are free.
void Network::sweep_connections(Address address) {
  if (unswept_ && !unswept_->contains(address)) return;
  const auto is_stale = [&](Address it) {
    const bool had_holder = unswept_ ? unswept_->contains(it) : Pool{subnet_}.allows(it) && !is_wired(it);
    return it == address || (had_holder && pool_.is_free(it));
  };
  const auto swept =
      forget_flows([&](const Flow& flow) { return is_stale(flow.source) || is_stale(flow.translated.address); });
  if (!swept) log::warning(swept.error().message);
  unswept_.emplace();
}

void Network::unwire(Address address) {
  const std::lock_guard lock(mutex_);
  if (const int link = node_ ? node_->index_of(link_name(address)) : 0; link != 0) (void)node_->remove_link(link);
}

Result<> Network::restrict(const std::string& id, AllowList allowed) {
  const Address address = BERTH_TRY(Address::parse(BERTH_TRY(link_of(id)).addresses.front().address));
  std::unique_lock lock(mutex_);
  restrictions_[id] = {address, std::move(allowed)};
  BERTH_TRY(egress_.apply(nftables_, restrictions_));
  lock.unlock();
  if (restricted_) restricted_();
  return {};
}

Result<> Network::restore(Restrictions restrictions) {
  const std::lock_guard lock(mutex_);
  restrictions_ = std::move(restrictions);
  // An instance that the store does not know must not be let out by that.
  for (const auto& [id, left] : node_ ? EgressFilter::found_in_force() : Restrictions()) {
    if (is_wired(left.address)) restrictions_.try_emplace(id, left);
  }
  return node_ ? egress_.apply(nftables_, restrictions_) : Result<>();
}

Restrictions Network::restrictions() {
  const std::lock_guard lock(mutex_);
  return restrictions_;
}

void Network::release(const std::string& id) {
  std::unique_lock lock(mutex_);
  if (const auto address = pool_.find(id); address && unswept_) unswept_->insert(*address);
  pool_.release(id);
  links_.erase(id);
  if (restrictions_.erase(id) == 0) return;
  if (const auto lifted = egress_.apply(nftables_, restrictions_); !lifted) log::warning(lifted.error().message);
  lock.unlock();
  if (restricted_) restricted_();
}

Result<Link> Network::link_of(const std::string& id) {
  std::unique_lock lock(mutex_);
  if (!node_) return node_.error();
  if (!links_.contains(id))
    return fail(Status::not_found, "instance ", printable(id), " has no address on berth's network");
  Link link = links_.at(id);
  lock.unlock();
  if (link.mtu == 0) link.mtu = mtu_ != 0 ? mtu_ : uplink_mtu();
  if (link.addresses.back().is_ipv6()) link.mtu = std::max(link.mtu, least_ipv6_mtu);
  return link;
}

Result<> Network::wire(const std::string& id, int network_namespace) {
  return wire_namespace(BERTH_TRY(link_of(id)), network_namespace);
}

Result<> Network::rewire(const std::string& id, const LinkAddresses& before, Link link,
                         const std::function<Result<Fd>()>& network_namespace) {
  const Address first = BERTH_TRY(Address::parse(before.front().address));
  if (std::ranges::equal(before, link.addresses, {}, &LinkAddress::address, &LinkAddress::address))
    return move_to_group(first, link.group);
  const Fd inside = BERTH_TRY(network_namespace());
  unwire(first);
  release(id);
  BERTH_TRY(lease(id, std::move(link)));
  return wire(id, inside.get());
}

Result<TapReply> Network::tap(const TapRequest& request) {
  const Link link = BERTH_TRY(link_of(request.id));
  if (link.addresses.size() > 1 && !request.more_addresses)
    return fail(Status::unsupported, "this backend gives a guest only one address, so no IPv6 and no second subnet");
  return make_tap(link);
}

}  // namespace berth::network
