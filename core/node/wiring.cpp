#include "core/node/wiring.hpp"

#include "core/log/log.hpp"
#include "core/network/name_files.hpp"

namespace berth {

using namespace std::chrono_literals;

Wiring::Wiring(EventLoop& loop, Network& network, Store& store, const std::string& resolver_program,
               const std::string& folder)
    : loop_(loop),
      network_(network),
      store_(store),
      resolver_(loop, resolver_program, folder, [this] { (void)publish(firewall_, names_); }) {}

Result<> Wiring::set_up(const NodeConfig& config, const std::string& node_id,
                        const std::vector<InstanceRecord>& instances) {
  config_ = *config.compute;
  BERTH_TRY(recall_mesh(config, node_id));
  if (const auto ready = network_.set_up(); !ready) {
    log::warning("the network is unavailable: ", ready.error().message);
    mesh_.reset();
    return {};
  }
  Restrictions restrictions;
  for (const InstanceRecord& instance : instances) {
    const auto address = Address::parse(instance.address);
    if (address && instance.egress)
      restrictions[instance.id] = {*address, AllowList::parse(*instance.egress).value_or({})};
  }
  if (const auto restored = network_.restore(restrictions); !restored) log::error(restored.error().message);
  network_.on_restricted([this] { (void)publish(firewall_, names_); });
  start_resolver();
  guard_firewall();
  listen_for_refusals();
  if (const auto meshed = apply_mesh(); !meshed) log::error(meshed.error().message);
  return {};
}

void Wiring::start_resolver() {
  if (config_.dns)
    names_available_ = resolver_.start(network_.subnet().gateway()).within("the resolver is unavailable");
  if (!config_.dns) resolver_.end();
  if (!names_available_) log::error(names_available_.error().message);
}

void Wiring::guard_firewall() {
  const SharedFd changes = Firewall::watch().value_or({});
  if (!changes) return log::warning("cannot watch nftables, so a firewall reload will need a restart of berthd");
  loop_.while_readable(changes, [this, changes] {
    for (char byte = 0; ::recv(changes.get(), &byte, 1, 0) >= 0 || errno == ENOBUFS;) continue;
    if (repair_) return true;
    repair_ = loop_.after(50ms, [this] {
      repair_.reset();
      const auto repaired = network_.repair_firewall();
      if (!repaired) log::error(repaired.error().message);
      if (repaired && *repaired) log::warning("berth's firewall rules were changed or removed, and have been put back");
    });
    return true;
  });
}

void Wiring::listen_for_refusals() {
  auto opened = open_refusal_log();
  if (!opened) return log::warning("refused connections to the node will not be shown: ", opened.error().message);
  hears_refusals_ = true;
  const SharedFd socket = opened.take();
  loop_.while_readable(socket, [this, socket] {
    for (const RefusedConnection& refusal : read_refusals(socket.get())) note(refusal);
    return true;
  });
}

void Wiring::note(const RefusedConnection& refusal) {
  constexpr auto remembered_for = 10min;
  // A published port needs no access. It was refused because no replica serves it.
  const auto is_its_port = [&refusal](const Forward& forward) {
    return forward.addresses.empty() && forward.port.published == refusal.port &&
           (forward.port.protocol == Protocol::udp) == refusal.udp;
  };
  if (std::ranges::any_of(firewall_.forwards, is_its_port)) return;
  const std::string address = refusal.source.text();
  const bool is_news = refused_.insert_or_assign(address, refusal.port).second;
  refusal_expiries_[address] = loop_.after(remembered_for, [this, address] {
    refused_.erase(address);
    refusal_expiries_.erase(address);
    if (refusals_changed_) refusals_changed_();
  });
  if (is_news && refusals_changed_) refusals_changed_();
}

Result<> Wiring::publish(FirewallState firewall, NameTable names) {
  firewall_ = std::move(firewall);
  names_ = std::move(names);
  names_.subnet = network_.subnet().text();
  names_.upstreams = config_.dns_upstream ? Strings{config_.dns_upstream->text()} : node_name_servers();
  names_.allowed_names.clear();
  for (const auto& [id, limit] : network_.restrictions())
    names_.allowed_names[limit.address.text()] = limit.allowed.names;
  if (has_resolver()) resolver_.publish(names_);
  firewall_.resolver_port = resolver_.port();
  firewall_.log_refusals = hears_refusals_;
  return network_.apply(firewall_);
}

void Wiring::close() {
  if (!network_.take_down_if_unused()) return;
  resolver_.end();
  if (!mesh_) return;
  mesh_->remove();
  mesh_->remove_fences();
}

}  // namespace berth
