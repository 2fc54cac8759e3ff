// SPDX-License-Identifier: Apache-2.0
#include "core/engine/history.hpp"

#include "core/base/digest.hpp"

namespace berth::engine {
namespace {

/// Keys sort as their numbers do.
std::string revision_key(const std::string& project, int64_t number) {
  return cat(project, '/', cat(int64_t{10'000'000'000} + number).substr(1));
}

std::string digest_of_services(const Revision& revision) { return digest_of(to_json(revision.services).text()); }

}  // namespace

void History::remember(const Revision& revision) {
  Entry entry{revision.number, digest_of_services(revision)};
  for (const auto& [name, service] : revision.services) entry.images.push_back(images_.retain(service.image.digest));
  const std::lock_guard lock(mutex_);
  std::deque<Entry>& entries = entries_[revision.project];
  entries.push_back(std::move(entry));
  if (entries.size() > kept_revisions) entries.pop_front();
  if (entries.size() > revisions_with_images) entries[entries.size() - revisions_with_images - 1].images.clear();
}

Result<> History::load() {
  const auto revisions = BERTH_TRY(store_.load<Revision>());
  for (const Revision& revision : revisions) remember(revision);
  return {};
}

std::deque<History::Entry> History::entries_of(const std::string& project) {
  const std::lock_guard lock(mutex_);
  return entries_.contains(project) ? entries_.at(project) : std::deque<Entry>();
}

bool History::has(const std::string& project) { return !entries_of(project).empty(); }

Result<std::vector<Revision>> History::of(const std::string& project) {
  std::vector<Revision> revisions;
  const store::Rows rows = BERTH_TRY(store_.read(Revision::kind, {project + '/', kept_revisions}));
  for (const auto& [key, text] : rows) {
    if (key.starts_with(project + '/'))
      revisions.push_back(BERTH_TRY(parse_as<Revision>(text).within("the stored revision ", key, " is damaged")));
  }
  return revisions;
}

Result<> History::add(Revision revision, const std::vector<ServiceRecord>& services) {
  for (const ServiceRecord& record : services)
    revision.services[record.name] = {{record.current.spec, record.policy}, record.current.image};
  const std::deque<Entry> entries = entries_of(revision.project);
  if (entries.empty() ? services.empty() : entries.back().digest == digest_of_services(revision)) return {};

  revision.number = entries.empty() ? 1 : entries.back().number + 1;
  revision.time_ms = now_ms();
  store::Changes changes{store::Change::put(revision_key(revision.project, revision.number), revision)};
  if (entries.size() == kept_revisions)
    changes.push_back(store::Change::erase<Revision>(revision_key(revision.project, entries.front().number)));
  BERTH_TRY(store_.commit(std::move(changes)));
  remember(revision);
  return {};
}

Result<> History::erase(const std::string& project) {
  store::Changes changes;
  for (const Entry& entry : entries_of(project))
    changes.push_back(store::Change::erase<Revision>(revision_key(project, entry.number)));
  if (!changes.empty()) BERTH_TRY(store_.commit(std::move(changes)));
  const std::lock_guard lock(mutex_);
  entries_.erase(project);
  return {};
}

}  // namespace berth::engine
