// SPDX-License-Identifier: Apache-2.0
#include "core/images/derived_image.hpp"

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/utc.hpp"
#include "core/images/layer.hpp"
#include "core/store/disk.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// One manifest may not mix Docker's media types with OCI's.
Descriptor with_oci_type(Descriptor layer) {
  if (layer.media_type.starts_with("application/vnd.oci.")) return layer;
  const std::string& type = layer.media_type;
  layer.media_type = cat(media::oci_layer, type.ends_with("gzip") ? "+gzip" : type.ends_with("zstd") ? "+zstd" : "");
  return layer;
}

class DerivedSource : public ImageSource {
 public:
  Result<> make(const Content& content, const std::vector<Layer>& lower, const StreamWriter& write_layer,
                const ConfigMaker& config_for) {
    std::vector<Descriptor> layers;
    for (const Layer& layer : lower) layers.push_back(with_oci_type(layer));
    std::string diff_id;
    if (write_layer) {
      diff_id = BERTH_TRY(take_layer(content, write_layer));
      layers.push_back(layer_);
    }
    config_ = config_for(diff_id).text();
    manifest_ = write_manifest({std::string(media::oci_config), digest_of(config_), std::ssize(config_)}, layers);
    return {};
  }

  Result<std::string> root() override { return manifest_; }
  [[nodiscard]] bool can_be_fetched_again() const override { return false; }

  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override {
    if (blob.digest == layer_.digest) return std::make_unique<FileReader>(file_.get(), 0, layer_.size);
    if (blob.digest == digest_of(config_)) return std::make_unique<StringReader>(config_);
    return fail(Status::failed, "the base image's blob ", blob.digest, " is damaged; pull or import that image again");
  }

 private:
  /// Returns the digest of its tar.
  Result<std::string> take_layer(const Content& content, const StreamWriter& write_layer) {
    Digester plain;
    Digester packed;
    int64_t plain_bytes = 0;
    const auto write_tar = [&](const PieceSink& take) {
      return write_layer([&](std::string_view piece) -> Result<> {
        BERTH_TRY(check_layer_size(plain_bytes += std::ssize(piece), content.max_layer_bytes()));
        plain.add(piece);
        return take(piece);
      });
    };
    file_ = BERTH_TRY(store::spool(content.scratch(), [&](const PieceSink& keep) {
      return gzip(write_tar, [&](std::string_view piece) {
        packed.add(piece);
        layer_.size += std::ssize(piece);
        return keep(piece);
      });
    }));
    if (plain_bytes == 0) return invalid("the archive is empty");
    layer_.digest = packed.finish();
    return plain.finish();
  }

  Fd file_;
  Descriptor layer_{cat(media::oci_layer, "+gzip")};
  std::string config_;
  std::string manifest_;
};

}  // namespace

Json history_of(const Json& config) {
  Json history = Json::array();
  size_t described = 0;
  for (const Json& entry : config["history"]) described += history.append(entry)["empty_layer"].boolean() ? 0U : 1U;
  for (; described < config["rootfs"]["diff_ids"].size(); ++described) history.append(Json::object());
  return history;
}

Json config_after(Json base, const ImageStep& step, const std::string& diff_id, const std::string& created) {
  Json next = Json::object({{"created", created}});
  if (!step.author.empty()) next.put("author", step.author);
  if (base.is_null()) {
    Strings platform = split(normalise_platform(step.platform), '/');
    if (platform.size() < 2) platform = split(node_platform(), '/');
    base = Json::object({{"os", platform[0]}, {"architecture", platform[1]}});
    if (platform.size() > 2) base.put("variant", platform[2]);
  }
  for (const char* key : {"architecture", "os", "os.version", "variant"})
    if (!base[key].is_null()) next.put(key, base[key]);
  next.put("config", step.settings.is_null() ? Json::object() : step.settings);

  Json diff_ids = Json::array();
  for (const Json& lower : base["rootfs"]["diff_ids"]) diff_ids.append(lower);
  Json history = history_of(base);
  Json& entry = history.append(Json::object({{"created", created}}));
  for (const auto& [key, text] :
       {std::pair("created_by", step.created_by), std::pair("author", step.author), std::pair("comment", step.comment)})
    if (!text.empty()) entry.put(key, text);
  if (diff_id.empty()) entry.put("empty_layer", true);
  if (!diff_id.empty()) diff_ids.append(diff_id);
  next.put("rootfs", Json::object({{"type", "layers"}, {"diff_ids", diff_ids}}));
  next.put("history", std::move(history));
  return next;
}

Result<std::unique_ptr<ImageSource>> assemble_image(const Content& content, const std::vector<Layer>& lower,
                                                    const StreamWriter& write_layer, const ConfigMaker& config_for) {
  auto source = std::make_unique<DerivedSource>();
  BERTH_TRY(source->make(content, lower, write_layer, config_for));
  return source;
}

Result<> check_can_derive(const Image& base) {
  if (base.config_blob.media_type != media::wasm_config && base.platform != no_platform) return {};
  return fail(Status::unsupported, "an image cannot be made from a Wasm artifact, or from work with no image");
}

Result<std::unique_ptr<ImageSource>> derive_image(const Content& content, const ImageStep& step) {
  Json base;
  if (step.base != nullptr) {
    BERTH_TRY(check_can_derive(*step.base));
    base = BERTH_TRY(content.config_document(*step.base));
  }
  return assemble_image(
      content, step.base != nullptr ? step.base->layers : std::vector<Layer>(), step.write_layer,
      [&](const std::string& diff_id) { return config_after(base, step, diff_id, format_utc(now_ns())); });
}

}  // namespace berth::images
