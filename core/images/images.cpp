#include "core/images/images.hpp"

#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "core/model/assignment.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "internal/failpoint.hpp"
#include "internal/tree_copy.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::images {

Result<std::unique_ptr<Images>> Images::open(const std::string& folder, store::Store& store, Keep keep,
                                             int64_t max_layer_bytes) {
  auto images = std::make_unique<Images>(BERTH_TRY(Content::open(folder, keep, max_layer_bytes)), store);
  const auto records = BERTH_TRY(store.load<ImageRecord>());
  for (const ImageRecord& record : records) {
    images->names_[record.name] = record;
    (void)images->lease(record.digest);  // The daemon's start counts as a use.
  }
  return images;
}

Result<ResolvedImage> Images::resolve(const ImageName& name, ImageSource& source) {
  std::unique_lock lock(mutex_);
  const ImageRecord known = names_.contains(name.full()) ? names_.at(name.full()) : ImageRecord{};
  lock.unlock();
  auto stored = content_.resolve(known.digest);
  if (stored && !known.root_digest.empty() && BERTH_TRY(source.root_digest()) == known.root_digest) {
    stored->root_digest = known.root_digest;
    return stored;
  }
  return resolve_image(source, node_platform(), !content_.unpacks());
}

/// From its return until the lease ends, no sweep takes any part of the image, even while its manifest is not here.
ImageLease Images::shield(const Image& image) {
  const std::scoped_lock locks(writing_, mutex_);
  loaded_.try_emplace(image.manifest.digest, std::make_shared<Image>(image));
  return lease(image.manifest.digest);
}

Result<> Images::fill(ImageSource& source) {
  const ResolvedImage resolved = BERTH_TRY(resolve_image(source, node_platform(), true));
  const ImageLease held = shield(resolved.image);
  return content_.add(resolved, source, {});
}

Result<ImageRecord> Images::add(const ImageName& name, ImageSource& source, const Progress& progress,
                                Scrutiny scrutiny) {
  if (content_.unpacks() && ::geteuid() != 0)
    return fail(Status::unavailable, "berthd must run as root to unpack images");
  const ResolvedImage resolved = BERTH_TRY(resolve(name, source));
  const Image& image = resolved.image;
  const std::string& digest = image.manifest.digest;
  if (!name.digest.empty() && name.digest != digest && name.digest != resolved.root_digest)
    return invalid("the image's digest is ", digest, ", which is not the one in its name");
  const ImageLease held = shield(image);
  BERTH_TRY(content_.add(resolved, source, progress, scrutiny));
  if (before_naming_) BERTH_TRY(before_naming_({name.full(), digest}));

  ImageRecord record{
      name.full(), digest, resolved.root_digest, image.config_blob.size, now_ms(), source.can_be_fetched_again()};
  for (const Layer& layer : image.layers) record.bytes += layer.size;
  const std::lock_guard writing(writing_);
  if (!record.pulled || !failpoint("unstored_pull"))
    BERTH_TRY(store_.commit({store::Change::put(record.name, record)}));
  const std::lock_guard lock(mutex_);
  // Losing its name counts as a use, since a backup may be copying it.
  if (names_.contains(record.name)) (void)lease(names_.at(record.name).digest);
  return names_[record.name] = record;
}

std::vector<ImageRecord> Images::list() {
  const std::lock_guard lock(mutex_);
  std::vector<ImageRecord> records;
  for (const auto& [name, record] : names_) records.push_back(record);
  return records;
}

Result<ImageRecord> Images::lookup(const std::string& text) const {
  const auto name = ImageName::parse(text);
  if (name && names_.contains(name->full())) return names_.at(name->full());
  const std::string digits = text.starts_with("sha256:") ? text : "sha256:" + text;
  for (const auto& [full, record] : names_) {
    if (digits.size() >= 7 + 12 && record.digest.starts_with(digits)) return record;
    if (name && (name->digest == record.digest || name->digest == record.root_digest)) return record;
  }
  if (!name) return name.error();
  return fail(Status::not_found, "there is no image ", name->familiar(),
              " here; get it with `berth image pull` or `berth image import`")
      .because(image_missing);
}

Result<std::shared_ptr<const Image>> Images::load(const std::string& digest) {
  if (const std::lock_guard lock(mutex_); loaded_.contains(digest)) return loaded_.at(digest);
  auto image = content_.load(digest);
  if (!image) return image.error().status == Status::not_found ? image.error().because(image_missing) : image.error();
  const std::lock_guard lock(mutex_);
  return loaded_[digest] = std::make_shared<Image>(image.take());
}

Result<ImageHandle> Images::leased(const std::string& digest, std::unique_lock<std::mutex>& lock, bool is_use) {
  if (!is_digest(digest) || (survivors_ && !survivors_->contains(digest)))
    return fail(Status::not_found, "there is no image ", printable(digest), " here").because(image_missing);
  const ImageLease held = leases_.take(digest, is_use);
  lock.unlock();
  const ImageHandle image = BERTH_TRY(load(digest));
  const auto both = std::make_shared<std::pair<ImageLease, ImageHandle>>(held, image);
  return ImageHandle(both, both->second.get());
}

Result<ImageHandle> Images::handle_of(const std::string& digest) {
  std::unique_lock lock(mutex_);
  return leased(digest, lock);
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const std::string& name) {
  std::unique_lock lock(mutex_);
  const ImageRecord record = BERTH_TRY(lookup(name));
  return std::pair(record, BERTH_TRY(leased(record.digest, lock).within(record.name)));
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const ImageId& pinned) {
  return std::pair(ImageRecord{pinned.name, pinned.digest}, BERTH_TRY(handle_of(pinned.digest)));
}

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
  Pruned pruned{BERTH_TRY(choose(kept))};
  kept.merge(retained_.held());
  std::map<std::string, ImageRecord> dropped;
  store::Changes changes;
  for (const std::string& name : pruned.names) {
    dropped.insert(names_.extract(name));
    changes.push_back(store::Change::erase<ImageRecord>(name));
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
  for (const std::string& path : *garbage) BERTH_TRY(remove_tree(path));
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
    const ImageRecord record = BERTH_TRY(lookup(name));
    const auto same = [&record](const auto& entry) { return entry.second.digest == record.digest; };
    if (in_use.contains(record.digest) && std::ranges::count_if(names_, same) == 1) {
      return fail(Status::conflict, "image ", name,
                  " is in use; end what runs it first (see `berth ps` and `berth jobs`)");
    }
    return Strings{record.name};
  });
}

Result<Pruned> Images::prune(bool unused_too) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    Strings unused;
    for (const auto& [name, record] : names_) {
      if (unused_too && !in_use.contains(record.digest)) unused.push_back(name);
    }
    return unused;
  });
}

Result<Pruned> Images::collect(int64_t before_ms) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    Strings oldest;
    for (const auto& [name, record] : names_) {
      const int64_t last_ms = std::max(record.added_ms, leases_.released_ms(record.digest));
      if (!record.pulled || in_use.contains(record.digest) || last_ms >= before_ms) continue;
      before_ms = last_ms;
      oldest = {name};
    }
    return oldest;
  });
}

Result<Pruned> Images::expire(int64_t before_ms) {
  return forget([](const std::set<std::string>& /*in_use*/) { return Strings{}; }, before_ms);
}

Result<LayersReply> Images::layers(const std::string& digest) {
  if (!content_.unpacks()) return fail(Status::unsupported, "a controller keeps only the blobs of its images");
  const ImageHandle image = BERTH_TRY(handle_of(digest));
  Strings folders;
  for (const Layer& layer : image->layers) {
    if (exists(folders.emplace_back(content_.layer_path(layer)))) continue;
    return fail(Status::failed, "layer ", folders.size(), " of the image is missing from ", parent_of(folders.back()),
                "; pull or import the image again on this node");
  }
  return LayersReply{visible_layers(std::move(folders))};
}

Result<BlobsReply> Images::blobs(const std::string& digest) {
  // Backends ask this every so often, to learn which of their own copies can go. That must not keep the image young.
  std::unique_lock lock(mutex_);
  const ImageHandle image = BERTH_TRY(leased(digest, lock, false));
  const auto describe = [this](const Descriptor& blob) {
    return Blob{blob.digest, blob.media_type, content_.blob_path(blob.digest)};
  };
  BlobsReply reply{describe(image->manifest), describe(image->config_blob), {}};
  for (const Layer& layer : image->layers) reply.layers.push_back(describe(layer));
  return reply;
}

Result<> Images::write_layer(const LayerTarRequest& request, const Deadline& deadline) {
  const ImageHandle image = BERTH_TRY(handle_of(request.digest));
  if (std::ranges::count(image->layers, request.layer, &Layer::digest) == 0)
    return fail(Status::not_found, "the image has no layer ", printable(request.layer));
  const Fd blob = BERTH_TRY(open_file(content_.blob_path(request.layer), O_RDONLY));
  FileReader packed(blob.get());
  return BERTH_TRY(decompress(packed))->drain([&](std::string_view piece) {
    return write_all(request.tar.get(), piece, deadline);
  });
}

Result<> Images::copy(const std::string& digest, const std::string& folder) {
  const Fd target = BERTH_TRY(open_file(folder, O_PATH | O_DIRECTORY));
  const LayersReply stack = BERTH_TRY(layers(digest));
  for (const std::string& layer : stack.folders) {
    const Fd source = BERTH_TRY(open_file(layer, O_PATH | O_DIRECTORY));
    BERTH_TRY(copy_tree(source.get(), target.get()));
  }
  return {};
}

}  // namespace berth::images
