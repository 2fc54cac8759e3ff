// SPDX-License-Identifier: Apache-2.0
// core/runtime: one container's life: its record and address, its instances, the commands that run inside it, and its
// removal. It knows nothing of replicas, updates or jobs' accounts.
#pragma once

#include "core/runtime/address_book.hpp"
#include "core/runtime/instances.hpp"

namespace berth::runtime {

/// The containers that outlast their instances. Use it on the loop's thread.
class Containers {
 public:
  Containers(EventLoop& loop, backends::Registry& registry, store::Store& store, network::Network& network,
             images::Images& images, Instances& instances)
      : loop_(loop),
        registry_(registry),
        store_(store),
        network_(network),
        images_(images),
        instances_(instances),
        addresses_(network, store) {}

  /// Reserves their addresses too.
  void recover(const std::vector<ContainerRecord>& containers, const std::vector<AddressRecord>& addresses);

  [[nodiscard]] const std::map<std::string, ContainerRecord>& all() const { return records_; }
  /// Null once it is being removed.
  ContainerRecord* find(const std::string& id);
  /// Only in memory, until changes_for() it are stored.
  ContainerRecord& add(ContainerRecord record);
  /// Gives it each of those addresses that it lacks. Returns whether one of those was its service's already.
  Result<bool> give_addresses(const std::string& id, const std::vector<policy::AddressRequest>& requests,
                              const std::set<Address>& reserved);
  /// Gives it these in place of those that it has: the ones from before a give_addresses(), or none.
  void replace_addresses(const std::string& id, const std::string& address, const LinkAddresses& addresses);
  /// They must be stored before each start, since that may make a root.
  [[nodiscard]] store::Changes changes_for(const std::string& id);

  /// Deletes its root once its instances are destroyed, trying until that succeeds, and only then its record. Its
  /// volumes stay.
  void remove(const std::string& id);
  /// One of its instances has been destroyed.
  void instance_removed(const std::string& id);
  /// While the ticket is held, it is not removed, and is_busy().
  [[nodiscard]] EventLoop::Ticket hold(const std::string& id);
  /// Whether it is held or is being removed, so that it must not be started.
  [[nodiscard]] bool is_busy(const std::string& id) const { return holds_.contains(id) || removing_.contains(id); }
  /// `handler` hears of each that is no longer busy.
  void on_free(std::function<void(const ContainerRecord&)> handler) { freed_ = std::move(handler); }
  /// How many are being removed.
  [[nodiscard]] size_t removals() const { return removing_.size(); }
  /// The backend's roots that no container has.
  void list_unknown_roots(backends::LoadedBackend& backend, const std::function<void(Result<Strings>)>& done);

  AddressBook& addresses() { return addresses_; }

 private:
  struct Removal {
    ContainerRecord record;
    bool begun = false;
    EventLoop::Ticket retry;
  };

  void keep_addresses_of(const ContainerRecord& container);
  void let_go(const std::string& id, const LinkAddresses& addresses);
  void remove_root(const std::string& id);
  void finish_removal(const std::string& id);

  EventLoop& loop_;
  backends::Registry& registry_;
  store::Store& store_;
  network::Network& network_;
  images::Images& images_;
  Instances& instances_;
  AddressBook addresses_;
  std::map<std::string, ContainerRecord> records_;
  std::map<std::string, Removal> removing_;
  std::multiset<std::string> holds_;
  std::function<void(const ContainerRecord&)> freed_ = [](const ContainerRecord& /*record*/) {};
  std::map<std::string, images::ImageLease> leases_;  ///< A root stands on its image's layers until it is removed.
};

}  // namespace berth::runtime
