// SPDX-License-Identifier: Apache-2.0
#include "core/build/cache.hpp"

#include "core/base/digest.hpp"
#include "core/base/log.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/disk.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

/// Each is held in memory, and one that adds no file takes no room on the disk.
constexpr size_t most_steps = 20'000;
/// A use within so long of the last is not worth a write.
constexpr int64_t stored_use_ms = 60'000;

int64_t modified_ms(const std::string& path) {
  struct stat status {};
  ::stat(path.c_str(), &status);
  return status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000;
}

Strings paths_of_layers(const images::Content& content, const Result<images::ImageHandle>& image) {
  Strings paths;
  for (const images::Layer& layer : image ? (*image)->layers : std::vector<images::Layer>())
    paths.insert(paths.end(), {content.blob_path(layer.digest), content.layer_path(layer)});
  return paths;
}

}  // namespace

Result<> Cache::load() {
  for (const CachedStep& record : BERTH_TRY(store_.load<CachedStep>()))
    entries_[record.key] = {record, images_.retain(record.snapshot)};
  return {};
}

std::optional<StepOutcome> Cache::find(const std::string& key) {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  CachedStep& record = found->second.record;
  if (std::exchange(record.used_ms, now_ms()) / stored_use_ms != record.used_ms / stored_use_ms)
    store_.write_lazily({store::Change::put(key, record)});
  const Entry entry = found->second;
  lock.unlock();
  // A restored backup has the record, but not the snapshot.
  const Snapshot snapshot = find_snapshot(images_, entry.record.snapshot);
  return snapshot ? std::optional(StepOutcome{snapshot, entry.record.created_ms}) : std::nullopt;
}

void Cache::put(const std::string& key, const StepOutcome& outcome) {
  const CachedStep record{key, outcome.snapshot->manifest.digest, outcome.created_ms, now_ms()};
  const std::lock_guard lock(mutex_);
  has_garbage_ = has_garbage_ || entries_.contains(key);
  entries_[key] = {record, images_.retain(record.snapshot)};
  store_.write_lazily({store::Change::put(key, record)});
}

Cache::Claim Cache::try_claim(const std::string& name, bool is_shared) {
  const std::lock_guard lock(mutex_);
  if (claims_.contains(name) && (!is_shared || claims_.at(name) < 0)) return nullptr;
  claims_[name] += is_shared ? 1 : -1;
  const auto path = std::make_shared<const std::string>(cat(folder_, '/', name));
  return {path.get(), [this, name, path](const std::string* /*same*/) {
            ::utimensat(AT_FDCWD, path->c_str(), nullptr, 0);
            const std::lock_guard leaving(mutex_);
            if (--claims_.at(name) <= 0) claims_.erase(name);
          }};
}

Result<Cache::Claim> Cache::claim(const std::string& name, Sharing sharing, const Deadline& deadline) {
  for (int attempt = 0;; ++attempt) {
    const std::string suffix = sharing == Sharing::own && attempt > 0 ? cat('-', attempt) : "";
    if (Claim claim = try_claim(hex_of(name) + suffix, sharing == Sharing::shared)) return claim;
    if (sharing != Sharing::own) BERTH_TRY(deadline.pause(std::chrono::milliseconds(2)));
  }
}

void Cache::empty(const std::string& name) {
  for (const std::string& folder : list_folder(folder_).value_or({}))
    if (folder.starts_with(hex_of(name))) drop({.name = folder, .is_folder = true});
}

int64_t Cache::bytes_at(const std::string& path, int64_t version) {
  const auto [known, is_new] = sizes_.try_emplace(path);
  if (is_new || known->second.first != version) known->second = {version, store::room_taken_by(path)};
  return known->second.second;
}

std::vector<Cache::Item> Cache::oldest_first() {
  const images::Content& content = images_.content();
  std::set<std::string> named;
  for (const images::ImageRecord& record : images_.list()) {
    for (std::string& path : paths_of_layers(content, images_.hold(record.digest))) named.insert(std::move(path));
  }
  std::unique_lock lock(mutex_);
  const std::map<std::string, Entry> entries = entries_;
  lock.unlock();
  std::vector<Item> items;
  for (const auto& [key, entry] : entries) {
    Item& item = items.emplace_back(Item{entry.record.used_ms, key});
    item.paths = paths_of_layers(content, images_.hold(entry.record.snapshot));
    std::erase_if(item.paths, [&named](const std::string& path) { return named.contains(path); });
  }
  for (const std::string& name : list_folder(folder_).value_or({}))
    items.push_back({modified_ms(cat(folder_, '/', name)), name, true, {cat(folder_, '/', name)}});
  std::ranges::sort(items, {}, &Item::used_ms);
  return items;
}

bool Cache::drop(const Item& item) {
  if (item.is_folder) {
    const Claim held = try_claim(item.name, false);
    // In one step, so that a crash leaves no half of it.
    const std::string aside = cat(images_.scratch(), '/', new_id());
    return held && remove_tree(rename_file(*held, aside) ? aside : *held);
  }
  const std::lock_guard lock(mutex_);
  entries_.erase(item.name);
  store_.write_lazily({store::Change::erase<CachedStep>(item.name)});
  return has_garbage_ = true;
}

BuildCacheUse Cache::use() {
  const std::lock_guard pruning(pruning_);
  const std::vector<Item> items = oldest_first();
  BuildCacheUse use{std::ssize(items)};
  std::set<std::string> counted;
  for (const Item& item : items) {
    for (const std::string& path : item.paths)
      if (counted.insert(path).second) use.bytes += bytes_at(path, item.is_folder ? item.used_ms : 0);
  }
  return use;
}

Result<BuildCacheUse> Cache::prune(int64_t before_ms, int64_t kept_bytes) {
  const std::lock_guard pruning(pruning_);
  const std::vector<Item> items = oldest_first();
  std::map<std::string, int> users;
  int64_t bytes = 0;
  for (const Item& item : items) {
    for (const std::string& path : item.paths)
      if (users[path]++ == 0) bytes += bytes_at(path, item.is_folder ? item.used_ms : 0);
  }
  BuildCacheUse removed;
  for (const Item& item : items) {
    const bool is_over = bytes - removed.bytes > kept_bytes && !item.paths.empty();
    if ((item.used_ms >= before_ms && !is_over && items.size() - removed.entries <= most_steps) || !drop(item))
      continue;
    ++removed.entries;
    for (const std::string& path : item.paths)
      if (--users.at(path) == 0) removed.bytes += sizes_.at(path).second;
  }
  std::erase_if(sizes_, [&users](const auto& it) { return !users.contains(it.first) || users.at(it.first) == 0; });
  std::unique_lock lock(mutex_);
  if (!std::exchange(has_garbage_, false)) return removed;
  lock.unlock();
  BERTH_TRY(images_.prune([](const images::ImageRecord& /*record*/) { return false; }));
  return removed;
}

void Cache::trim_soon() {
  if (trimmer_.load() > 1) return;
  trimmer_.submit([this] {
    const auto removed = prune(0, most_bytes_);
    if (!removed) log::warning("cannot trim the build cache: ", removed.error().message);
    if (removed && removed->bytes > 0) log::info("the build cache was over build.cache_size, so its oldest part went");
  });
}

}  // namespace berth::build
