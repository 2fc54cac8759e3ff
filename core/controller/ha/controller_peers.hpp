// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <shared_mutex>

#include "core/images/images.hpp"
#include "core/rpc/call_client.hpp"
#include "core/rpc/call_server.hpp"
#include "core/store/etcd/election.hpp"
#include "core/store/key_file.hpp"
#include "core/trust/audit_archive.hpp"

namespace berth::controller {

/// What controllers on one etcd do for each other: a standby passes its clients to the leader, and keeps the store's
/// key, the audit log's archive and the images that the leader keeps. It must outlive the loop's run.
class ControllerPeers {
 public:
  /// Answers a connection's requests for as long as they come. `remote` is for a client that needs a token.
  using Serve = std::function<void(Connection&, bool remote)>;

  ControllerPeers(const ControllerConfig& config, const trust::Identity& identity, images::Content content,
                  KeyedTls tls);
  /// Before the election begins, so that a seat is never without someone to answer.
  Result<> listen(EventLoop& loop);
  void follow(store::Election& election) { election_ = &election; }
  /// For a controller that has been elected. `id` is that of the key which the records are encrypted with, and it asks
  /// the others for that if it must. If they are not encrypted yet, every standby has the key once this returns.
  Result<store::StoreKey> agree_on_key(const std::optional<std::string>& id);
  /// From now on this controller leads.
  void lead(images::Images& images, store::Store& store, Serve serve);

  /// Gives it to every standby. They delete what is older than the entry `oldest`.
  Result<> share_segment(const trust::AuditSegment& segment, int64_t oldest);

  /// Carries a client's connection to the leader and back, until either leaves. Returns false, having read nothing from
  /// the client, once this controller leads itself. Fails if no leader turns up.
  Result<bool> forward(Connection& client, bool remote);

 private:
  bool serve(rpc::AdmittedCall& call);
  [[nodiscard]] Result<rpc::Peer> peer_of(const store::ElectionMember& member) const;
  void carry(Connection& client, Connection& leader, const store::ElectionMember& member);
  Result<> for_each_standby(const std::function<Result<>(const store::ElectionMember&)>& give);
  Result<Json> serve_key(const rpc::AdmittedCall& call);
  Result<> keep_key(const Json& message);
  Result<> give_key(const store::ElectionMember& member);
  Result<> take_key(const store::ElectionMember& member, const std::string& id);
  Result<Json> serve_archive(const rpc::AdmittedCall& call);
  Result<Json> ask(const store::ElectionMember& member, const char* method, Json body);
  Result<> give_segment(const store::ElectionMember& member, const trust::AuditSegment& segment, int64_t oldest);
  Result<> exchange_segments(const store::ElectionMember& member);
  Result<> share(const ImageId& image);
  Result<> give_image(const store::ElectionMember& member, const ImageId& image);
  Result<> take_image(images::Images& images, const store::ElectionMember& member, const std::string& digest);
  Result<> exchange_images(images::Images& images, const store::ElectionMember& member);
  Result<bool> trim(store::Store& store, const store::ElectionMember& member, const std::set<std::string>& kept);
  [[noreturn]] void keep_in_step(images::Images& images, store::Store& store);
  // As a standby.
  Result<> receive(Connection& connection, const std::string& digest);
  Result<bool> retain(const std::string& caller, const Json& digests);

  const ControllerConfig& config_;
  const images::Content content_;
  const trust::AuditArchive archive_;
  const store::KeyFile key_file_;
  std::string key_id_;  ///< Set before this controller leads.
  std::mutex key_mutex_;
  std::atomic<bool> has_key_ = false;  ///< That of the store, as the leader has said.
  Strings callers_;
  rpc::CallClient client_;
  rpc::CallServer server_;
  std::atomic<store::Election*> election_ = nullptr;
  Serve serve_;
  std::atomic<bool> leading_ = false;
  std::shared_mutex sweeping_;  ///< Shared while an image is received.
  std::mutex received_mutex_;
  std::set<std::string> received_;  ///< Since the last sweep.
};

}  // namespace berth::controller
