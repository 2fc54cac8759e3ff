// SPDX-License-Identifier: Apache-2.0
// The features that give a workload a network, or deny it one.
#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

constexpr Address loopback{0x7F000001};

/// In the calling thread's network namespace.
struct Listener {
  Fd socket;
  std::string step;  ///< That connects to it.
};

Result<Listener> listen_at(Address address) {
  Fd socket = BERTH_TRY((Endpoint{address, 0}.bind(SOCK_STREAM)));
  const auto bound = Endpoint::of_socket(socket.get());
  if (!bound || ::listen(socket.get(), 4) != 0) return cannot("listen");
  return Listener{std::move(socket), cat("connect ", address.text(), ' ', bound->port)};
}

Result<Listener> listen_on_loopback() {
  auto listener = listen_at(loopback);
  return listener ? std::move(listener) : skip("the checker's own loopback is down: ", listener.error().message);
}

bool answers_on_loopback(uint16_t port) {
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const SocketAddress far = Endpoint{loopback, port}.socket_address();
  return ::connect(socket.get(), far.get(), far.size) == 0;
}

Result<Listener> listen_at_gateway(TestHost& test_host) {
  const auto entered = test_host.enter_network();
  if (!entered) return skip("the checker has no network for the workload: ", entered.error().message);
  return listen_at(test_host.network().subnet().gateway());
}

Result<> berths_network(Rig& rig) {
  const Listener gateway = BERTH_TRY(listen_at_gateway(rig.test_host));
  Instance instance = BERTH_TRY(Instance::of(rig, {"addresses", gateway.step}));
  return BERTH_TRY(instance.run()).are({instance.request.network->address, ""});
}

Result<> network_none(Rig& rig) {
  const Listener machine = BERTH_TRY(listen_on_loopback());
  const Strings steps{"addresses", machine.step, "listen 7007", "connect 127.0.0.1 7007"};
  return expect_inside(rig, steps, {"", Answers::refusal, "", ""}, [](StartRequest& request) {
    request.network.reset();
    request.network_none = true;
  });
}

Result<> network_host(Rig& rig) {
  const Listener machine = BERTH_TRY(listen_on_loopback());
  Instance instance = BERTH_TRY(Instance::of(rig, {machine.step}));
  instance.request.network.reset();
  instance.request.network_none = false;
  instance.request.network_host = true;
  return BERTH_TRY(instance.run()).are({""});
}

Result<> ports(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"listen 8080", "wait"}));
  instance.request.network.reset();
  instance.request.ports = {{.target = 8080, .host_ip = loopback.text()}};
  BERTH_TRY(instance.start_until_running());
  const auto published = BERTH_TRY(instance.look()).value_or(ListedInstance{}).ports;
  BERTH_TRY(expect(published.size() == 1 && published[0].published != 0, "list does not say which port it chose"));
  if (answers_on_loopback(published[0].published)) return {};
  if (!processes_of(instance.request.id).empty())
    return flag("the workload runs on this machine, and its port ", published[0].published, " does not answer here");
  return skip("port ", published[0].published, " does not answer here, and may be on another machine");
}

Result<> own_networks(Rig& rig) {
  const auto on = [&rig](const char* name, const Strings& aliases = {}) {
    return [=, project = rig.backend.owner](StartRequest& request) {
      request.network.reset();
      request.networks = {{project, name, aliases}};
    };
  };
  Instance server = BERTH_TRY(Instance::running(rig, {"listen 8080", "wait"}, on("shared", {"server"})));
  const std::string address = BERTH_TRY(server.look()).value_or(ListedInstance{}).address;
  BERTH_TRY(expect(!address.empty(), "list does not give the instance's address"));
  const std::string connect = cat("connect ", address, " 8080");
  BERTH_TRY(expect_inside(rig, {connect, "resolve server"}, {"", address}, on("shared")));
  return expect_inside(rig, {connect}, {Answers::refusal}, on("apart"));
}

}  // namespace

Cases network_features() {
  return {
      feature("network", "The workload has that address and no other, and reaches the gateway.", berths_network),
      feature("network_none", "The workload has a loopback of its own, and nothing else.", network_none),
      feature("network_host", "The workload shares the node's network.", network_host),
      feature("ports", "The port is published, and list says where.", ports),
      feature("networks", "Members find and reach each other, and others do not.", own_networks),
  };
}

}  // namespace berth::checker
