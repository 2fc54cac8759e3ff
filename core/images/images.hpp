#pragma once

#include <berth/services.hpp>
#include <mutex>

#include "core/images/content.hpp"
#include "core/model/image_name.hpp"
#include "core/store/store.hpp"

namespace berth {

/// A name for an image, as it is stored and shown.
struct ImageRecord {
  static constexpr std::string_view kind = "image";

  std::string name;
  std::string digest;       ///< Of the manifest for this platform.
  std::string root_digest;  ///< Of the index or manifest that the name led to.
  int64_t bytes = 0;        ///< Of its blobs.
  int64_t added_ms = 0;
  bool pulled = false;  ///< From a registry or a controller, so it can be had again.

  void fields(auto& field) {
    field.required("name", name);
    field.required("digest", digest);
    field.required("root_digest", root_digest);
    field.required("bytes", bytes);
    field.required("added_ms", added_ms);
    field.always("pulled", pulled);
  }
};

/// The content stays on disk for as long as this is held, a name points at it, or a stored instance or service uses it.
using ImageHandle = std::shared_ptr<const Image>;

struct Pruned {
  Strings names;
  size_t entries = 0;  ///< Blobs and layers.

  void fields(auto& field) {
    field.always("names", names);
    field.always("entries", entries);
  }
};

/// A daemon's images. Any thread.
class Images {
 public:
  static Result<std::unique_ptr<Images>> open(const std::string& folder, Store& store, Keep keep = Keep::unpacked,
                                              int64_t max_layer_bytes = usual_max_layer_bytes);
  Images(Content content, Store& store) : content_(std::move(content)), store_(store) {}

  [[nodiscard]] const Content& content() const { return content_; }
  [[nodiscard]] std::string scratch() const { return content_.scratch(); }
  /// `check` runs between an image's content being added and its being named, and can fail that. Set it before any use.
  void before_naming(std::function<Result<>(const ImageId&)> check) { before_naming_ = std::move(check); }
  Result<ImageRecord> add(const ImageName& name, ImageSource& source, const Progress& progress = {});

  std::vector<ImageRecord> list();
  /// By name, or by at least twelve digits of the digest.
  Result<std::pair<ImageRecord, ImageHandle>> find(const std::string& name);
  /// By digest, whatever has become of the name.
  Result<std::pair<ImageRecord, ImageHandle>> find(const ImageId& pinned);

  /// Refuses to take the last name from an image that an instance uses.
  Result<Pruned> remove(const std::string& name);
  /// Deletes content that has no name and no user. With `unused_too`, first drops the names of images with no user.
  Result<Pruned> prune(bool unused_too);
  /// Prunes. It first drops the name of the pulled image that was used longest ago, if that was before `before_ms`.
  Result<Pruned> collect(int64_t before_ms);
  /// It has been in use until now.
  void note_use(const std::string& digest);

  /// The digests of all that has a name or a user.
  Result<std::set<std::string>> wanted();

  Result<LayersReply> layers(const std::string& digest);
  Result<BlobsReply> blobs(const std::string& digest);
  Result<> write_layer(const LayerTarRequest& request, const Deadline& deadline);
  Result<> copy(const std::string& digest, const std::string& folder);

 private:
  Result<ImageHandle> handle_of(const std::string& digest);
  Result<ImageHandle> load(const std::string& digest);
  Result<ImageRecord> lookup(const std::string& text) const;
  Result<std::set<std::string>> digests_in_use();
  Result<Pruned> forget(const std::function<Result<Strings>(const std::set<std::string>& in_use)>& choose);

  const Content content_;
  Store& store_;
  std::function<Result<>(const ImageId&)> before_naming_;
  std::mutex mutex_;
  std::map<std::string, ImageRecord> names_;
  std::map<std::string, ImageHandle> loaded_;
  std::mutex use_mutex_;                    ///< For `used_ms_` alone, since the other is held across commits.
  std::map<std::string, int64_t> used_ms_;  ///< By digest. The daemon's start counts as a use of each.
};

}  // namespace berth
