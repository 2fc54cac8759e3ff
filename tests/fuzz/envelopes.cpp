// SPDX-License-Identifier: Apache-2.0
// What arrives on a daemon's sockets: sealed calls and replies with their bodies, frames, and HTTP.
#include <sys/socket.h>

#include "core/base/digest.hpp"
#include "core/dns/mesh_view.hpp"
#include "core/model/protocol/frames.hpp"
#include "core/rpc/protocol.hpp"
#include "core/trust/envelope.hpp"
#include "support/files.hpp"
#include "support/http.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

const trust::Identity& signer() {
  static const trust::Identity identity = trust::Identity::generate().take();
  return identity;
}

/// An input cannot know the key or the session, so it holds these words in their place.
std::string filled(std::string_view input, const StringMap& blanks) {
  std::string text(input);
  for (const auto& [blank, value] : blanks) {
    if (const size_t at = text.find(blank); at != std::string::npos) text.replace(at, blank.size(), value);
  }
  return text;
}

void read_body(const Json& body) {
  if (const auto place = read_stably<rpc::PlaceRequest>(body)) {
    (void)validate(place->assignment.name, {place->assignment.version.spec, place->assignment.policy});
    if (place->job) (void)validate(*place->job);
  }
  if (const auto view = read_stably<dns::MeshView>(body); view && validate(*view)) {
    for (const auto& [network, addresses] : view->members)
      require(addresses.empty() || consists_of(join(addresses, ""), "0123456789."),
              "only addresses reach the firewall");
  }
  read_stably<rpc::Description>(body);
  read_stably<rpc::DescribeRequest>(body);
  read_stably<rpc::DirectRequest>(body);
  read_stably<rpc::PlaceManyReply>(body);
  read_stably<rpc::TunnelRequest>(body);
}

void read_call(std::string_view input) {
  trust::ReplayGuard doorman("node");
  const std::string text = filled(input, {{"KEY", signer().key()}, {"SESSION", doorman.session()}});
  require(!doorman.admit(signer().key(), text, 0), "what is not signed stays out");
  const std::string sealed = trust::seal(signer(), trust::Purpose::call, text);
  const auto call = doorman.admit(signer().key(), sealed, 0);
  if (!call) return;
  require(call->addressee == "node" && call->expires_ms > 0, "a call that is let in is for here and now");
  require(!doorman.admit(signer().key(), sealed, 0), "a call is good once");
}

void read_http(std::string_view input, bool is_request) {
  SocketPair sockets = make_socket_pair().take();
  (void)::send(sockets.far.get(), input.data(), input.size(), MSG_DONTWAIT);
  sockets.far.reset();
  Connection connection(std::move(sockets.near));
  for (bool more = true; more;) {
    const auto message =
        is_request ? HttpMessage::receive_request(connection) : HttpMessage::receive_response(connection);
    const auto body = message ? (*message)->rest(SIZE_MAX) : message.error();
    require(!body || body->size() <= input.size(), "a body is no longer than what was sent");
    more = body && (*message)->reusable();
  }
}

void run_envelopes(std::string_view input) {
  const size_t choice = take_choice(input, 16);
  if (choice == 0) return read_call(input);
  if (choice == 1)
    return (void)trust::open_receipt(signer().key(), "call",
                                     trust::seal(signer(), trust::Purpose::reply, std::string(input)));
  if (choice <= 3) return read_http(input, choice == 2);
  if (choice == 4) {
    for (StringReader stream{std::string(input)}; read_frame(stream, 1 << 16).value_or({});) continue;
    return;
  }
  const auto body = Json::parse(input);
  if (!body) return;
  const auto again = Json::parse(body->text());
  require(static_cast<bool>(again), "what was written is JSON");
  read_body(*body);
}

Strings envelope_seeds() {
  rpc::PlaceRequest place{.assignment = {{}, "d", "service", "shop", "web"}, .job = JobSpec{}};
  ReplicaSpec& spec = place.assignment.version.spec;
  spec.image = "redis";
  spec.env = {{"A", "b"}};
  spec.volumes = {{{}, "data", "/data"}};
  spec.egress = Strings{"*.example.test", "10.0.0.0/8"};
  place.assignment.policy.ports.push_back({.target = 80});
  const AssignmentReport report{.decision = "d", .row = ReplicaStatus{}, .exit = ExitRecord{}, .job = Job{}};
  const dns::MeshView view{.subnet = "10.77.0.0/20", .members = {{"shop/default", {"10.77.16.2"}}}};
  return {
      with_choice(0, to_json(trust::Envelope{1, "KEY", "node", "SESSION", "place", "n", 9}).text()),
      with_choice(1, to_json(trust::Receipt{digest_of("call")}).text()),
      with_choice(2, "PUT /api/x?y=%20 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"),
      with_choice(3, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"),
      with_choice(4, encode_frame(Channel::event, "{}")),
      with_choice(5, to_json(place).text()),
      with_choice(6, to_json(rpc::Description{"a", "b", NodeInfo{}, std::vector{report}, trust::ChainLink{}}).text()),
      with_choice(7, to_json(view).text()),
      with_choice(8, to_json(rpc::DirectRequest{{}, Tier::trusted, ServicePolicy{}}).text())};
}

}  // namespace

const Target envelopes{"envelopes", run_envelopes, envelope_seeds};

}  // namespace berth::fuzz
