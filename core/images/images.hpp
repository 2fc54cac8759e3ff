// SPDX-License-Identifier: Apache-2.0
// core/images: gets images from registries and archives, and keeps them for as long as they are named or leased.
#pragma once

#include "core/images/content.hpp"
#include "core/images/leases.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/store/store.hpp"

namespace berth::images {

/// A name for an image, as it is stored and shown. A name has one for each platform that was taken from its index.
/// An image that is kept with no name has its digest in place of one.
struct ImageRecord {
  static constexpr std::string_view kind = record_kinds::image;

  std::string name;
  std::string digest;       ///< Of the manifest for this platform.
  std::string root_digest;  ///< Of the index or manifest that the name led to.
  int64_t bytes = 0;        ///< Of its blobs.
  int64_t added_ms = 0;
  bool pulled = false;  ///< From a registry or a controller, so it can be had again.
  std::string platform;
  Strings offered;      ///< All the platforms under `root_digest`. Empty if that is not known.
  bool extra = false;   ///< It came beside another platform of the same name.
  std::string parent;   ///< The digest of the image that it was made from, if that was done here.
  std::string source;   ///< If it was built under this name: as in BuildResult.
  std::string builder;  ///< The project whose token built it.

  [[nodiscard]] std::string key() const { return extra ? cat(name, ' ', platform) : name; }
  [[nodiscard]] bool is_nameless() const { return name == digest; }
  /// Nothing if it is nameless.
  [[nodiscard]] std::optional<ImageName> parsed_name() const;
  /// Its familiar name, or else its digest.
  [[nodiscard]] std::string label() const;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, name, digest, root_digest, bytes, added_ms);
    field.always("pulled", pulled);
    BERTH_FIELDS(field.optional, platform, offered, extra, parent, source, builder);
  }
};

inline constexpr Cause image_missing{"image_missing"};

/// What becomes of an image whose last name passes to another.
enum class Displaced {
  dropped,  ///< Its content goes at the next sweep that finds it unleased.
  kept,     ///< It stays, nameless, until it is removed or pruned.
};

/// How an image is to be put on record.
struct Naming {
  Naming(std::optional<ImageName> its_name, Displaced its_displaced)
      : name(std::move(its_name)), displaced(its_displaced) {}
  Naming(const ImageName& its_name) : Naming(its_name, Displaced::dropped) {}

  std::optional<ImageName> name;  ///< Without one it is kept nameless, unless it has a name already.
  Displaced displaced;
  std::string parent;
  std::string source;
  std::string builder;
};

/// What a name or a digest stands for.
struct Match {
  std::vector<ImageRecord> records;  ///< A name's platforms, or all the names of the image with that digest.
  bool by_digest = false;
};

/// It is also a lease on the image.
using ImageHandle = std::shared_ptr<const Image>;

struct Pruned {
  Strings names;
  size_t entries = 0;                ///< Blobs and layers.
  Strings warnings;                  ///< About the damaged images that remain.
  std::vector<ImageRecord> records;  ///< Those that were dropped.
  Strings digests;                   ///< Of the images that have no record left.
  int64_t bytes = 0;                 ///< That were freed on the disk.

  void fields(auto& field) {
    BERTH_FIELDS(field.always, names, entries);
    field.optional("warnings", warnings);
  }
};

/// A daemon's images. Any thread. Only what adds or removes one waits for another thread's work on the disk or the
/// store.
class Images {
 public:
  static Result<std::unique_ptr<Images>> open(const std::string& folder, store::Store& store,
                                              Keep keep = Keep::unpacked,
                                              int64_t max_layer_bytes = usual_max_layer_bytes);
  Images(Content content, store::Store& store) : content_(std::move(content)), store_(store) {}

  [[nodiscard]] const Content& content() const { return content_; }
  [[nodiscard]] std::string scratch() const { return content_.scratch(); }
  /// `check` runs between an image's content being added and its being named, and can fail that. Set it before any use.
  void before_naming(std::function<Result<>(const ImageId&)> check) { before_naming_ = std::move(check); }
  /// Also repairs whatever damage it finds in what is here of that image.
  Result<ImageRecord> add(const Naming& naming, ImageSource& source, const Progress& progress = {},
                          Scrutiny scrutiny = Scrutiny::stamps, const PlatformChoice& choice = {});
  /// Gives another name to an image that is here. One that it displaces is kept.
  Result<ImageRecord> add_name(const ImageName& name, ImageRecord image);
  /// For an image that is about to lose its last name, and is to stay.
  Result<ImageRecord> keep_nameless(ImageRecord image);
  /// Adds only the content, for an image that has a name or a lease without being here.
  Result<> fill(ImageSource& source, Scrutiny scrutiny = Scrutiny::stamps);
  /// Work with no image is given one with no files. This makes sure that it is here, for as long as the lease lasts.
  Result<ImageLease> provide_empty();

  std::vector<ImageRecord> list();
  /// By name, or by at least twelve digits of the digest. No name at all means the empty image. If a pull could bring a
  /// better platform than is here, and the choice does not take any at all, it fails with `image_missing`.
  Result<std::pair<ImageRecord, ImageHandle>> find(const std::string& name, const PlatformChoice& choice = {});
  /// Every platform that is here under what find() takes.
  Result<std::vector<ImageRecord>> find_all(const std::string& name);
  /// By digest, whatever has become of the name.
  Result<std::pair<ImageRecord, ImageHandle>> find(const ImageId& pinned);

  /// By Docker's rules: a name, or else a prefix of just one image's digest. A whole digest also finds an image that
  /// has only leases. Fails with `image_missing`.
  Result<Match> match(const std::string& text);
  /// Like find(), but it neither counts as a use nor keeps the image's names from being removed.
  Result<ImageHandle> hold(const std::string& digest);

  /// Refuses to take the last name from an image that is leased.
  Result<Pruned> remove(const std::string& name);
  /// Likewise with Status::conflict, unless `even_if_leased`. It passes over a record that has since been replaced.
  Result<Pruned> remove(const std::vector<ImageRecord>& records, bool even_if_leased);
  /// Drops the records that are `unwanted` and whose images have no lease, and deletes the content that has neither.
  Result<Pruned> prune(const std::function<bool(const ImageRecord&)>& unwanted);
  /// Prunes. It first drops the name of the pulled image that was used longest ago, if that was before `before_ms`.
  Result<Pruned> collect(int64_t before_ms);
  /// Deletes content that has had no name and no lease since `before_ms`.
  Result<Pruned> expire(int64_t before_ms);
  ImageLease lease(const std::string& digest) { return leases_.take(digest); }
  /// Keeps the content, as a lease does, but lets its names be removed.
  ImageLease retain(const std::string& digest) { return retained_.take(digest); }

  std::set<std::string> leased_digests() { return leases_.held(); }
  /// The digests of all that has a name or a lease, or has had one since that time.
  std::set<std::string> wanted(int64_t since_ms = INT64_MAX);

  Result<LayersReply> layers(const std::string& digest);
  Result<BlobsReply> blobs(const std::string& digest);
  Result<> write_layer(const LayerTarRequest& request, const Deadline& deadline);
  Result<> copy(const std::string& digest, const std::string& folder);

 private:
  /// Gives the keys of the records to drop. It runs under `mutex_`.
  using Choice = std::function<Result<Strings>(const std::set<std::string>& in_use)>;

  /// Only a use keeps an image young, and reading it does not keep it from being removed.
  enum class Purpose { use, upkeep, reading };

  Result<ImageHandle> handle_of(const std::string& digest);
  /// Unlocks `lock`, which is on `mutex_`.
  Result<ImageHandle> leased(const std::string& digest, std::unique_lock<std::mutex>& lock,
                             Purpose purpose = Purpose::use);
  Result<std::shared_ptr<const Image>> load(const std::string& digest);
  /// These three need `mutex_`.
  [[nodiscard]] std::vector<ImageRecord> records_of(const std::string& full_name) const;
  Result<std::vector<ImageRecord>> lookup(const std::string& text) const;
  [[nodiscard]] std::vector<ImageRecord> records_where(const std::function<bool(const ImageRecord&)>& fits) const;

  Result<ResolvedImage> resolve(const std::string& full_name, ImageSource& source, const PlatformChoice& choice);
  Result<ImageRecord> store_name(ImageRecord record, Displaced displaced);
  ImageLease shield(const Image& image);
  Result<Pruned> forget(const Choice& choose, int64_t spared_since_ms = INT64_MAX);
  Result<Strings> set_aside(const std::set<std::string>& kept, Strings& warnings);

  const Content content_;
  store::Store& store_;
  std::function<Result<>(const ImageId&)> before_naming_;
  std::mutex writing_;  ///< Held across a change to the stored names, or a sweep. Take it before `mutex_`.
  std::mutex mutex_;    ///< For what follows. Never held while waiting.
  std::optional<std::set<std::string>> survivors_;  ///< During a sweep. Any other image is as good as gone.
  std::map<std::string, ImageRecord> names_;        ///< By key.
  std::map<std::string, std::shared_ptr<const Image>> loaded_;
  Leases leases_;
  Leases retained_;
};

}  // namespace berth::images
