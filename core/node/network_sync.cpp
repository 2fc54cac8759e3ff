// SPDX-License-Identifier: Apache-2.0
#include "core/node/network_sync.hpp"

#include "core/base/log.hpp"
#include "core/model/catalog_records.hpp"
#include "core/network/engine_bridges.hpp"
#include "core/network/gateways.hpp"
#include "core/network/name_files.hpp"
#include "core/network/port_holding.hpp"
#include "support/files.hpp"

namespace berth::node {

using namespace std::chrono_literals;

namespace {

/// For what the kernel does not tell of: the switches for forwarding, iptables-legacy, and resolv.conf. Also uplinks.
constexpr auto check_period = 1s;

Strings upstreams_of(const ComputeConfig& config) {
  return config.dns_upstream ? Strings{config.dns_upstream->text()} : network::node_name_servers();
}

/// Containers come and go on the built-in network one at a time, and to add and remove their rules would take longer
/// than their lives. A group that no link is in lets nothing through.
void keep_bridge_group(std::map<uint32_t, LinkGroup>& next, const std::map<uint32_t, LinkGroup>& before) {
  const auto is_it = [bridge = Strings{cat('/', bridge_network)}](const auto& it) {
    return it.second.networks == bridge;
  };
  const auto old = std::ranges::find_if(before, is_it);
  if (old != before.end() && std::ranges::none_of(next, is_it)) next.insert(*old);
}

}  // namespace

NetworkSync::NetworkSync(EventLoop& loop, network::Network& network, store::Store& store, const std::string& helper_dir,
                         const std::string& data_dir, std::function<void()> refusals_changed)
    : loop_(loop),
      network_(network),
      resolver_(loop, helper_dir + "/berth-resolver", data_dir + "/resolver", [this] { (void)apply(); }),
      relay_(loop, helper_dir + "/berth-relay", data_dir + "/relay"),
      host_(loop, [this] { (void)apply_rules(); }),
      mesh_(loop, network, store, [this] { start_resolver(); }),
      refusals_(loop, firewall_, std::move(refusals_changed)) {}

Result<> NetworkSync::set_up(const NodeConfig& config, const std::string& node_id,
                             const std::vector<InstanceRecord>& instances) {
  config_ = *config.compute;
  BERTH_TRY(mesh_.recover(config, node_id));
  if (const auto ready = network_.set_up(); !ready) {
    log::warning("the network is unavailable: ", ready.error().message);
    return {};
  }
  network::Restrictions restrictions;
  for (const InstanceRecord& instance : instances) {
    const auto address = Address::parse(instance.address);
    if (address && instance.egress)
      restrictions[instance.id] = {*address, AllowList::parse(*instance.egress).value_or({})};
  }
  if (const auto restored = network_.restore(restrictions); !restored) log::error(restored.error().message);
  network_.on_restricted([this] { (void)apply(); });
  start_resolver();
  host_.start();
  upstreams_ = upstreams_of(config_);
  uplinks_ = network::uplinks_named_like_engine_bridges();
  watch_machine();
  is_set_up_ = true;
  refusals_.start();
  if (const auto meshed = mesh_.apply(); !meshed) log::error(meshed.error().message);
  return {};
}

void NetworkSync::start_resolver() {
  if (config_.dns)
    names_available_ = resolver_.start(network_.subnet().gateway()).within("the resolver is unavailable");
  if (!config_.dns) resolver_.end();
  if (!names_available_) log::error(names_available_.error().message);
}

void NetworkSync::watch_machine() {
  next_check_ = loop_.after(check_period, [this] { check_machine(); });
  loop_.while_readable(Fd::duplicate(network_.firewall_news()).value_or({}), [this] {
    // A reload is many transactions.
    if (network_.read_firewall_news() && !std::exchange(check_is_near_, true))
      next_check_ = loop_.after(50ms, [this] { check_machine(); });
    return true;
  });
}

void NetworkSync::check_machine() {
  check_is_near_ = false;
  next_check_ = loop_.after(check_period, [this] { check_machine(); });
  const network::Network::Disturbance found = network_.take_stock();
  if (found.host_firewall || network::has_legacy_firewall()) host_.look_again();
  const StringMap failures = relay_.failures();
  hold_ports();
  if (failures != relay_.failures()) (void)publish(invalidate());
  if (const Strings upstreams = upstreams_of(config_); std::exchange(upstreams_, upstreams) != upstreams)
    publish_names();
  uplinks_ = network::uplinks_named_like_engine_bridges();
  if (apply_rules() && found.own_rules)
    log::warning("berth's firewall rules were changed or removed, and have been put back");
}

void NetworkSync::follow(const policy::ServiceMap& services, runtime::AddressBook& addresses) {
  services_ = &services;
  addresses_ = &addresses;
  addresses.learn(mesh_.view());
}

void NetworkSync::warn_of_unguarded_ports() const {
  for (const auto& [key, service] : *services_) {
    const ServiceRecord& record = service.record;
    if (record.policy.guarded_ports ||
        advice_on(network::ports_in_effect(service, record.published), host_.firewall().policies).empty())
      continue;
    log::warning(
        "service ", key, " has ports that no rule of the firewall allows. Release 0.1.0 published them, so they ",
        "stay as open as they were until the project is applied again; `berth apply --dry-run` says how to allow them");
  }
}

void NetworkSync::hold_ports() {
  if (!is_set_up_) return;
  const auto held = relay_.hold(network::holdings_of(*services_));
  std::string complaint = held ? "" : held.error().message;
  for (const auto& [key, failure] : relay_.failures())
    complaint += cat(complaint.empty() ? "" : "; ", "service ", key, ": ", failure);
  if (!complaint.empty() && complaint != relay_complaint_)
    log::warning("some published ports are not held: ", complaint);
  relay_complaint_ = std::move(complaint);
}

Result<> NetworkSync::hold_ports_of(const policy::Service& service) {
  if (service.record.published.empty()) return {};
  hold_ports();
  const auto failure = relay_.failures().find(service.record.key());
  return failure != relay_.failures().end() ? fail(Status::conflict, failure->second) : Result<>();
}

policy::PortBook NetworkSync::port_book() const {
  ServicePorts own;
  for (const auto& [key, all] : relay_.held()) {
    for (const relay::HeldPorts& held : all)
      own.push_back({.published = held.first,
                     .host_ip = held.address,
                     .protocol = held.protocol,
                     .count = static_cast<uint16_t>(held.count)});
  }
  for (const auto& [key, service] : *services_) {
    for (const policy::Replica& replica : service.replicas) {
      if (replica.live() && service.version(replica.revision).spec.network_host)
        std::ranges::copy(service.ports_of(replica), std::back_inserter(own));
    }
  }
  return {.check_free = [own](const ServicePort& port) { return network::check_port_is_free(port, own); }};
}

Result<> NetworkSync::check_room_for(const Addressing& addressing) const {
  if (addressing.ipv6 && !exists("/proc/sys/net/ipv6"))
    return invalid("enable_ipv6 needs IPv6, which the node's kernel has off");
  for (const Pool& pool : pools_of(addressing)) {
    const auto overlaps = [&pool](const std::string& what) {
      return fail(Status::conflict, "the subnet ", pool.subnet.text(), " overlaps ", what);
    };
    if (pool.subnet.overlaps(network_.subnet()))
      return overlaps("the node's compute.subnet, " + network_.subnet().text());
    if (pool.subnet.overlaps(network_.subnet6()))
      return overlaps("the node's compute.subnet6, " + network_.subnet6().text());
    for (const dns::MeshPeer& peer : mesh_.view().peers)
      if (pool.subnet.overlaps(*Subnet::parse(peer.subnet))) return overlaps("another node's, " + peer.subnet);
    if (const auto clash = BERTH_TRY(network::find_clash(pool.subnet, false))) return overlaps(*clash);
  }
  return {};
}

std::optional<NetworkInfo> NetworkSync::info() const {
  auto info = mesh_.info();
  if (info) info->firewall = host_.firewall().policies;
  return info;
}

Result<> NetworkSync::take_view(dns::MeshView view) {
  const auto taken = mesh_.take_view(std::move(view));
  addresses_->learn(mesh_.view());
  const auto published = publish(invalidate(), true);
  return taken ? published : taken;
}

Result<> NetworkSync::publish(uint64_t through, bool at_once) {
  if (published_ >= std::min(through, changes_)) return {};
  if (published_ == 0) warn_of_unguarded_ports();
  hold_ports();
  network::FirewallState next = network::firewall_for(*services_, mesh_.view(), addresses_->owned());
  keep_bridge_group(next.groups, firewall_.groups);
  // Another program has the port, and the service is not running.
  std::erase_if(next.forwards, [this](const network::Forward& it) {
    return it.addresses.empty() && relay_.failures().contains(it.name.substr(0, it.name.find(' ')));
  });
  // A change of rules takes as long as several starts, so replicas that come up in a crowd join in batches.
  const bool waits = !at_once && network::only_some_join(*services_, firewall_.redirects, next.redirects);
  if (waits) next.redirects = firewall_.redirects;
  if (waits && !joining_) joining_ = loop_.after(1s, [this] { (void)publish(invalidate(), true); });
  if (!waits) joining_.reset();
  firewall_ = std::move(next);
  names_ = network::names_for(*services_, mesh_.view());
  auto published = apply();
  if (published) published_ = changes_;
  return published;
}

void NetworkSync::publish_names() {
  if (!has_resolver()) return;
  names_.subnet = network_.subnet().text();
  names_.upstreams = upstreams_ = upstreams_of(config_);
  names_.peer_subnets.clear();
  for (const dns::MeshPeer& peer : mesh_.view().peers) names_.peer_subnets.push_back(peer.subnet);
  for (const auto& [subnet, served] : firewall_.subnets) names_.peer_subnets.push_back(subnet.text());
  names_.allowed_names = network::allowed_names_for(*services_, network_.restrictions());
  resolver_.publish(names_);
}

Result<> NetworkSync::apply() {
  publish_names();
  return apply_rules();
}

Result<> NetworkSync::apply_rules() {
  firewall_.resolver_port = resolver_.port();
  firewall_.log_refusals = refusals_.is_listening();
  firewall_.host_filters_input = host_.firewall().filters_input;
  firewall_.uplinks = uplinks_;
  auto applied = network_.apply(firewall_);
  if (!applied && std::exchange(complaint_, applied.error().message) != applied.error().message) log::error(complaint_);
  if (applied && !std::exchange(complaint_, {}).empty()) log::info("the firewall rules are now in place");
  return applied;
}

void NetworkSync::close() {
  host_.stop();
  if (!network_.take_down_if_unused()) return;
  (void)relay_.hold({});
  resolver_.end();
  mesh_.remove_link();
}

}  // namespace berth::node
