// SPDX-License-Identifier: Apache-2.0
// The part of ImageApi that gives names and takes them away.
#include "core/engine/engine.hpp"
#include "core/images/removal.hpp"

namespace berth::engine {
namespace {

/// A container of one of those images. One that runs comes first.
std::optional<Container> user_of(Engine& engine, const std::vector<images::ImageRecord>& records) {
  std::optional<Container> user;
  for (Container& container : engine.containers ? engine.containers->list() : std::vector<Container>()) {
    const bool uses = std::ranges::count(records, container.version.image.digest, &images::ImageRecord::digest) > 0;
    if (uses && (!user || container.is_running())) user = std::move(container);
  }
  return user;
}

}  // namespace

Result<> ImageApi::check_not_like_digest(const ImageName& name) {
  const std::string written(cut(name.familiar(), ':').first);
  if (written != "sha256" && !is_digest("sha256:" + written)) return {};
  return invalid("an image cannot be called ", written, ", which would be taken for a digest");
}

Result<> ImageApi::check_new_tag(const ImageName& name) {
  if (name.tag.empty()) return invalid("a new name needs a tag, and ", name.familiar(), " has a digest instead");
  return check_not_like_digest(name);
}

Result<> ImageApi::tag(const std::string& image, const ImageName& name) {
  BERTH_TRY(check_new_tag(name));
  images::Match source = BERTH_TRY(engine_.image_store.match(image));
  if (source.by_digest) source.records.resize(1);
  // A name like an official image's must not open a private image to every project.
  const auto old_name = source.records.front().parsed_name();
  const bool to_all =
      old_name && engine_.image_grants.allows(*old_name, {}) && (ImageGrants::is_official(name) || name == *old_name);
  BERTH_TRY(engine_.image_grants.grant(name, {}, to_all));
  for (const images::ImageRecord& record : source.records) {
    BERTH_TRY(engine_.image_store.add_name(name, record));
    BERTH_TRY(note({.event = "image.added", .subject = name.full(), .detail = record.digest}));
    announce("tag", record.digest, name.familiar());
  }
  return {};
}

std::vector<images::ImageRecord> ImageApi::tags_of(const std::string& text) {
  const auto wanted = ImageName::parse(text + ":latest");
  std::vector<images::ImageRecord> records = engine_.image_store.list();
  std::erase_if(records, [&wanted](const images::ImageRecord& record) {
    const auto name = record.parsed_name();
    return !wanted || !name || name->tag.empty() || name->registry != wanted->registry ||
           name->repository != wanted->repository;
  });
  return records;
}

Result<images::Pruned> ImageApi::untag(const std::string& image, bool force) {
  images::Images& store = engine_.image_store;
  const images::Match match = BERTH_TRY(store.match(image));
  const std::vector<images::ImageRecord> doomed = BERTH_TRY(images::records_to_remove(match, store.list(), force));
  engine_.system->let_removals_finish();
  const std::optional<Container> user = user_of(engine_, doomed);
  const auto in_use = [&user] {
    return fail(Status::conflict, "image is being used by ", user->is_running() ? "running" : "stopped", " container ",
                user->name);
  };
  if (match.by_digest && user && user->is_running()) return in_use().because(image_running);
  auto pruned = store.remove(doomed, force && match.by_digest);
  if (!pruned && pruned.error().status == Status::conflict) {
    if (!force) return user ? in_use() : pruned.error();
    const std::set<std::string> leased = store.leased_digests();
    for (const images::ImageRecord& record : doomed)
      if (leased.contains(record.digest)) BERTH_TRY(store.keep_nameless(record));
    pruned = store.remove(doomed, true);
  }
  if (pruned && pruned->records.empty())
    return fail(Status::not_found, "image ", printable(image), " is removed already").because(images::image_missing);
  return after_removal(std::move(pruned));
}

Result<images::Pruned> ImageApi::remove(const std::string& name) {
  engine_.system->let_removals_finish();
  return after_removal(engine_.image_store.remove(name));
}

Result<images::Pruned> ImageApi::prune(bool unused_too, const std::optional<std::set<std::string>>& only) {
  engine_.system->let_removals_finish();
  return after_removal(engine_.image_store.prune([&](const images::ImageRecord& record) {
    return (unused_too || record.is_nameless()) && (!only || only->contains(record.digest));
  }));
}

Result<images::Pruned> ImageApi::after_removal(Result<images::Pruned> pruned) {
  if (!pruned) return pruned;
  engine_.image_grants.forget(pruned->names);
  for (const images::ImageRecord& record : pruned->records)
    if (!record.is_nameless()) announce("untag", record.digest, record.label());
  for (const std::string& digest : pruned->digests) announce("delete", digest, digest);
  return pruned;
}

}  // namespace berth::engine
