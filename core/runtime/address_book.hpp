// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/container.hpp"
#include "core/network/network.hpp"
#include "core/network/topology.hpp"
#include "core/policy/resources/addresses.hpp"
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
  /// It is kept for the container until let_go(). One that is not fixed is none of `reserved`.
  Result<Taken> take(const ContainerRecord& container, const policy::AddressRequest& request,
                     const std::set<Address>& reserved);
  /// The record to store before anyone is told of it. Only from then on is it among the owned().
  [[nodiscard]] store::Change record_of(const std::string& service, const LinkAddress& address);
  void let_go(Address address, const std::string& container);
  /// The service's addresses, which no container has, stand for nothing any longer.
  void forget_all_of(const std::string& service);
  /// Notes the addresses on other nodes that this one's resolver is about to give out.
  void learn(const dns::MeshView& view);

  [[nodiscard]] const network::OwnedAddresses& owned() const { return owned_; }

 private:
  void assign(Address address, AddressRecord record);
  void disown(Address address, const AddressRecord& record);
  store::Change announce(Address address);
  /// Those that the pool may give, the longest unused first.
  [[nodiscard]] std::vector<Address> by_age(const std::set<Address>& addresses, const Pool& pool,
                                            const std::set<Address>& reserved) const;
  /// Nothing is left to lead them to, and the subnet may never be used again.
  void forget_all_in(const Subnet& subnet);

  network::Network& network_;
  store::Store& store_;
  std::map<Address, AddressRecord> records_;
  network::OwnedAddresses owned_;
  network::OwnedAddresses idle_;  ///< Those that may have no container. The network knows for certain.
};

}  // namespace berth::runtime
