// SPDX-License-Identifier: Apache-2.0
#include "core/network/network.hpp"

#include <arpa/inet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "core/base/log.hpp"
#include "internal/failpoint.hpp"
#include "support/files.hpp"
#include "support/namespaces.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr const char* inner_link = "eth0";

std::string link_name(Address address) {
  const uint32_t ordered = htonl(address.value);
  return cat(instance_link_prefix, hex({reinterpret_cast<const char*>(&ordered), sizeof ordered}));
}

/// Locally administered, and derived from the address, so that neither end ever needs ARP.
Mac mac_of(Address address) {
  const auto byte = [address](int shift) { return static_cast<uint8_t>(address.value >> shift); };
  return {0x02, 0xBE, byte(24), byte(16), byte(8), byte(0)};
}

std::string mac_text(const Mac& mac) {
  Strings bytes;
  for (const uint8_t byte : mac) bytes.push_back(hex(cat(static_cast<char>(byte))));
  return join(bytes, ":");
}

Result<> disable_ipv6(const std::string& link) {
  auto disabled = write_setting(cat("/proc/sys/net/ipv6/conf/", link, "/disable_ipv6"), "1");
  return !disabled && disabled.error().system_code == ENOENT ? Result<>() : disabled;
}

/// An address's last link outlives its instance: for a moment, or for as long as something holds its namespace or tap.
/// `make` is tried first, so that the usual case costs nothing. An index is never used again, so the removal can hit no
/// other link, and the kernel's own removal may win without harm.
Result<> make_or_replace_link(Netlink& node, const std::string& name, const std::function<Result<>()>& make) {
  auto made = make();
  if (made || (made.error().system_code != EEXIST && made.error().system_code != EBUSY)) return made;
  if (const int old = node.index_of(name); old != 0) {
    if (auto removed = node.remove_link(old); !removed && removed.error().system_code != ENODEV) return removed;
  }
  return make();
}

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

Result<> Network::raise_gateway(Netlink& node) const {
  // The link only holds an address, so an empty bridge does where the kernel has no dummy driver.
  if (node.index_of(gateway_link) == 0 && !node.add_link(gateway_link, "dummy"))
    BERTH_TRY(node.add_link(gateway_link, "bridge"));
  const int link = node.index_of(gateway_link);
  BERTH_TRY(disable_ipv6(gateway_link));
  BERTH_TRY(node.add_address(link, subnet_.gateway()));
  BERTH_TRY(node.set_up(link));
  return node.add_route({.destination = subnet_});
}

void Network::lower_gateway() {
  (void)node_->remove_route({.destination = subnet_});
  (void)node_->remove_link(node_->index_of(gateway_link));
}

Result<> Network::prepare_node() {
  if (::geteuid() != 0) return fail(Status::unavailable, "berthd must run as root to set up the network");
  claim_ = BERTH_TRY(claim_namespace());
  Netlink node = BERTH_TRY(Netlink::open());
  BERTH_TRY(raise_gateway(node));
  node_ = std::move(node);
  return {};
}

Result<> Network::set_up() {
  const std::lock_guard lock(mutex_);
  auto prepared = prepare_node();
  if (!prepared) node_ = fail(Status::unavailable, "the node's network is unavailable: ", prepared.error().message);
  return prepared;
}

Result<> Network::apply(const FirewallState& state) {
  const std::lock_guard lock(mutex_);
  if (!node_) return {};
  auto applied = firewall_.apply(state);
  if (forwarding_ && guarded_) return applied;
  if (applied && !forwarding_) applied = write_setting("/proc/sys/net/ipv4/ip_forward", "1");
  forwarding_ = forwarding_ || applied;
  guarded_ = std::move(applied).within("the node's network is unavailable");
  return guarded_;
}

Result<bool> Network::repair_firewall() {
  const std::lock_guard lock(mutex_);
  if (!node_) return false;
  BERTH_TRY(egress_.repair(restrictions_));
  auto repaired = firewall_.repair();
  if (!repaired) guarded_ = repaired.error().within("the node's network is unavailable");
  return repaired;
}

bool Network::take_down_if_unused() {
  const std::lock_guard lock(mutex_);
  if (!node_ || !pool_.empty()) return false;
  Firewall::remove();
  lower_gateway();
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
  if (node_) lower_gateway();
  subnet_ = subnet;
  pool_ = AddressPool(subnet);
  firewall_ = Firewall(subnet);
  return node_ ? raise_gateway(*node_) : Result<>();
}

void Network::avoid(std::set<Address> addresses) {
  const std::lock_guard lock(mutex_);
  avoided_ = std::move(addresses);
}

void Network::reserve(const std::string& id, Address address) {
  const std::lock_guard lock(mutex_);
  pool_.reserve(id, address);
}

// Asking netlink would wait behind the kernel's removal of dead namespaces; this lookup takes no lock.
bool Network::is_wired(Address address) { return exists(cat("/proc/sys/net/ipv4/conf/", link_name(address))); }

bool Network::is_barred(Address address) const { return avoided_.contains(address) || is_wired(address); }

Result<Attachment> Network::lease(const std::string& id, uint32_t group, std::optional<Address> kept) {
  const std::lock_guard lock(mutex_);
  if (!node_) return node_.error();
  BERTH_TRY(guarded_);
  if (!kept) kept = pool_.find(id);
  const Address address = kept ? *kept : BERTH_TRY(pool_.next_free([this](Address it) { return is_barred(it); }));
  pool_.reserve(id, address);
  if (group != 0) groups_[id] = group;
  return Attachment{address.text(), subnet_.gateway().text()};
}

Result<Address> Network::keep_one(const std::vector<Address>& preferred, const AddressPool::Filter& unwanted) {
  const std::lock_guard lock(mutex_);
  if (!node_) return node_.error();
  BERTH_TRY(guarded_);
  const auto found = std::ranges::find_if(preferred, [this](Address it) { return pool_.is_free(it); });
  const Address address = found != preferred.end()
                              ? *found
                              : BERTH_TRY(pool_.next_free([&](Address it) { return unwanted(it) || is_barred(it); }));
  pool_.keep(address);
  return address;
}

void Network::keep(Address address) {
  const std::lock_guard lock(mutex_);
  pool_.keep(address);
}

void Network::let_go(Address address) {
  const std::lock_guard lock(mutex_);
  pool_.let_go(address);
}

void Network::unwire(Address address) {
  const std::lock_guard lock(mutex_);
  if (const int link = node_ ? node_->index_of(link_name(address)) : 0; link != 0) (void)node_->remove_link(link);
}

Result<> Network::restrict(const std::string& id, AllowList allowed) {
  const Address address = BERTH_TRY(address_of(id));
  std::unique_lock lock(mutex_);
  restrictions_[id] = {address, std::move(allowed)};
  BERTH_TRY(egress_.apply(restrictions_));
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
  return node_ ? egress_.apply(restrictions_) : Result<>();
}

Restrictions Network::restrictions() {
  const std::lock_guard lock(mutex_);
  return restrictions_;
}

void Network::release(const std::string& id) {
  std::unique_lock lock(mutex_);
  pool_.release(id);
  groups_.erase(id);
  if (restrictions_.erase(id) == 0) return;
  if (const auto lifted = egress_.apply(restrictions_); !lifted) log::warning(lifted.error().message);
  lock.unlock();
  if (restricted_) restricted_();
}

Result<Address> Network::address_of(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (!node_) return node_.error();
  if (const auto address = pool_.find(id)) return *address;
  return fail(Status::not_found, "instance ", printable(id), " has no address on berth's network");
}

uint32_t Network::group_of(const std::string& id) {
  const std::lock_guard lock(mutex_);
  return groups_.contains(id) ? groups_.at(id) : 0;
}

Result<> Network::route_to(Netlink& node, const std::string& id, const Mac* own_mac) {
  const Address address = BERTH_TRY(address_of(id));
  const uint32_t group = group_of(id);
  // For published ports on 127.0.0.1, and the resolver at 127.0.0.11. The firewall drops all else to such an address.
  if (group != 0) BERTH_TRY(write_setting(cat("/proc/sys/net/ipv4/conf/", link_name(address), "/route_localnet"), "1"));
  const int link = node.index_of(link_name(address));
  BERTH_TRY(disable_ipv6(link_name(address)));
  BERTH_TRY(node.set_up(link, own_mac, group));
  BERTH_TRY(node.add_neighbour(link, address, mac_of(address)));
  return node.add_route({.destination = {address}, .link = link, .source = subnet_.gateway()});
}

Result<> Network::route_from(Netlink& inside, Address address, bool is_service) const {
  const int link = inside.index_of(inner_link);
  const Address gateway = subnet_.gateway();
  // Not disable_ipv6(): each namespace seen through the node's /proc/sys/net would slow every later lookup there.
  BERTH_TRY(inside.withhold_ipv6_address(link));
  BERTH_TRY(inside.set_up(link));
  BERTH_TRY(inside.add_address(link, failpoint("misaddressed") ? Address{address.value | 1} : address));
  BERTH_TRY(inside.add_neighbour(link, gateway, mac_of(gateway)));
  BERTH_TRY(inside.add_route({.destination = {gateway}, .link = link}));
  BERTH_TRY(inside.add_route({.destination = {{}, 0}, .link = link, .via = gateway}));
  if (!is_service) return {};
  BERTH_TRY(inside.allow_loopback_addresses(link));
  return inside.add_route(
      {.destination = {docker_resolver}, .link = link, .via = gateway, .source = address, .in_local_table = true});
}

Result<> Network::wire(const std::string& id, int network_namespace) {
  const Address address = BERTH_TRY(address_of(id));
  Netlink node = BERTH_TRY(Netlink::open());
  {
    const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter(network_namespace));
    Netlink inside = BERTH_TRY(Netlink::open());
    if (inside.index_of(gateway_link) != 0) return invalid("the descriptor is the node's own network namespace");
    BERTH_TRY(inside.set_up(inside.index_of("lo")));
    const std::string name = link_name(address);
    BERTH_TRY(make_or_replace_link(node, name, [&] {
      return node.add_veth(name, inner_link, mac_of(address), network_namespace, mac_of(subnet_.gateway()));
    }));
    BERTH_TRY(route_from(inside, address, group_of(id) != 0));
  }
  return route_to(node, id, nullptr);
}

Result<TapReply> Network::tap(const std::string& id) {
  const Address address = BERTH_TRY(address_of(id));
  Fd tap = BERTH_TRY(open_file("/dev/net/tun", O_RDWR));
  const std::string name = link_name(address);
  Netlink node = BERTH_TRY(Netlink::open());
  BERTH_TRY(make_or_replace_link(node, name, [&]() -> Result<> {
    ifreq request{};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = static_cast<short>(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR | IFF_TUN_EXCL);
    if (::ioctl(tap.get(), TUNSETIFF, &request) != 0) return cannot("make the tap ", name);
    return {};
  }));
  const Mac gateway_mac = mac_of(subnet_.gateway());
  BERTH_TRY(route_to(node, id, &gateway_mac));
  return TapReply{std::move(tap), mac_text(mac_of(address)), mac_text(gateway_mac)};
}

}  // namespace berth::network
