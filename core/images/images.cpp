// SPDX-License-Identifier: Apache-2.0
#include "core/images/images.hpp"

#include "core/images/decompress.hpp"
#include "core/images/empty_image.hpp"
#include "core/images/layer.hpp"
#include "core/model/assignment.hpp"
#include "internal/failpoint.hpp"
#include "internal/tree_copy.hpp"
#include "support/files.hpp"
#include "support/tar_writer.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

Strings platforms_in(const std::vector<ImageRecord>& records) {
  Strings platforms;
  for (const ImageRecord& record : records) platforms.push_back(record.platform);
  return platforms;
}

/// Where nothing was asked for and none will do, it is for the choice of a backend to say why.
Result<ImageRecord> pick_record(const std::vector<ImageRecord>& records, const PlatformChoice& choice) {
  const Strings here = platforms_in(records);
  const ImageRecord& first = records.front();
  const auto best = choice.best_of(here);
  const auto offered = choice.best_of(first.offered);
  // What the work gets must not depend on which platforms other work has pulled.
  const bool can_improve = first.pulled && offered && !contains(choice.runnable, "") &&
                           (!best || choice.rank(first.offered[*offered]) < choice.rank(here[*best]));
  if (!can_improve && (best || choice.asked.empty())) return records[best.value_or(0)];
  const std::string wanted = printable(can_improve ? first.offered[*offered] : choice.asked);
  const std::string problem = cat("image ", first.name, " is here for ", printable(join(here)), ", not ", wanted);
  if (!first.pulled)
    return invalid(problem, offered ? "; import it again with --platform" : "").because(other_platform);
  return fail(Status::not_found, problem, "; get that with `berth image pull --platform`").because(image_missing);
}

/// Whether resolving its source again, unchanged, would lead to it.
bool is_best_offered(const ImageRecord& record, const PlatformChoice& choice) {
  if (std::ranges::count(normalise_platform(choice.asked), '/') > 1) return false;  // No variant is on record.
  const auto best = choice.best_of(record.offered);
  return best ? record.offered[*best] == record.platform : choice.rank(record.platform) == 0;
}

ImageRecord record_of(const Image& image) {
  const std::string& digest = image.manifest.digest;
  ImageRecord record{digest, digest, digest, image.config_blob.size, now_ms(), false, image.platform};
  for (const Layer& layer : image.layers) record.bytes += layer.size;
  return record;
}

ImageRecord without_name(ImageRecord record) {
  record.name = record.digest;
  record.offered.clear();
  record.extra = false;
  return record;
}

}  // namespace

std::optional<ImageName> ImageRecord::parsed_name() const {
  auto parsed = ImageName::parse(name);
  return parsed && !is_nameless() ? std::optional(parsed.take()) : std::nullopt;
}

std::string ImageRecord::label() const {
  const auto parsed = parsed_name();
  return parsed ? parsed->familiar() : name;
}

Result<std::unique_ptr<Images>> Images::open(const std::string& folder, store::Store& store, Keep keep,
                                             int64_t max_layer_bytes) {
  auto images = std::make_unique<Images>(BERTH_TRY(Content::open(folder, keep, max_layer_bytes)), store);
  const auto records = BERTH_TRY(store.load<ImageRecord>());
  for (const ImageRecord& record : records) {
    std::string& platform = (images->names_[record.key()] = record).platform;
    if (platform.empty()) platform = images->content_.load(record.digest).value_or({}).platform;
    (void)images->lease(record.digest);  // The daemon's start counts as a use.
  }
  return images;
}

Result<ResolvedImage> Images::resolve(const std::string& full_name, ImageSource& source, const PlatformChoice& choice) {
  std::unique_lock lock(mutex_);
  const std::vector<ImageRecord> records = records_of(full_name);
  lock.unlock();
  const auto known = std::ranges::find_if(records, [&](const ImageRecord& it) { return is_best_offered(it, choice); });
  auto stored = content_.resolve(known != records.end() ? known->digest : "");
  if (stored && !known->root_digest.empty() && BERTH_TRY(source.root_digest()) == known->root_digest) {
    std::tie(stored->root_digest, stored->offered) = std::tie(known->root_digest, known->offered);
    return stored;
  }
  return resolve_image(source, choice);
}

/// From its return until the lease ends, no sweep takes any part of the image, even while its manifest is not here.
ImageLease Images::shield(const Image& image) {
  const std::scoped_lock locks(writing_, mutex_);
  loaded_.try_emplace(image.manifest.digest, std::make_shared<Image>(image));
  return lease(image.manifest.digest);
}

Result<> Images::fill(ImageSource& source, Scrutiny scrutiny) {
  const ResolvedImage resolved = BERTH_TRY(resolve_image(source));
  const ImageLease held = shield(resolved.image);
  return content_.add(resolved, source, {}, scrutiny);
}

Result<ImageLease> Images::provide_empty() {
  EmptyImage source;
  const ImageLease held = lease(EmptyImage::id().digest);
  if (!find(EmptyImage::id()) || !content_.load(EmptyImage::id().digest)) BERTH_TRY(fill(source));
  return held;
}

Result<ImageRecord> Images::add(const Naming& naming, ImageSource& source, const Progress& progress, Scrutiny scrutiny,
                                const PlatformChoice& choice) {
  if (content_.unpacks() && ::geteuid() != 0)
    return fail(Status::unavailable, "berthd must run as root to unpack images");
  const std::optional<ImageName>& name = naming.name;
  const ResolvedImage resolved = BERTH_TRY(resolve(name ? name->full() : "", source, choice));
  const Image& image = resolved.image;
  const std::string& digest = image.manifest.digest;
  if (name && !name->digest.empty() && name->digest != digest && name->digest != resolved.root_digest)
    return invalid("the image's digest is ", digest, ", which is not the one in its name");
  const ImageLease held = shield(image);
  BERTH_TRY(content_.add(resolved, source, progress, scrutiny));

  ImageRecord record = record_of(image);
  if (name) std::tie(record.name, record.offered) = std::pair(name->full(), resolved.offered);
  record.root_digest = resolved.root_digest;
  record.pulled = source.can_be_fetched_again();
  std::tie(record.parent, record.source, record.builder) = std::tie(naming.parent, naming.source, naming.builder);
  if (before_naming_) BERTH_TRY(before_naming_({record.name, digest}));
  return store_name(std::move(record), naming.displaced);
}

Result<ImageRecord> Images::add_name(const ImageName& name, ImageRecord image) {
  const ImageHandle held = BERTH_TRY(hold(image.digest));
  if (image.name == name.full()) return image;
  image.name = name.full();
  image.added_ms = now_ms();
  image.pulled = image.extra = false;
  image.source = image.builder = "";
  return store_name(std::move(image), Displaced::kept);
}

// It replaces all that the name stood for, but for the other platforms of the same index.
Result<ImageRecord> Images::store_name(ImageRecord record, Displaced displaced) {
  const std::lock_guard writing(writing_);
  std::unique_lock lock(mutex_);
  std::vector<ImageRecord> replaced = records_of(record.name);
  std::erase_if(replaced, [&record](const ImageRecord& old) {
    const bool stays =
        old.root_digest == record.root_digest && old.platform != record.platform && old.digest != record.digest;
    record.extra = record.extra || (stays && !old.extra);
    return stays;
  });
  std::vector<ImageRecord> added;
  for (const ImageRecord& old : replaced) {
    const auto is_other_name = [&old](const ImageRecord& it) { return it.digest == old.digest && it.name != old.name; };
    if (displaced == Displaced::kept && old.digest != record.digest && records_where(is_other_name).empty())
      added.push_back(without_name(old));
  }
  for (const auto& [key, same] : names_) {
    if (same.digest != record.digest) continue;
    if (record.is_nameless()) return same;
    if (record.parent.empty()) record.parent = same.parent;
    if (same.is_nameless()) replaced.push_back(same);
  }
  added.push_back(record);
  lock.unlock();
  store::Changes changes;
  for (const ImageRecord& it : added) changes.push_back(store::Change::put(it.key(), it));
  for (const ImageRecord& old : replaced)
    if (old.key() != record.key()) changes.push_back(store::Change::erase<ImageRecord>(old.key()));
  if (!record.pulled || !failpoint("unstored_pull")) BERTH_TRY(store_.commit(changes));
  lock.lock();
  for (const ImageRecord& old : replaced) {
    (void)lease(old.digest);  // Losing its name counts as a use, since a backup may be copying it.
    names_.erase(old.key());
  }
  for (const ImageRecord& it : added) names_[it.key()] = it;
  return record;
}

std::vector<ImageRecord> Images::list() {
  const std::lock_guard lock(mutex_);
  std::vector<ImageRecord> records;
  for (const auto& [name, record] : names_) records.push_back(record);
  return records;
}

std::vector<ImageRecord> Images::records_of(const std::string& full_name) const {
  std::vector<ImageRecord> records;
  for (auto it = names_.lower_bound(full_name); it != names_.end() && it->second.name == full_name; ++it)
    records.push_back(it->second);
  return records;
}

std::vector<ImageRecord> Images::records_where(const std::function<bool(const ImageRecord&)>& fits) const {
  std::vector<ImageRecord> records;
  for (const auto& [key, record] : names_)
    if (fits(record)) records.push_back(record);
  return records;
}

Result<Match> Images::match(const std::string& text) {
  const std::string prefix = text.starts_with("sha256:") ? text : "sha256:" + text;
  const auto name = ImageName::parse(text);
  std::unique_lock lock(mutex_);
  if (name && !is_digest(prefix)) {
    std::vector<ImageRecord> named = records_of(name->full());
    if (named.empty() && !name->digest.empty()) {
      named = records_where([&name](const ImageRecord& it) {
        const auto own = it.digest == name->digest || it.root_digest == name->digest ? it.parsed_name() : std::nullopt;
        return own && own->registry == name->registry && own->repository == name->repository;
      });
    }
    if (!named.empty()) return Match{std::move(named)};
  }
  // With fewer, a name such as `db` would now and then find some other image.
  constexpr size_t fewest_digits = 4;
  const auto found = records_where(
      [&](const ImageRecord& it) { return text.size() >= fewest_digits && it.digest.starts_with(prefix); });
  lock.unlock();
  if (!name) return name.error();
  if (!found.empty() && std::ranges::count(found, found.front().digest, &ImageRecord::digest) != std::ssize(found))
    return invalid("more than one image has a digest that begins with ", quote(text));
  if (!found.empty()) return Match{found, true};
  if (is_digest(prefix) && leases_.held().contains(prefix)) {
    if (const auto image = hold(prefix)) return Match{{record_of(**image)}, true};
  }
  return fail(Status::not_found, "there is no image ", is_digest(prefix) ? prefix : name->familiar(), " here")
      .because(image_missing);
}

Result<std::vector<ImageRecord>> Images::lookup(const std::string& text) const {
  const auto name = ImageName::parse(text);
  if (auto named = name ? records_of(name->full()) : std::vector<ImageRecord>(); !named.empty()) return named;
  const std::string digits = text.starts_with("sha256:") ? text : "sha256:" + text;
  for (const auto& [key, record] : names_) {
    if ((digits.size() >= 7 + 12 && record.digest.starts_with(digits)) || (name && name->digest == record.digest))
      return std::vector{record};
    if (name && name->digest == record.root_digest) return records_of(record.name);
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

Result<ImageHandle> Images::leased(const std::string& digest, std::unique_lock<std::mutex>& lock, Purpose purpose) {
  if (!is_digest(digest) || (survivors_ && !survivors_->contains(digest)))
    return fail(Status::not_found, "there is no image ", printable(digest), " here").because(image_missing);
  const ImageLease held = (purpose == Purpose::reading ? retained_ : leases_).take(digest, purpose == Purpose::use);
  lock.unlock();
  const ImageHandle image = BERTH_TRY(load(digest));
  const auto both = std::make_shared<std::pair<ImageLease, ImageHandle>>(held, image);
  return ImageHandle(both, both->second.get());
}

Result<ImageHandle> Images::handle_of(const std::string& digest) {
  std::unique_lock lock(mutex_);
  return leased(digest, lock);
}

Result<ImageHandle> Images::hold(const std::string& digest) {
  std::unique_lock lock(mutex_);
  return leased(digest, lock, Purpose::reading);
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const std::string& name, const PlatformChoice& choice) {
  if (name.empty()) return find(EmptyImage::id());
  std::unique_lock lock(mutex_);
  const ImageRecord record = BERTH_TRY(pick_record(BERTH_TRY(lookup(name)), choice));
  return std::pair(record, BERTH_TRY(leased(record.digest, lock).within(record.name)));
}

Result<std::vector<ImageRecord>> Images::find_all(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return lookup(name);
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const ImageId& pinned) {
  return std::pair(ImageRecord{pinned.name, pinned.digest}, BERTH_TRY(handle_of(pinned.digest)));
}

Result<ImageRecord> Images::keep_nameless(ImageRecord image) {
  const ImageHandle held = BERTH_TRY(hold(image.digest));
  const ImageRecord record = without_name(std::move(image));
  const std::lock_guard writing(writing_);
  BERTH_TRY(store_.commit({store::Change::put(record.key(), record)}));
  const std::lock_guard lock(mutex_);
  return names_[record.key()] = record;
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
  const ImageHandle image = BERTH_TRY(leased(digest, lock, Purpose::upkeep));
  const auto describe = [this](const Descriptor& blob) {
    return Blob{blob.digest, blob.media_type, content_.blob_path(blob.digest)};
  };
  BlobsReply reply{describe(image->manifest), describe(image->config_blob), {}};
  for (const Layer& layer : image->layers) reply.layers.push_back(describe(layer));
  return reply;
}

Result<> Images::write_layer(const LayerTarRequest& request, const Deadline& deadline) {
  const ImageHandle image = BERTH_TRY(handle_of(request.digest));
  const auto layer = std::ranges::find(image->layers, request.layer, &Layer::digest);
  if (layer == image->layers.end()) return fail(Status::not_found, "the image has no layer ", printable(request.layer));
  const Fd blob = BERTH_TRY(open_file(content_.blob_path(request.layer), O_RDONLY));
  const auto send = [&](std::string_view piece) { return write_all(request.tar.get(), piece, deadline); };
  if (!layer->file.empty()) {
    TarWriter tar(send);
    BERTH_TRY(tar.add(layer->file, {.mode = S_IFREG | lone_file_mode}, blob.get()));
    return tar.finish();
  }
  FileReader packed(blob.get());
  return BERTH_TRY(decompress(packed))->drain(send);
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
