// SPDX-License-Identifier: Apache-2.0
#include "hosts/doctor/traffic.hpp"

#include "core/network/gateways.hpp"
#include "core/network/host_firewall.hpp"
#include "core/network/links.hpp"
#include "support/namespaces.hpp"
#include "support/text.hpp"

namespace berth::doctor {
namespace {

using namespace std::literals;
using Hook = network::FilterChain::Hook;

constexpr const char* forward_check = "forward policy";
constexpr const char* names_check = "names";
/// berthd may still be making way in a firewall that has just been turned on.
constexpr auto time_to_arrive = 3500ms;

Result<Fd> make_probe(Address address, const Subnet& subnet) {
  Fd probe = BERTH_TRY(make_network_namespace({}));
  const network::Link link{
      {{.address = address.text(), .of_node = true}}, network::doctor_group, {}, least_ipv6_mtu, subnet};
  BERTH_TRY(network::wire_namespace(link, probe.get()));
  return probe;
}

Result<Fd> connect_from(const Fd& probe, const Endpoint& endpoint, int type) {
  const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter(probe.get()));
  Fd socket = BERTH_TRY(endpoint.connect(type));
  BERTH_TRY(Deadline::in(time_to_arrive).wait(socket.get(), POLLOUT));
  errno = socket_option(socket.get(), SOL_SOCKET, SO_ERROR);
  if (errno != 0) return cannot("connect");
  return socket;
}

Result<> try_connection(const Fd& client, const Fd& server, const Endpoint& endpoint) {
  const NetworkVisit visit = BERTH_TRY(NetworkVisit::enter(server.get()));
  const Fd listener = BERTH_TRY(endpoint.bind(SOCK_STREAM));
  if (::listen(listener.get(), 1) != 0) return cannot("listen");
  BERTH_TRY(connect_from(client, endpoint, SOCK_STREAM));
  return {};
}

/// The resolver answers for its own domain without asking any other server.
Result<> try_lookup(const Fd& client, Address gateway) {
  constexpr auto query = "\0\1\1\0\0\1\0\0\0\0\0\0\5berth\10internal\0\0\1\0\1"sv;
  const Fd socket = BERTH_TRY(connect_from(client, {gateway, 53}, SOCK_DGRAM));
  for (const Deadline deadline = Deadline::in(time_to_arrive); !deadline.passed();) {
    ::send(socket.get(), query.data(), query.size(), 0);
    if (!Deadline::in(500ms).wait(socket.get())) continue;
    char first = 0;
    return ::recv(socket.get(), &first, 1, 0) == 1 ? Result<>() : cannot("ask it");
  }
  return fail(Status::timed_out, "timed out");
}

std::string remedy_for(Hook hook) {
  Strings commands;
  for (const network::FilterChain& chain : network::read_host_firewall().value_or({})) {
    if (chain.hook != hook || (!chain.drops && chain.rules.empty())) continue;
    const auto mark = network::cleared_mark;
    if (chain.is_firewallds()) {
      commands.emplace_back("firewall-cmd --zone=trusted --change-interface=bth+");
    } else if (chain.tool == "nft") {
      commands.push_back(cat("nft insert rule ", chain.name, " meta mark and ", mark, " == ", mark, " accept"));
    } else {
      commands.push_back(cat(chain.tool, " -I ", chain.name, " -m mark --mark ", mark, '/', mark, " -j ACCEPT"));
    }
  }
  return commands.empty() ? "start berthd if it is not running, and read its log" : join(commands, " && ");
}

std::vector<Diagnosis> neither(Severity severity, const std::string& detail, const std::string& remedy) {
  return {{forward_check, severity, detail, remedy}, {names_check, severity, detail, remedy}};
}

}  // namespace

std::vector<Diagnosis> examine_traffic(const ComputeConfig& config) {
  if (::geteuid() != 0) return neither(Severity::skipped, "sending packets needs root", "run this with sudo");
  auto node = network::Netlink::open();
  const auto subnet = node ? network::find_node_subnet(*node) : std::nullopt;
  if (!subnet) return neither(Severity::skipped, "no node has set up its network", "run this again once berthd runs");
  // No container gets the first or the last address.
  const auto client = make_probe(subnet->base, *subnet);
  const auto server = make_probe(subnet->last(), *subnet);
  if (!client || !server)
    return neither(Severity::problem, (client ? server : client).error().message, "see the rows about the kernel");

  std::vector<Diagnosis> found{
      {forward_check, Severity::ok, "a connection from one container to another got through"},
      {names_check, Severity::ok, config.dns ? "the resolver answered a container" : "compute.dns is off"}};
  if (const auto passed = try_connection(*client, *server, {subnet->last(), 80}); !passed)
    found.front() = {forward_check, Severity::problem, "one container cannot reach another: " + passed.error().message,
                     remedy_for(Hook::forward)};
  if (const auto passed = config.dns ? try_lookup(*client, subnet->gateway()) : Result<>(); !passed)
    found.back() = {names_check, Severity::problem, "a container cannot reach the resolver: " + passed.error().message,
                    remedy_for(Hook::input)};
  return found;
}

}  // namespace berth::doctor
