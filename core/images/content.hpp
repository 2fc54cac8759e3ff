// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <set>

#include "core/images/manifest.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::images {

struct LayerProgress {
  size_t layer = 0;
  std::string digest;
  int64_t bytes = 0;
  int64_t total = 0;
  bool done = false;
  bool was_here = false;  ///< Its blob did not have to be fetched, or sent.

  void fields(auto& field) { BERTH_FIELDS(field.required, layer, digest, bytes, total, done); }
};

/// Called from several threads, one at a time. An error stops the work.
using Progress = std::function<Result<>(const LayerProgress&)>;

/// A controller runs nothing itself, so it needs neither layers nor root, and can hold images of any platform.
enum class Keep { unpacked, blobs_only };

/// How closely an image's parts that are already here are looked at. Each level includes the one before.
enum class Scrutiny {
  presence,    ///< Blobs by their sizes, and layers by being there. It is for what is built on an image in use.
  stamps,      ///< Layers by stamp_of().
  blobs,       ///< Blobs are read.
  everything,  ///< Layers are unpacked again, and compared.
};

/// A stored manifest or config is not what it should be.
inline constexpr Cause image_damaged{"image_damaged"};

/// Blobs by digest and unpacked layers by chain id, on disk. Whatever is put there is whole, verified and synced: all
/// work is done in a scratch folder, and renamed in at the end.
class Content {
 public:
  /// Empties the scratch folder.
  static Result<Content> open(const std::string& folder, Keep keep, int64_t max_layer_bytes = usual_max_layer_bytes);

  /// For reading beside a daemon that has it open.
  static Content at(std::string folder, Keep keep) { return {std::move(folder), keep}; }

  [[nodiscard]] bool unpacks() const { return keep_ == Keep::unpacked; }
  [[nodiscard]] int64_t max_layer_bytes() const { return max_layer_bytes_; }
  [[nodiscard]] std::string blob_path(const std::string& digest) const;
  [[nodiscard]] std::string layer_path(const Layer& layer) const;
  /// Holds stamp_of() the layer as it was unpacked. A layer without one is not known to be sound.
  [[nodiscard]] std::string stamp_path(const Layer& layer) const;
  [[nodiscard]] std::string scratch() const { return folder_ + "/scratch"; }

  /// Fails with Status::not_found if it is not here, or with `image_damaged`.
  Result<Image> load(const std::string& manifest_digest) const;
  /// Likewise, with its documents.
  Result<ResolvedImage> resolve(const std::string& manifest_digest) const;
  /// The whole of its config blob.
  Result<Json> config_document(const Image& image) const;
  /// Fetches and unpacks whatever of the image is lacking or damaged here.
  Result<> add(const ResolvedImage& resolved, ImageSource& source, const Progress& progress,
               Scrutiny scrutiny = Scrutiny::stamps) const;

  struct Kept {
    std::vector<std::shared_ptr<const Image>> images;
    Strings blobs;
    bool every_layer = false;
  };
  /// Renames all other blobs and layers into the scratch folder, and returns the new paths.
  Result<Strings> set_aside_all_but(const Kept& kept) const;
  Result<> sync_names() const;

 private:
  Content(std::string folder, Keep keep) : folder_(std::move(folder)), keep_(keep) {}
  std::string folder_;
  Keep keep_;
  int64_t max_layer_bytes_ = usual_max_layer_bytes;
};

}  // namespace berth::images
