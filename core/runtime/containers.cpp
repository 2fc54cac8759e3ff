// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/containers.hpp"

#include "core/base/log.hpp"

namespace berth::runtime {

using namespace std::chrono_literals;

void Containers::recover(const std::vector<ContainerRecord>& containers, const std::vector<AddressRecord>& addresses) {
  addresses_.recover(addresses);
  for (const ContainerRecord& record : containers) {
    if (const auto address = Address::parse(add(record).address)) network_.keep(*address);
  }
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

Result<AddressBook::Taken> Containers::address_for(const std::string& id) {
  ContainerRecord& container = records_.at(id);
  if (const auto own = Address::parse(container.address); own && network_.subnet().contains(*own)) {
    network_.keep(*own);
    return AddressBook::Taken{*own};
  }
  const AddressBook::Taken taken = BERTH_TRY(addresses_.take(container.service));
  container.address = taken.address.text();
  return taken;
}

store::Changes Containers::changes_for(const std::string& id) {
  store::Changes changes{store::Change::put(id, records_.at(id))};
  if (const auto address = Address::parse(records_.at(id).address)) changes.push_back(addresses_.record_of(*address));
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
  if (found == removing_.end() || instances_.any_of_container(id) || std::exchange(found->second.begun, true)) return;
  found->second.record.has_root ? remove_root(id) : finish_removal(id);
}

void Containers::remove_root(const std::string& id) {
  const std::string& name = removing_.at(id).record.backend;
  backends::LoadedBackend* backend = registry_.find(name);
  if (backend == nullptr) {
    log::warning("the files of container ", id, " stay until its backend, ", name, ", is loaded again");
    return (void)removing_.erase(id);
  }
  backend->dispatcher->call(operations::root_remove, id, {id}, destroy_time, [this, id](const Result<Nothing>& reply) {
    if (reply) return finish_removal(id);
    log::warning("cannot remove the files of container ", id, ", and will try again: ", reply.error().message);
    removing_.at(id).retry = loop_.after(5s, [this, id] { remove_root(id); });
  });
}

void Containers::finish_removal(const std::string& id) {
  const auto address = Address::parse(removing_.at(id).record.address);
  store_.write_lazily({store::Change::erase<ContainerRecord>(id)});
  if (address) addresses_.let_go(*address);
  leases_.erase(id);
  removing_.erase(id);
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
