#pragma once

#include "core/cluster/call_client.hpp"
#include "core/cluster/call_server.hpp"
#include "core/store/election.hpp"

namespace berth {

/// What controllers on one etcd do for each other: a standby passes its clients to the leader, and each keeps every
/// image. It must outlive the loop's run.
class Fellowship {
 public:
  /// Answers a connection's requests for as long as they come. `remote` is for a client that needs a token.
  using Serve = std::function<void(Connection&, bool remote)>;

  Fellowship(const ControllerConfig& config, const Identity& identity, Content content, KeyedTls tls);
  /// Before the election begins, so that a seat is never without someone to answer.
  Result<> listen(EventLoop& loop);
  void follow(Election& election) { election_ = &election; }
  /// From now on this controller leads.
  void lead(Images& images, Serve serve);

  /// Carries a client's connection to the leader and back, until either leaves. Returns false, having read nothing from
  /// the client, once this controller leads itself. Fails if no leader turns up.
  Result<bool> forward(Connection& client, bool remote);

 private:
  bool serve(AdmittedCall& call);
  [[nodiscard]] Result<Peer> peer_of(const Seat& seat) const;
  void carry(Connection& client, Connection& leader, const Seat& seat);
  Result<> share(const ImageId& image);
  Result<> give(const Seat& seat, const ImageId& image);
  Result<> take(const Seat& seat, const std::string& digest);
  Result<> exchange_images(Images& images, const Seat& seat);
  [[noreturn]] void keep_in_step(Images& images);

  const ControllerConfig& config_;
  const Content content_;
  Strings callers_;
  CallClient client_;
  CallServer server_;
  std::atomic<Election*> election_ = nullptr;
  Serve serve_;
  std::atomic<bool> leading_ = false;
};

}  // namespace berth
