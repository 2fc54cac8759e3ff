// SPDX-License-Identifier: Apache-2.0
#include "hosts/resolver/forwarder.hpp"

#include <sys/epoll.h>

namespace berth {
namespace {

using namespace std::chrono_literals;

/// After this the next server is asked too.
constexpr auto head_start = 250ms;
constexpr auto time_to_repeat = 1s;
/// So long does a later server's word that a name does not exist wait for an earlier server's.
constexpr auto time_to_deny = 1s;
/// A server that has answered nothing for so long is no longer waited for. One lookup is two queries, and may hang by
/// itself.
constexpr auto time_to_be_silent = 2s;
constexpr int queries_to_be_silent = 3;
/// Less than glibc waits.
constexpr auto time_to_fail = 4s;
constexpr size_t max_queries = 16'384;
constexpr size_t max_waiting_per_client = 4096;
constexpr size_t id_bytes = 2;

}  // namespace

Forwarder::Forwarder(Deliver deliver) : deliver_(std::move(deliver)), events_(::epoll_create1(EPOLL_CLOEXEC)) {}

void Forwarder::submit(const Client& client, std::string_view packet, const std::vector<Endpoint>& upstreams) {
  const Address source = client.endpoint.address;
  if (queries_.size() >= max_queries || waiting_[source] >= max_waiting_per_client) return;
  ++waiting_[source];
  std::string key;
  for (const Endpoint& server : upstreams) key += server.text() + ' ';
  key.append("\n").append(packet.substr(id_bytes));
  if (const auto same = open_.find(key); same != open_.end())
    return void(same->second->clients.emplace_back(client, packet.substr(0, id_bytes)));
  const Time now = Deadline::Clock::now();
  Query& query = queries_.emplace_back(Query{.key = std::move(key), .packet = std::string(packet), .began = now});
  query.clients.emplace_back(client, packet.substr(0, id_bytes));
  for (const Endpoint& server : upstreams) query.attempts.push_back({&query, server});
  open_.emplace(query.key, &query);
  advance(query, now);
}

bool Forwarder::is_silent(const Endpoint& server, Time now) const {
  const auto found = unanswering_.find(server);
  return found != unanswering_.end() && found->second.queries >= queries_to_be_silent &&
         now - found->second.unanswered_since > time_to_be_silent;
}

void Forwarder::send(Attempt& attempt, Time now) {
  const bool is_new = !attempt.socket;
  if (is_new) {
    auto socket = attempt.server.connect(SOCK_DGRAM);
    if (!socket && socket.error().system_code == EMFILE) return;  // Its next turn may find a descriptor.
    if (socket) attempt.socket = socket.take();
    epoll_event wanted{EPOLLIN, {.ptr = &attempt}};
    ::epoll_ctl(events_.get(), EPOLL_CTL_ADD, attempt.socket.get(), &wanted);
  }
  const std::string& packet = attempt.query->packet;
  attempt.over =
      ::send(attempt.socket.get(), packet.data(), packet.size(), 0) < 0 && errno != EAGAIN && errno != ENOBUFS;
  if (attempt.over) return attempt.socket.reset();
  Server& server = unanswering_.try_emplace(attempt.server, Server{now}).first->second;
  server.probed = now;
  server.queries = std::min(server.queries + (is_new ? 1 : 0), queries_to_be_silent);
}

void Forwarder::ask_next(Query& query, Time now) {
  const size_t count = query.attempts.size();
  const bool any_speaks =
      std::ranges::any_of(query.attempts, [&](const Attempt& it) { return !it.over && !is_silent(it.server, now); });
  for (size_t tried = 0; tried < count; ++tried) {
    Attempt& attempt = query.attempts[query.turn++ % count];
    if (attempt.over) continue;
    // One query at a time finds out whether a silent server is back.
    const bool passed_over = any_speaks && is_silent(attempt.server, now);
    if (!passed_over || now - unanswering_.at(attempt.server).probed > time_to_fail) send(attempt, now);
    if (!passed_over && !attempt.over) break;
  }
  query.next_turn = now + (query.turn < count ? head_start : time_to_repeat);
}

void Forwarder::receive(Attempt& attempt, Time now) {
  Query& query = *attempt.query;
  std::array<char, 8192> buffer;
  const ssize_t size = ::recv(attempt.socket.get(), buffer.data(), buffer.size(), 0);
  const std::string_view reply(buffer.data(), std::max<ssize_t>(size, 0));
  if (size < 0 ? errno == EAGAIN : !reply.starts_with(query.packet.substr(0, id_bytes))) return;
  unanswering_.erase(attempt.server);
  attempt.over = true;
  attempt.socket.reset();
  const auto place = static_cast<size_t>(&attempt - query.attempts.data());
  if (dns::declines_to_answer(reply)) {
    if (size > 0) query.failure = reply;
    query.next_turn = now;
  } else if (!dns::denies_the_name(reply)) {
    answer(query, std::string(reply));
  } else if (query.negative.empty() || place < query.negative_from) {
    std::tie(query.negative, query.negative_from) = std::tie(reply, place);
  }
  advance(query, now);
}

// The first server may be a company's, which knows names that the second says do not exist.
void Forwarder::advance(Query& query, Time now) {
  if (query.clients.empty()) return;
  if (query.negative.empty() && now >= query.next_turn) ask_next(query, now);
  const bool is_late = now - query.began >= time_to_fail;
  const auto is_out = [&](const Attempt& it) { return it.over || is_silent(it.server, now); };
  if (!query.negative.empty()) {
    if (now - query.began >= time_to_deny ||
        std::ranges::all_of(std::span(query.attempts).first(query.negative_from), is_out))
      answer(query, query.negative);
  } else if (is_late || std::ranges::all_of(query.attempts, &Attempt::over)) {
    answer(query, query.failure.empty() ? dns::server_failure(query.packet) : query.failure);
  }
}

void Forwarder::answer(Query& query, std::string reply) {
  if (query.clients.empty()) return;
  open_.erase(query.key);
  for (const auto& [client, id] : std::exchange(query.clients, {})) {
    deliver_(client, reply.replace(0, id_bytes, id));
    if (--waiting_[client.endpoint.address] == 0) waiting_.erase(client.endpoint.address);
  }
}

void Forwarder::work() {
  const Time now = Deadline::Clock::now();
  std::array<epoll_event, 64> ready;
  const int count = ::epoll_wait(events_.get(), ready.data(), ready.size(), 0);
  for (const epoll_event& event : std::span(ready).first(std::max(count, 0)))
    receive(*static_cast<Attempt*>(event.data.ptr), now);
  if (now < next_tick_) return;
  next_tick_ = now + tick;
  for (Query& query : queries_) advance(query, now);
  queries_.remove_if([now](const Query& query) {
    const auto is_awaited = [](const Attempt& it) { return static_cast<bool>(it.socket); };
    return query.clients.empty() &&
           (now - query.began >= time_to_fail || std::ranges::none_of(query.attempts, is_awaited));
  });
}

}  // namespace berth
