// SPDX-License-Identifier: Apache-2.0
#include "core/node/agent/volume_inventory.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// For a backend that is away when the node next starts.
struct KnownVolumes {
  static constexpr std::string_view kind = record_kinds::known_volumes;
  std::string backend;
  Strings names;

  void fields(auto& field) { BERTH_FIELDS(field.required, backend, names); }
};

}  // namespace

Result<> VolumeInventory::recover() {
  const auto stored = BERTH_TRY(node_.parts().store.load<KnownVolumes>());
  for (const KnownVolumes& known : stored) known_[known.backend] = {known.names.begin(), known.names.end()};
  return {};
}

std::optional<Strings> VolumeInventory::names() {
  if (!begun()) recount();
  if (!counted_) return std::nullopt;
  for (const InstanceRecord* instance : node_.instances().unended()) note(instance->backend, instance->volumes);
  NameSet all;
  for (const auto& [backend, names] : known_) all.insert(names.begin(), names.end());
  return Strings(all.begin(), all.end());
}

void VolumeInventory::keep(const std::string& backend, NameSet names) {
  if (names == known_[backend]) return;
  node_.parts().store.write_lazily({store::Change::put(backend, KnownVolumes{backend, {names.begin(), names.end()}})});
  known_[backend] = std::move(names);
}

void VolumeInventory::note(const std::string& backend, const Strings& names) {
  for (const std::string& name : names) {
    recent_[backend].insert(name);
    if (known_[backend].contains(name)) continue;
    NameSet more = known_[backend];
    more.insert(name);
    keep(backend, std::move(more));
  }
}

void VolumeInventory::suspect(const std::string& backend, const Strings& names) {
  note(backend, names);
  if (!names.empty()) recount();
}

void VolumeInventory::recount(std::function<void()> done) {
  waiting_.push_back(std::move(done));
  if (!counting_) begin();
}

void VolumeInventory::begin() {
  counting_ = true;
  recent_.clear();
  // It runs when the last call lets go of it.
  const std::shared_ptr<void> last(nullptr, [this, waiting = std::exchange(waiting_, {})](void* /*nothing*/) {
    node_.loop().post([=, this] { finish(waiting); });
  });
  for (const BackendStatus& backend : node_.registry().statuses()) {
    if (!backend.loaded() || !contains(backend.operations, operations::volume_list.name)) continue;
    const auto listed = [this, last, name = backend.name](const Result<VolumeListReply>& reply) {
      if (!reply) return;
      NameSet names = recent_[name];
      for (const ListedVolume& volume : reply->volumes) names.insert(volume_key(volume));
      keep(name, std::move(names));
    };
    node_.registry().find(backend.name)->dispatcher->call(operations::volume_list, " inventory", {}, 10s, listed);
  }
}

void VolumeInventory::finish(const std::vector<std::function<void()>>& waiting) {
  counting_ = false;
  counted_ = true;
  changed_();
  for (const auto& waiter : waiting) waiter();
  if (!waiting_.empty()) return begin();
  next_ = node_.loop().after(60s, [this] { recount(); });
}

}  // namespace berth::node
