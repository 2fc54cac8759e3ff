// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/containers.hpp"

#include "core/base/log.hpp"

namespace berth::runtime {

using namespace std::chrono_literals;

void Containers::recover(const std::vector<ContainerRecord>& containers, const std::vector<AddressRecord>& addresses) {
  addresses_.recover(addresses);
  for (const ContainerRecord& record : containers) keep_addresses_of(add(record));
}

ContainerRecord* Containers::find(const std::string& id) {
  const auto found = records_.find(id);
  return found != records_.end() ? &found->second : nullptr;
}

ContainerRecord& Containers::add(ContainerRecord record) {
  const std::string id = record.id;
  leases_[id] = images_.lease(record.image_digest);
  return records_[id] = std::move(record);
}

Result<bool> Containers::give_addresses(const std::string& id, const std::vector<policy::AddressRequest>& requests,
                                        const std::set<Address>& reserved) {
  ContainerRecord& container = records_.at(id);
  LinkAddresses old = container.all_addresses();
  LinkAddresses given;
  LinkAddresses fresh;
  bool reused = false;
  for (const policy::AddressRequest& request : requests) {
    const auto own = std::ranges::find_if(old, [&request](const LinkAddress& it) {
      const Address address = Address::parse(it.address).value_or({});
      return request.pool.subnet.contains(address) && request.fixed.value_or(address) == address;
    });
    if (own != old.end()) {
      given.push_back(request.with(*Address::parse(own->address)));
      old.erase(own);
      continue;
    }
    const auto taken = addresses_.take(container, request, reserved);
    if (!taken) let_go(id, fresh);
    reused = BERTH_TRY(taken).reused || reused;
    given.push_back(fresh.emplace_back(request.with(taken->address)));
  }
  let_go(id, old);  // It has left a network, or the node has moved to another subnet.
  container.address = given.front().address;
  container.addresses = given.size() == 1 && given.front().of_node ? LinkAddresses() : given;
  return reused;
}

void Containers::replace_addresses(const std::string& id, const std::string& address, const LinkAddresses& addresses) {
  ContainerRecord& container = records_.at(id);
  let_go(id, container.all_addresses());
  std::tie(container.address, container.addresses) = std::tie(address, addresses);
  keep_addresses_of(container);
}

void Containers::keep_addresses_of(const ContainerRecord& container) {
  for (const LinkAddress& own : container.all_addresses())
    if (const auto address = Address::parse(own.address)) network_.keep(*address, container.id);
}

void Containers::let_go(const std::string& id, const LinkAddresses& addresses) {
  for (const LinkAddress& own : addresses)
    if (const auto address = Address::parse(own.address)) addresses_.let_go(*address, id);
}

store::Changes Containers::changes_for(const std::string& id) {
  const ContainerRecord& container = records_.at(id);
  store::Changes changes{store::Change::put(id, container)};
  for (const LinkAddress& own : container.all_addresses())
    changes.push_back(addresses_.record_of(container.owner_of_addresses(), own));
  return changes;
}

void Containers::remove(const std::string& id) {
  auto entry = records_.extract(id);
  if (!entry) return;
  removing_[id].record = std::move(entry.mapped());
  instance_removed(id);
}

void Containers::instance_removed(const std::string& id) {
  const auto found = removing_.find(id);
  if (found == removing_.end() || holds_.contains(id) || instances_.any_of_container(id) ||
      std::exchange(found->second.begun, true))
    return;
  found->second.record.has_root ? remove_root(id) : finish_removal(id);
}

EventLoop::Ticket Containers::hold(const std::string& id) {
  holds_.insert(id);
  const auto release = [this, id] {
    holds_.erase(holds_.find(id));
    if (const ContainerRecord* record = find(id)) freed_(*record);
    instance_removed(id);
  };
  return {this, [release](Containers* self) { self->loop_.post(release); }};
}

void Containers::remove_root(const std::string& id) {
  const std::string& name = removing_.at(id).record.backend;
  backends::LoadedBackend* backend = registry_.find(name);
  if (backend == nullptr) {
    log::warning("the files of container ", id, " stay until its backend, ", name, ", is loaded again");
    return freed_(removing_.extract(id).mapped().record);
  }
  backend->dispatcher->call(operations::root_remove, id, {id}, destroy_time, [this, id](const Result<Nothing>& reply) {
    if (reply) return finish_removal(id);
    log::warning("cannot remove the files of container ", id, ", and will try again: ", reply.error().message);
    removing_.at(id).retry = loop_.after(5s, [this, id] { remove_root(id); });
  });
}

void Containers::finish_removal(const std::string& id) {
  store_.write_lazily({store::Change::erase<ContainerRecord>(id)});
  const ContainerRecord record = std::move(removing_.extract(id).mapped().record);
  let_go(id, record.all_addresses());
  // No later container can be a standalone one's successor, but by its name.
  addresses_.forget_all_of(cat(standalone_project, '/', id));
  leases_.erase(id);
  freed_(record);
}

void Containers::list_unknown_roots(backends::LoadedBackend& backend,
                                    const std::function<void(Result<Strings>)>& done) {
  if (!contains(registry_.status_of(backend).operations, operations::root_list.name)) return done(Strings{});
  // A listing may still have one that goes while it is being made.
  std::set<std::string> going;
  for (const auto& [id, removal] : removing_) going.insert(id);
  for (const auto& [id, record] : records_) going.insert(id);
  backend.dispatcher->call(operations::root_list, " roots", {}, 30s, [=, this](const Result<RootListReply>& listing) {
    if (!listing) return done(listing.error());
    Strings roots = listing->roots;
    std::erase_if(roots, [&](const std::string& root) {
      return going.contains(root) || records_.contains(root) || removing_.contains(root);
    });
    done(std::move(roots));
  });
}

}  // namespace berth::runtime
