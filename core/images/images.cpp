#include "core/images/images.hpp"

#include "core/images/decompress.hpp"
#include "core/images/layer.hpp"
#include "core/model/assignment.hpp"
#include "core/model/container.hpp"
#include "core/model/identity.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "support/tree_copy.hpp"

namespace berth {

Result<std::unique_ptr<Images>> Images::open(const std::string& folder, Store& store, Keep keep,
                                             int64_t max_layer_bytes) {
  auto images = std::make_unique<Images>(BERTH_TRY(Content::open(folder, keep, max_layer_bytes)), store);
  const auto records = BERTH_TRY(store.load<ImageRecord>());
  for (const ImageRecord& record : records) {
    images->names_[record.name] = record;
    images->note_use(record.digest);
  }
  return images;
}

Result<ImageRecord> Images::add(const ImageName& name, ImageSource& source, const Progress& progress) {
  if (content_.unpacks() && ::geteuid() != 0)
    return fail(Status::unavailable, "berthd must run as root to unpack images");
  const ResolvedImage resolved = BERTH_TRY(resolve_image(source, node_platform(), !content_.unpacks()));
  const std::string& digest = resolved.image.manifest.digest;
  if (!name.digest.empty() && name.digest != digest && name.digest != resolved.root_digest) {
    return invalid("its digest is ", digest, ", which is not the one in its name");
  }
  std::unique_lock lock(mutex_);
  const ImageHandle held = loaded_.try_emplace(digest, std::make_shared<Image>(resolved.image)).first->second;
  lock.unlock();
  BERTH_TRY(content_.add(resolved, source, progress));
  if (before_naming_) BERTH_TRY(before_naming_({name.full(), digest}));

  ImageRecord record{
      name.full(), digest, resolved.root_digest, held->config_blob.size, now_ms(), source.can_be_fetched_again()};
  for (const Layer& layer : held->layers) record.bytes += layer.size;
  lock.lock();
  BERTH_TRY(store_.commit({Change::put(record.name, record)}));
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
              " here; get it with `berth image pull` or `berth image import`");
}

Result<ImageHandle> Images::load(const std::string& digest) {
  if (const auto found = loaded_.find(digest); found != loaded_.end()) return found->second;
  Image image = BERTH_TRY(content_.load(digest));
  return loaded_[digest] = std::make_shared<Image>(std::move(image));
}

Result<ImageHandle> Images::handle_of(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  return load(digest);
}

void Images::note_use(const std::string& digest) {
  const std::lock_guard lock(use_mutex_);
  used_ms_[digest] = now_ms();
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const ImageRecord record = BERTH_TRY(lookup(name));
  note_use(record.digest);
  return std::pair(record, BERTH_TRY(load(record.digest)));
}

Result<std::pair<ImageRecord, ImageHandle>> Images::find(const ImageId& pinned) {
  return std::pair(ImageRecord{pinned.name, pinned.digest}, BERTH_TRY(handle_of(pinned.digest)));
}

// Handles are counted before the records are read: a starting instance drops its handle only once it is stored.
Result<std::set<std::string>> Images::digests_in_use() {
  std::set<std::string> digests;
  for (const auto& [digest, handle] : loaded_) {
    if (handle.use_count() > 1) digests.insert(digest);
  }
  const auto instances = BERTH_TRY(store_.load<InstanceRecord>());
  for (const InstanceRecord& instance : instances) digests.insert(instance.image_digest);
  const auto containers = BERTH_TRY(store_.load<ContainerRecord>());
  for (const ContainerRecord& container : containers) digests.insert(container.image_digest);
  const auto pending = BERTH_TRY(store_.load<PendingJob>());
  for (const PendingJob& job : pending) digests.insert(job.image.value_or(ImageId{}).digest);
  const auto assignments = BERTH_TRY(store_.load<Assignment>());
  for (const Assignment& assignment : assignments) digests.insert(assignment.version.image.digest);
  const auto services = BERTH_TRY(store_.load<ServiceRecord>());
  for (const ServiceRecord& service : services) {
    digests.insert({service.current.image.digest, service.previous.value_or(service.current).image.digest});
  }
  return digests;
}

Result<std::set<std::string>> Images::wanted() {
  const std::lock_guard lock(mutex_);
  std::set<std::string> digests = BERTH_TRY(digests_in_use());
  for (const auto& [name, record] : names_) digests.insert(record.digest);
  return digests;
}

Result<Pruned> Images::forget(const std::function<Result<Strings>(const std::set<std::string>&)>& choose) {
  std::unique_lock lock(mutex_);
  std::set<std::string> kept = BERTH_TRY(digests_in_use());
  Pruned pruned{BERTH_TRY(choose(kept))};
  Changes changes;
  for (const std::string& name : pruned.names) changes.push_back(Change::erase<ImageRecord>(name));
  if (!changes.empty()) BERTH_TRY(store_.commit(std::move(changes)));
  for (const std::string& name : pruned.names) names_.erase(name);

  for (const auto& [name, record] : names_) kept.insert(record.digest);
  const auto goes = [&kept](const auto& entry) { return !kept.contains(entry.first); };
  std::erase_if(loaded_, goes);
  {
    const std::lock_guard uses(use_mutex_);
    std::erase_if(used_ms_, goes);
  }
  std::vector<const Image*> needed;
  for (const std::string& digest : kept) {
    // An instance of a backend that keeps its own images has a digest that is not ours.
    const auto image = load(digest);
    if (image) needed.push_back(image->get());
    if (!image && image.error().status != Status::not_found) return image.error();
  }
  const Strings garbage = BERTH_TRY(content_.set_aside_all_but(needed));
  lock.unlock();
  for (const std::string& path : garbage) BERTH_TRY(remove_tree(path));
  pruned.entries = garbage.size();
  return pruned;
}

Result<Pruned> Images::remove(const std::string& name) {
  return forget([&](const std::set<std::string>& in_use) -> Result<Strings> {
    const ImageRecord record = BERTH_TRY(lookup(name));
    const auto same = [&record](const auto& entry) { return entry.second.digest == record.digest; };
    if (in_use.contains(record.digest) && std::count_if(names_.begin(), names_.end(), same) == 1) {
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
    const std::lock_guard lock(use_mutex_);
    Strings oldest;
    for (const auto& [name, record] : names_) {
      const int64_t last_ms = std::max(record.added_ms, used_ms_[record.digest]);
      if (!record.pulled || in_use.contains(record.digest) || last_ms >= before_ms) continue;
      before_ms = last_ms;
      oldest = {name};
    }
    return oldest;
  });
}

Result<LayersReply> Images::layers(const std::string& digest) {
  if (!content_.unpacks()) return fail(Status::unsupported, "a controller keeps only the blobs of its images");
  const ImageHandle image = BERTH_TRY(handle_of(digest));
  Strings folders;
  for (const Layer& layer : image->layers) folders.push_back(content_.layer_path(layer));
  return LayersReply{visible_layers(std::move(folders))};
}

Result<BlobsReply> Images::blobs(const std::string& digest) {
  const ImageHandle image = BERTH_TRY(handle_of(digest));
  const auto describe = [this](const Descriptor& blob) {
    return Blob{blob.digest, blob.media_type, content_.blob_path(blob.digest)};
  };
  BlobsReply reply{describe(image->manifest), describe(image->config_blob), {}};
  for (const Layer& layer : image->layers) reply.layers.push_back(describe(layer));
  return reply;
}

Result<> Images::write_layer(const LayerTarRequest& request, const Deadline& deadline) {
  const ImageHandle image = BERTH_TRY(handle_of(request.digest));
  const auto wanted = [&request](const Layer& layer) { return layer.digest == request.layer; };
  if (std::none_of(image->layers.begin(), image->layers.end(), wanted)) {
    return fail(Status::not_found, "the image has no layer ", printable(request.layer));
  }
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

}  // namespace berth
