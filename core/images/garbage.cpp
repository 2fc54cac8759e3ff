// SPDX-License-Identifier: Apache-2.0
// The part of Images that drops names, and deletes the content that no name or lease needs.
#include "core/images/images.hpp"
#include "core/store/disk.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::images {

std::set<std::string> Images::wanted(int64_t since_ms) {
  const std::lock_guard lock(mutex_);
  std::set<std::string> digests = leases_.held(since_ms);
  digests.merge(retained_.held());
  for (const auto& [name, record] : names_) digests.insert(record.digest);
  return digests;
}

Result<Pruned> Images::forget(const Choice& choose, int64_t spared_since_ms) {
  std::unique_lock writing(writing_);
  std::unique_lock lock(mutex_);
  std::set<std::string> kept = leases_.held(spared_since_ms);
  const Strings keys = BERTH_TRY(choose(kept));
  Pruned pruned;
  kept.merge(retained_.held());
  std::map<std::string, ImageRecord> dropped;
  store::Changes changes;
  for (const std::string& key : keys) {
    const ImageRecord& record = dropped.insert(names_.extract(key)).position->second;
    changes.push_back(store::Change::erase<ImageRecord>(key));
    pruned.records.push_back(record);
    if (records_of(record.name).empty()) pruned.names.push_back(record.name);
    if (records_where([&record](const ImageRecord& it) { return it.digest == record.digest; }).empty())
      pruned.digests.push_back(record.digest);
  }
  for (const auto& [name, record] : names_) kept.insert(record.digest);
  survivors_ = kept;
  lock.unlock();

  // Even with no change, so that a crash brings back no record whose lease has ended. A full disk must not stop this.
  const auto stored = store_.commit(changes);
  const auto garbage = stored || changes.empty() ? set_aside(kept, pruned.warnings) : stored.error();
  lock.lock();
  survivors_.reset();
  if (!stored) names_.merge(dropped);
  for (const auto& [name, record] : names_) kept.insert(record.digest);
  std::erase_if(loaded_, [&kept](const auto& entry) { return !kept.contains(entry.first); });
  leases_.forget_all_but(kept);
  retained_.forget_all_but({});
  lock.unlock();
  writing.unlock();

  if (!garbage) return garbage.error();
  for (const std::string& path : *garbage) {
    pruned.bytes += store::room_taken_by(path);
    BERTH_TRY(remove_tree(path));
  }
  pruned.entries = garbage->size();
  return pruned;
}

// What an unreadable image is made of is unknown. It cannot be started, and adding it again brings back whatever goes
// now, but containers may be running on its layers.
Result<Strings> Images::set_aside(const std::set<std::string>& kept, Strings& warnings) {
  const std::set<std::string> in_use = leases_.held();
  const std::vector<ImageRecord> records = list();
  Content::Kept needed;
  for (const std::string& digest : kept) {
    auto image = load(digest);
    if (image) {
      needed.images.push_back(image.take());
      continue;
    }
    if (!image.error().is(image_missing) && !image.error().is(image_damaged)) return image.error();
    const auto named = std::ranges::find(records, digest, &ImageRecord::digest);
    // An instance of a backend that keeps its own images has a digest that is not ours.
    if (image.error().is(image_missing) && named == records.end()) continue;
    const bool holds_layers = content_.unpacks() && in_use.contains(digest);
    needed.blobs.push_back(digest);
    needed.every_layer = needed.every_layer || holds_layers;
    warnings.push_back(cat("image ", named != records.end() ? named->name : digest, " is damaged",
                           holds_layers ? " and in use, so no layer was deleted" : "", "; pull or import it again"));
  }
  return content_.set_aside_all_but(needed);
}

Result<Pruned> Images::remove(const std::string& name) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    const std::vector<ImageRecord> records = BERTH_TRY(lookup(name));
    Strings keys;
    for (const ImageRecord& record : records) {
      const auto same = [&record](const auto& entry) { return entry.second.digest == record.digest; };
      if (in_use.contains(record.digest) && std::ranges::count_if(names_, same) == 1) {
        return fail(Status::conflict, "image ", name,
                    " is in use; end what runs it first (see `berth ps` and `berth jobs`)");
      }
      keys.push_back(record.key());
    }
    return keys;
  });
}

Result<Pruned> Images::remove(const std::vector<ImageRecord>& records, bool even_if_leased) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    Strings keys;
    for (const ImageRecord& record : records) {
      const auto found = names_.find(record.key());
      if (found != names_.end() && found->second.digest == record.digest && !contains(keys, found->first))
        keys.push_back(found->first);
    }
    for (const ImageRecord& record : records) {
      const auto stays = [&](const ImageRecord& it) { return it.digest == record.digest && !contains(keys, it.key()); };
      if (!even_if_leased && in_use.contains(record.digest) && records_where(stays).empty())
        return fail(Status::conflict, "image ", record.label(), " is in use");
    }
    return keys;
  });
}

Result<Pruned> Images::prune(const std::function<bool(const ImageRecord&)>& unwanted) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    Strings unused;
    for (const auto& [key, record] : names_) {
      if (!in_use.contains(record.digest) && unwanted(record)) unused.push_back(key);
    }
    return unused;
  });
}

Result<Pruned> Images::collect(int64_t before_ms) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    Strings oldest;
    for (const auto& [key, record] : names_) {
      const int64_t last_ms = std::max(record.added_ms, leases_.released_ms(record.digest));
      if (!record.pulled || in_use.contains(record.digest) || last_ms >= before_ms) continue;
      before_ms = last_ms;
      oldest = {key};
    }
    return oldest;
  });
}

Result<Pruned> Images::expire(int64_t before_ms) {
  return forget([](const std::set<std::string>& /*in_use*/) { return Strings{}; }, before_ms);
}

}  // namespace berth::images
