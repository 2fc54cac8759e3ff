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

  void fields(auto& field) { BERTH_FIELDS(field.required, layer, digest, bytes, total, done); }
};

/// Called from several threads, one at a time. An error stops the work.
using Progress = std::function<Result<>(const LayerProgress&)>;

/// A controller runs nothing itself, so it needs neither layers nor root, and can hold images of any platform.
enum class Keep { unpacked, blobs_only };

/// Blobs by digest and unpacked layers by chain id, on disk. Whatever is there is whole, verified and synced: all work
/// is done in a scratch folder, and renamed in at the end.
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
  [[nodiscard]] std::string scratch() const { return folder_ + "/scratch"; }

  Result<Image> load(const std::string& manifest_digest) const;
  /// Fetches and unpacks whatever the image lacks here.
  Result<> add(const ResolvedImage& resolved, ImageSource& source, const Progress& progress) const;

  /// Renames all that none of `images` needs into the scratch folder, and returns the new paths.
  Result<Strings> set_aside_all_but(const std::vector<const Image*>& images) const;
  Result<> sync_names() const;

 private:
  Content(std::string folder, Keep keep) : folder_(std::move(folder)), keep_(keep) {}
  std::string folder_;
  Keep keep_;
  int64_t max_layer_bytes_ = usual_max_layer_bytes;
};

}  // namespace berth::images
