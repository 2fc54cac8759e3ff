// SPDX-License-Identifier: Apache-2.0
#include "core/build/snapshots.hpp"

#include "core/base/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

Result<Snapshot> keep(images::Images& images, images::ImageSource& source) {
  const std::string digest = digest_of(BERTH_TRY(source.root()));
  const images::ImageLease retained = images.retain(digest);
  if (Snapshot known = find_snapshot(images, digest)) return known;
  BERTH_TRY(images.fill(source, images::Scrutiny::presence));
  return images.hold(digest);
}

}  // namespace

Json bare_config(const std::string& platform, const std::vector<images::Layer>& layers, const std::string& diff_id) {
  Strings parts = split(contains(platform, '/') ? platform : node_platform(), '/');
  parts.resize(3);
  Json config = Json::object({{"architecture", parts[1]}, {"os", parts[0]}});
  if (!parts[2].empty()) config.put("variant", parts[2]);
  Json diff_ids = Json::array();
  for (const images::Layer& layer : layers) diff_ids.append(layer.diff_id);
  if (!diff_id.empty()) diff_ids.append(diff_id);
  config.put("rootfs", Json::object({{"type", "layers"}, {"diff_ids", std::move(diff_ids)}}));
  return config;
}

Result<Snapshot> snapshot_of(images::Images& images, const std::string& platform,
                             const std::vector<images::Layer>& layers) {
  const auto config_for = [&](const std::string& /*none*/) { return bare_config(platform, layers); };
  return keep(images, *BERTH_TRY(images::assemble_image(images.content(), layers, {}, config_for)));
}

Result<Snapshot> add_layer(images::Images& images, const Snapshot& lower, const images::StreamWriter& write_layer) {
  static const std::string empty_tar = digest_of(std::string(1024, '\0'));
  bool is_empty = false;
  const auto source =
      BERTH_TRY(images::assemble_image(images.content(), lower->layers, write_layer, [&](const std::string& diff_id) {
        is_empty = diff_id == empty_tar;
        return bare_config(lower->platform, lower->layers, diff_id);
      }));
  return is_empty ? lower : keep(images, *source);
}

Snapshot find_snapshot(images::Images& images, const std::string& digest) {
  Snapshot snapshot = images.hold(digest).value_or(nullptr);
  const images::Content& content = images.content();
  const auto has_blob = [&content](const std::string& it) { return exists(content.blob_path(it)); };
  const auto has_layer = [&content](const images::Layer& it) { return exists(content.layer_path(it)); };
  return snapshot && std::ranges::all_of(snapshot->blob_digests(), has_blob) &&
                 std::ranges::all_of(snapshot->layers, has_layer)
             ? snapshot
             : nullptr;
}

}  // namespace berth::build
