// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <functional>
#include <list>

#include "core/dns/message.hpp"

namespace berth {

/// Passes UDP queries to upstream servers, thousands at a time and with no thread for any. Each goes from a fresh port,
/// and those that are the same share one. It keeps no answer.
class Forwarder {
 public:
  struct Client {
    Endpoint endpoint;
    bool grant = false;  ///< As in dns::Handling.
  };
  using Deliver = std::function<void(const Client&, std::string_view reply)>;
  explicit Forwarder(Deliver deliver);

  /// A query for which there is no room is dropped, so that its client asks again later. A failure would use up its
  /// attempts at once.
  void submit(const Client& client, std::string_view packet, const std::vector<Endpoint>& upstreams);
  /// Call it when fd() is readable, and every `tick` while it is not idle.
  void work();
  static constexpr std::chrono::milliseconds tick{20};
  [[nodiscard]] int fd() const { return events_.get(); }
  [[nodiscard]] bool is_idle() const { return queries_.empty(); }
  [[nodiscard]] bool owes_replies() const { return !open_.empty(); }

 private:
  using Time = Deadline::Clock::time_point;
  struct Query;
  struct Attempt {
    Query* query = nullptr;
    Endpoint server;
    Fd socket;
    bool over = false;
  };
  /// It stays after it has been answered, to hear from the servers that were slower.
  struct Query {
    std::string key;
    std::string packet;
    std::vector<Attempt> attempts;
    std::vector<std::pair<Client, std::string>> clients;  ///< Each with its id.
    size_t turn = 0;
    Time began;
    Time next_turn;
    std::string negative;  ///< An NXDOMAIN, which waits for the earlier servers.
    size_t negative_from = 0;
    std::string failure;
  };
  struct Server {
    Time unanswered_since;
    Time probed;
    int queries = 0;
  };

  [[nodiscard]] bool is_silent(const Endpoint& server, Time now) const;
  void send(Attempt& attempt, Time now);
  void ask_next(Query& query, Time now);
  void receive(Attempt& attempt, Time now);
  void advance(Query& query, Time now);
  void answer(Query& query, std::string reply);

  Deliver deliver_;
  Fd events_;
  std::list<Query> queries_;
  std::map<std::string_view, Query*> open_;
  std::map<Endpoint, Server> unanswering_;  ///< Those that have said nothing since they were last asked.
  std::map<Address, size_t> waiting_;
  Time next_tick_;
};

}  // namespace berth
