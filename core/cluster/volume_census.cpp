#include "core/cluster/volume_census.hpp"

#include "core/node/volumes.hpp"

namespace berth {

using namespace std::chrono_literals;

std::optional<Strings> VolumeCensus::names() {
  if (!begun()) recount();
  if (!counted_) return std::nullopt;
  for (const InstanceRecord* instance : node_.instances().unended())
    suspected_.insert(instance->volumes.begin(), instance->volumes.end());
  std::set<std::string> all = suspected_;
  for (const auto& [backend, names] : listed_) all.insert(names.begin(), names.end());
  return Strings(all.begin(), all.end());
}

void VolumeCensus::suspect(const Strings& names) {
  suspected_.insert(names.begin(), names.end());
  if (!names.empty()) recount();
}

void VolumeCensus::recount(std::function<void()> done) {
  waiting_.push_back(std::move(done));
  if (!counting_) begin();
}

void VolumeCensus::begin() {
  counting_ = true;
  const auto explained = std::make_shared<std::set<std::string>>(suspected_);
  // It runs when the last call lets go of it.
  const std::shared_ptr<void> last(nullptr,
                                   [this, explained, waiting = std::exchange(waiting_, {})](void* /*nothing*/) {
                                     node_.loop().post([=, this] { finish(*explained, waiting); });
                                   });
  for (const BackendStatus& backend : node_.registry().statuses()) {
    if (!backend.loaded() || !contains(backend.operations, operations::volume_list.name)) continue;
    const auto listed = [this, last, explained, name = backend.name](const Result<VolumeListReply>& reply) {
      if (!reply && !listed_[name].empty()) explained->clear();
      if (!reply) return;
      listed_[name].clear();
      for (const ListedVolume& volume : reply->volumes) listed_[name].push_back(volume_key(volume));
    };
    node_.registry().find(backend.name)->dispatcher->call(operations::volume_list, " census", {}, 10s, listed);
  }
}

void VolumeCensus::finish(const std::set<std::string>& explained, const std::vector<std::function<void()>>& waiting) {
  counting_ = false;
  counted_ = true;
  for (const std::string& name : explained) suspected_.erase(name);
  changed_();
  for (const auto& waiter : waiting) waiter();
  if (!waiting_.empty()) return begin();
  next_ = node_.loop().after(60s, [this] { recount(); });
}

}  // namespace berth
