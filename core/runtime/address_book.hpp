// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/container.hpp"
#include "core/network/network.hpp"
#include "core/network/topology.hpp"
#include "core/store/store.hpp"

namespace berth::runtime {

/// Which service each address stands for. Programs such as nginx look a name up only once, so an address stays its
/// service's when its container goes, and passes to another only when the pool has no other. Use it on the loop's
/// thread.
class AddressBook {
 public:
  AddressBook(network::Network& network, store::Store& store) : network_(network), store_(store) {}
  void recover(const std::vector<AddressRecord>& records);

  struct Taken {
    Address address;
    bool reused = false;  ///< It was that service's already.
  };
  /// For a new container. It is kept until let_go().
  Result<Taken> take(const std::string& service);
  /// The record to store before anyone is told of it. Only from then on is it among the owned().
  [[nodiscard]] store::Change record_of(Address address);
  void let_go(Address address);
  /// Notes the addresses on other nodes that this one's resolver is about to give out.
  void learn(const dns::MeshView& view);

  [[nodiscard]] const network::OwnedAddresses& owned() const { return owned_; }

 private:
  void assign(Address address, const std::string& service, int64_t used_ms);
  /// Those of this node's subnet, the longest unused first.
  [[nodiscard]] std::vector<Address> by_age(const std::set<Address>& addresses) const;

  network::Network& network_;
  store::Store& store_;
  std::map<Address, AddressRecord> records_;
  network::OwnedAddresses owned_;
  network::OwnedAddresses idle_;  ///< Those that may have no container. The network knows for certain.
};

}  // namespace berth::runtime
