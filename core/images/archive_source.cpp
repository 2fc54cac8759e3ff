// SPDX-License-Identifier: Apache-2.0
#include "core/images/archive_source.hpp"

#include "core/base/digest.hpp"
#include "core/images/decompress.hpp"
#include "core/model/syntax/platform.hpp"
#include "core/store/disk.hpp"
#include "internal/tar/tar_reader.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// Image archives keep everything this near the top, so a root tar's many files need no indexing.
constexpr ptrdiff_t max_indexed_slashes = 2;
constexpr size_t max_indexed_entries = 100'000;
constexpr size_t max_indexed_path = 512;

bool is_saved_layer(std::string_view path) {
  const auto [folder, name] = cut(path, '/');
  return name == "layer.tar" && is_digest(cat("sha256:", folder));
}

bool names_image(const std::string& written, const ImageName& name) {
  const auto parsed = ImageName::parse(written);
  return written == name.tag || (parsed && *parsed == name);
}

/// The one of `entries` that `labels(entry)` gives the wanted name, or the only one.
Result<Json> pick(const Json& entries, const ImageName& name, const std::function<Strings(const Json&)>& labels) {
  if (entries.size() == 1) return entries.at(0);
  Strings seen;
  for (const Json& entry : entries) {
    for (const std::string& label : labels(entry)) {
      if (names_image(label, name)) return entry;
      seen.push_back(printable(label));
    }
  }
  return invalid("the archive holds ", entries.size(), " images; import it under one of their names: ", join(seen));
}

/// What an entry of an OCI archive's index.json is called, the fullest form first.
Strings names_in(const Json& entry) {
  Strings found;
  for (const std::string_view key : {annotation::full_name, annotation::reference}) {
    if (const Json* label = entry["annotations"].find(key)) found.push_back(label->string());
  }
  return found;
}

Strings saved_names_in(const Json& entry) { return from_json<Strings>(entry["RepoTags"]).value_or({}); }

/// One of an archive's images, before its names are parsed.
struct ArchiveEntry {
  Strings names;
  std::string root;
};

class ArchiveSource : public ImageSource {
 public:
  explicit ArchiveSource(Fd file) : file_(std::move(file)) {}

  static Result<std::unique_ptr<ArchiveSource>> open(Reader& upload, const std::string& scratch_folder) {
    const auto write = [&upload](const PieceSink& take) { return read_unpacked(upload, take); };
    auto source = std::make_unique<ArchiveSource>(BERTH_TRY(store::spool(scratch_folder, write)));
    source->size_ = ::lseek(source->file_.get(), 0, SEEK_CUR);
    source->top_ = BERTH_TRY(source->find_top());
    BERTH_TRY(source->scan());
    return source;
  }

  Result<std::vector<ArchiveEntry>> list() {
    // Docker 25 leaves nameless images out of its index.json.
    if (is_oci() && BERTH_TRY(document("index.json"))["manifests"].size() > 0) return list_oci();
    if (!members_.contains("manifest.json")) {
      return invalid("the archive has no manifest.json, and no index.json with an image in it; ",
                     "if it is a root file system, import it");
    }
    const Json saved = BERTH_TRY(document("manifest.json"));
    if (!is_saved(saved)) return invalid("the archive's manifest.json lists no image");
    std::vector<ArchiveEntry> entries;
    for (const Json& image : saved) {
      std::string root = BERTH_TRY(manifest_of_saved(image));
      entries.push_back({saved_names_in(image), std::move(root)});
    }
    return entries;
  }

  Result<> load(const ImageName& name, const std::string& platform) {
    if (is_oci()) return load_oci(name);
    if (const auto saved = document("manifest.json"); saved && is_saved(*saved)) {
      root_ = BERTH_TRY(manifest_of_saved(BERTH_TRY(pick(*saved, name, saved_names_in))));
      return {};
    }
    if (text_of_member("version").value_or("").starts_with("Directory Transport Version:")) return load_skopeo_folder();
    if (has_blobs_ && top_.empty()) return invalid("the archive has blobs but no index.json; export it again");
    if (std::ranges::any_of(members_, [](const auto& member) { return is_saved_layer(member.first); }))
      return invalid("the archive has the layers of `docker save` but no manifest.json; save it again");
    return load_root(split(normalise_platform(platform), '/'));
  }

  Result<std::string> root() override { return root_; }
  [[nodiscard]] bool can_be_fetched_again() const override { return false; }

  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override {
    if (const auto made = made_up_.find(blob.digest); made != made_up_.end())
      return std::make_unique<StringReader>(made->second);
    const auto known = by_digest_.find(blob.digest);
    if (known != by_digest_.end()) return std::make_unique<FileReader>(reader(known->second));
    return std::make_unique<FileReader>(reader(BERTH_TRY(find(blob_folder_ + hex_of(blob.digest)))));
  }

  Result<std::unique_ptr<Reader>> open_manifest(const Descriptor& manifest) override {
    const auto in_skopeo_folder = find(hex_of(manifest.digest) + ".manifest.json");
    if (in_skopeo_folder) return std::make_unique<FileReader>(reader(*in_skopeo_folder));
    return open_blob(manifest);
  }

 private:
  struct Extent {
    int64_t offset = 0;
    int64_t size = 0;
    std::optional<std::string> link;
  };

  [[nodiscard]] bool is_oci() const {
    return members_.contains("oci-layout") || (members_.contains("index.json") && has_blobs_);
  }
  static bool is_saved(const Json& manifest) { return manifest.at(0).find("Layers") != nullptr; }

  [[nodiscard]] FileReader reader(const Extent& extent) const { return {file_.get(), extent.offset, extent.size}; }

  /// The innermost folder that holds all the files, with a slash after it. `tar -c FOLDER` puts an image there.
  Result<std::string> find_top() const {
    ::lseek(file_.get(), 0, SEEK_SET);
    TarReader tar(file_.get());
    std::optional<std::string> top;
    while (top != "") {
      const auto entry = BERTH_TRY(tar.next());
      if (!entry) break;
      if (S_ISDIR(entry->attributes.mode)) continue;
      if (!top) top = entry->path;
      top->erase(std::ranges::mismatch(*top, entry->path).in1, top->end());
      top->resize(top->rfind('/') + 1);
    }
    // Those are an OCI archive's own, when it has lost all else.
    return top == blob_folder_ ? "" : top.value_or("");
  }

  [[nodiscard]] std::string below_top(const std::string& path) const {
    return path.starts_with(top_) ? path.substr(top_.size()) : "";
  }

  Result<> scan() {
    ::lseek(file_.get(), 0, SEEK_SET);
    TarReader tar(file_.get());
    for (bool first = true;; first = false) {
      auto entry = BERTH_TRY(tar.next());
      if (!entry) has_end_marker_ = tar.saw_end_marker();
      if (!entry) return first ? invalid("the archive is empty") : Result<>();
      entry->path = below_top(entry->path);
      if (entry->hardlink) entry->hardlink = below_top(*entry->hardlink);
      if (tar.offset() + entry->size > size_ && entry->path.starts_with("blobs/"))
        return invalid("the archive is cut short");
      if (std::ranges::count(entry->path, '/') > max_indexed_slashes) continue;
      if (entry->path.size() + entry->symlink.size() + entry->hardlink.value_or("").size() > max_indexed_path) continue;
      has_blobs_ = has_blobs_ || entry->path.starts_with("blobs/sha256/");
      if (members_.size() >= max_indexed_entries) {
        // Only a root tar needs no index.
        if (has_blobs_ || entry->path == "manifest.json" || members_.contains("manifest.json"))
          return invalid("the archive has over ", max_indexed_entries,
                         " files, which is the limit for an archive of images");
        continue;
      }
      Extent& extent = members_[entry->path] = {tar.offset(), entry->size, entry->hardlink};
      // docker save writes a repeated layer as a link.
      if (!entry->symlink.empty()) extent.link = clean_path(cat(parent_of(entry->path), '/', entry->symlink));
    }
  }

  Result<Extent> find(const std::string& path) const {
    auto member = members_.find(clean_path(path));
    if (member != members_.end() && member->second.link) member = members_.find(*member->second.link);
    if (member == members_.end()) return invalid("the archive lacks ", printable(path), "; export it again");
    return member->second;
  }

  Result<std::string> text_of_member(const std::string& path) const {
    return reader(BERTH_TRY(find(path))).rest(max_document_bytes);
  }

  Result<Json> document(const std::string& path) const {
    return Json::parse(BERTH_TRY(text_of_member(path))).within(path);
  }

  Result<> load_skopeo_folder() {
    blob_folder_.clear();
    root_ = BERTH_TRY(text_of_member("manifest.json"));
    return {};
  }

  Result<> load_oci(const ImageName& name) {
    Json index = BERTH_TRY(document("index.json"));
    // Entries with one name, or with none, are one image for several platforms.
    bool several = false;
    for (const Json& entry : index["manifests"])
      several = several || names_in(entry) != names_in(index["manifests"].at(0));
    if (several) {
      Json chosen = BERTH_TRY(pick(index["manifests"], name, names_in));
      index.put("manifests", {}).append(std::move(chosen));
    }
    root_ = index.text();
    return {};
  }

  Result<std::vector<ArchiveEntry>> list_oci() {
    const Json index = BERTH_TRY(document("index.json"));
    std::map<std::string, Json> groups;  // By name, or else by digest.
    for (const Json& entry : index["manifests"]) {
      const bool is_attachment = entry["platform"]["os"].string() == "unknown" ||
                                 entry["annotations"].find("io.containerd.manifest.subject") != nullptr;
      if (is_attachment) continue;
      // The layout's own annotation may hold just a tag, which names nothing here.
      const Strings names = names_in(entry);
      const bool is_named = !names.empty() && names.front().find_first_of("/:") != std::string::npos;
      const std::string digest = BERTH_TRY(read_descriptor(entry).within("index.json")).digest;
      groups[is_named ? names.front() : digest].append(entry);
    }
    std::vector<ArchiveEntry> entries;
    for (const auto& [name, group] : groups) {
      const Descriptor first = BERTH_TRY(read_descriptor(group.at(0)));
      std::string root = group.size() > 1 ? write_index(group) : BERTH_TRY(read_verified(open_blob(first), first));
      Strings names = is_digest(name) ? Strings{} : Strings{name};
      const auto same = std::ranges::find(entries, root, &ArchiveEntry::root);
      if (same != entries.end()) same->names.insert(same->names.end(), names.begin(), names.end());
      if (same == entries.end()) entries.push_back({std::move(names), std::move(root)});
    }
    if (entries.empty()) return invalid("the archive's index.json lists no image");
    return entries;
  }

  Result<std::string> manifest_of_saved(const Json& image) {
    std::vector<Descriptor> layers;
    for (const Json& path : image["Layers"])
      layers.push_back(BERTH_TRY(describe_layer(BERTH_TRY(find(path.string())))));
    return make_manifest(BERTH_TRY(text_of_member(image["Config"].string())), layers);
  }

  Result<> load_root(Strings platform) {
    // It has no digest that would show what is missing.
    if (!has_end_marker_) return invalid("the archive is cut short: it has no end marker");
    const Descriptor layer = BERTH_TRY(describe_layer({0, size_, {}}));
    if (platform.size() < 2) platform = split(node_platform(), '/');
    const Json rootfs = Json::object({{"type", "layers"}, {"diff_ids", to_json(Strings{layer.digest})}});
    const Json config = Json::object(
        {{"architecture", platform[1]}, {"os", platform[0]}, {"config", Json::object()}, {"rootfs", rootfs}});
    root_ = make_manifest(config.text(), {layer});
    return {};
  }

  Result<Descriptor> describe_layer(const Extent& extent) {
    if (described_.contains(extent.offset)) return described_.at(extent.offset);
    Digester digester;
    std::optional<Compression> compression;
    BERTH_TRY(reader(extent).drain([&](std::string_view piece) -> Result<> {
      if (!compression) compression = sniff_compression(piece);
      digester.add(piece);
      return {};
    }));
    const char* suffix = compression == Compression::gzip ? "+gzip" : compression == Compression::zstd ? "+zstd" : "";
    Descriptor layer{cat(media::oci_layer, suffix), digester.finish(), extent.size};
    by_digest_[layer.digest] = extent;
    return described_[extent.offset] = layer;
  }

  std::string make_manifest(const std::string& config, const std::vector<Descriptor>& layers) {
    const Descriptor described{std::string(media::oci_config), digest_of(config), std::ssize(config)};
    made_up_[described.digest] = config;
    return write_manifest(described, layers);
  }

  Fd file_;
  int64_t size_ = 0;
  std::string top_;
  std::string blob_folder_ = "blobs/sha256/";
  bool has_blobs_ = false;
  bool has_end_marker_ = false;
  std::map<std::string, Extent> members_;
  std::map<std::string, Extent> by_digest_;
  std::map<int64_t, Descriptor> described_;  ///< Layers, by offset. Images may share them.
  StringMap made_up_;
  std::string root_;
};

class OneOfArchive : public ImageSource {
 public:
  OneOfArchive(std::shared_ptr<ArchiveSource> archive, std::string root)
      : archive_(std::move(archive)), root_(std::move(root)) {}

  Result<std::string> root() override { return root_; }
  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override { return archive_->open_blob(blob); }
  [[nodiscard]] bool can_be_fetched_again() const override { return false; }

 private:
  std::shared_ptr<ArchiveSource> archive_;
  std::string root_;
};

}  // namespace

Result<std::unique_ptr<ImageSource>> open_archive(Reader& upload, const std::string& scratch_folder,
                                                  const ImageName& name, const std::string& platform) {
  auto source = BERTH_TRY(ArchiveSource::open(upload, scratch_folder));
  BERTH_TRY(source->load(name, platform));
  return source;
}

Result<std::vector<ArchivedImage>> open_archived_images(Reader& upload, const std::string& scratch_folder) {
  const std::shared_ptr<ArchiveSource> archive = BERTH_TRY(ArchiveSource::open(upload, scratch_folder));
  const std::vector<ArchiveEntry> entries = BERTH_TRY(archive->list());
  std::vector<ArchivedImage> found;
  for (const ArchiveEntry& entry : entries) {
    std::vector<ImageName> names;
    for (const std::string& name : entry.names) names.push_back(BERTH_TRY(ImageName::parse(name)));
    found.push_back({std::move(names), std::make_unique<OneOfArchive>(archive, entry.root)});
  }
  return found;
}

}  // namespace berth::images
