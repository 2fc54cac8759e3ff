// SPDX-License-Identifier: Apache-2.0
#include "core/node/network_sync.hpp"

#include "core/base/log.hpp"
#include "core/network/name_files.hpp"

namespace berth::node {

using namespace std::chrono_literals;

NetworkSync::NetworkSync(EventLoop& loop, network::Network& network, store::Store& store,
                         const std::string& resolver_program, const std::string& folder,
                         std::function<void()> refusals_changed)
    : loop_(loop),
      network_(network),
      resolver_(loop, resolver_program, folder, [this] { (void)apply(); }),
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
  guard_firewall();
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

void NetworkSync::guard_firewall() {
  const SharedFd changes = network::Firewall::watch().value_or({});
  if (!changes) return log::warning("cannot watch nftables, so a firewall reload will need a restart of berthd");
  loop_.while_readable(changes, [this, changes] {
    for (char byte = 0; ::recv(changes.get(), &byte, 1, 0) >= 0 || errno == ENOBUFS;) continue;
    if (repair_) return true;
    repair_ = loop_.after(50ms, [this] {
      repair_.reset();
      const auto repaired = network_.repair_firewall();
      if (!repaired) retry_after(repaired.error());
      if (repaired && *repaired) log::warning("berth's firewall rules were changed or removed, and have been put back");
    });
    return true;
  });
}

void NetworkSync::follow(const policy::ServiceMap& services, runtime::AddressBook& addresses) {
  services_ = &services;
  addresses_ = &addresses;
  addresses.learn(mesh_.view());
}

Result<> NetworkSync::take_view(dns::MeshView view) {
  const auto taken = mesh_.take_view(std::move(view));
  addresses_->learn(mesh_.view());
  const auto published = publish(invalidate(), true);
  return taken ? published : taken;
}

Result<> NetworkSync::publish(uint64_t through, bool at_once) {
  if (published_ >= std::min(through, changes_)) return {};
  network::FirewallState next = network::firewall_for(*services_, mesh_.view(), addresses_->owned());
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

Result<> NetworkSync::apply() {
  names_.subnet = network_.subnet().text();
  names_.upstreams = config_.dns_upstream ? Strings{config_.dns_upstream->text()} : network::node_name_servers();
  names_.allowed_names.clear();
  for (const auto& [id, limit] : network_.restrictions())
    names_.allowed_names[limit.address.text()] = limit.allowed.names;
  if (has_resolver()) resolver_.publish(names_);
  firewall_.resolver_port = resolver_.port();
  firewall_.log_refusals = refusals_.is_listening();
  auto applied = network_.apply(firewall_);
  if (!applied) retry_after(applied.error());
  if (applied && !std::exchange(complaint_, {}).empty()) log::info("the firewall rules are now in place");
  return applied;
}

void NetworkSync::retry_after(const Error& failure) {
  if (std::exchange(complaint_, failure.message) != failure.message) log::error(failure.message);
  retry_ = loop_.after(1s, [this] { (void)apply(); });
}

void NetworkSync::close() {
  if (!network_.take_down_if_unused()) return;
  resolver_.end();
  mesh_.remove_link();
}

bool is_port_free(const Port& port) {
  const Endpoint endpoint{Address::parse(port.host_ip).value_or({}), port.published};
  return static_cast<bool>(endpoint.bind(port.protocol == Protocol::tcp ? SOCK_STREAM : SOCK_DGRAM));
}

}  // namespace berth::node
