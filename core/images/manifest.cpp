// SPDX-License-Identifier: Apache-2.0
#include "core/images/manifest.hpp"

#include "core/base/digest.hpp"
#include "core/images/empty_image.hpp"
#include "core/model/syntax/image_name.hpp"
#include "internal/image_config.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// overlayfs stacks no more.
constexpr size_t max_layers = 500;
/// Bounds the search through nested indexes.
constexpr int max_documents = 64;

/// Empty if it names none.
std::string platform_of(const Json& json) {
  const std::string written = cat(json["os"].string(), '/', json["architecture"].string());
  return written == "/" ? "" : normalise_platform(written);
}

std::string platform_in_config(const Descriptor& descriptor, const Json& config) {
  if (descriptor.digest == EmptyImage::config().digest) return std::string(no_platform);
  const std::string named = platform_of(config);
  return !named.empty() ? named : descriptor.media_type == media::wasm_config ? "wasip1/wasm" : "linux";
}

Result<Image> as_wasm_artifact(Image image, const Json& layers) {
  if (layers.size() != 1) return invalid("a Wasm artifact has one layer, and this one has ", layers.size());
  const Descriptor module = BERTH_TRY(read_descriptor(layers.at(0)).within("layer 1"));
  if (module.media_type != media::wasm_layer)
    return invalid("the layer of a Wasm artifact is ", media::wasm_layer, ", not ", quote(module.media_type));
  // Its chain id is not that of a tar with the same bytes.
  const std::string file = "module.wasm";
  image.layers = {{module, module.digest, digest_of(cat(file, ' ', module.digest)), file}};
  image.config = {.entrypoint = {'/' + file}};
  return image;
}

class Search {
 public:
  Search(ImageSource& source, std::string platform, std::string variant, int arm_version)
      : source_(source), platform_(std::move(platform)), variant_(std::move(variant)), arm_version_(arm_version) {}

  Result<std::optional<ResolvedImage>> visit(const std::string& text) {
    if (++visited_ > max_documents) return invalid("the image's indexes are nested too deeply");
    const Json document = BERTH_TRY(Json::parse(text).within("the manifest"));
    if (document["schemaVersion"].integer() == 1) return invalid("the image has Docker's retired schema 1; rebuild it");
    if (document.find("manifests") == nullptr) return visit_manifest(text);
    std::multimap<int, const Json*> entries;
    for (const Json& entry : document["manifests"])
      if (worth_visiting(entry)) entries.emplace(rank_of(entry["platform"]), &entry);
    for (const auto& [rank, entry] : entries) {
      const Descriptor next = BERTH_TRY(read_descriptor(*entry).within("the index"));
      auto found = BERTH_TRY(visit(BERTH_TRY(read_verified(source_.open_manifest(next), next))));
      if (found) return found;
    }
    return std::nullopt;
  }

  [[nodiscard]] const Strings& seen() const { return seen_; }

 private:
  /// The lowest is tried first. A variant such as amd64/v3 needs a newer processor than a plain entry does.
  [[nodiscard]] int rank_of(const Json& platform) const {
    constexpr int usual_arm_version = 7;
    const std::string& variant = platform["variant"].string();
    if (!variant_.empty() && variant == variant_) return -1;
    if (platform["architecture"].string() != "arm" || arm_version_ == 0) return variant.empty() ? 0 : 1;
    const int version = variant.empty() ? usual_arm_version : parse_integer<uint8_t>(variant.substr(1)).value_or(0);
    return version <= arm_version_ ? arm_version_ - version : version;
  }

  bool fits(const std::string& platform) {
    if (platform == "unknown/unknown") return false;
    if (!platform.empty() && !contains(seen_, platform)) seen_.push_back(platform);
    return admits_platform(platform_, platform);
  }

  bool worth_visiting(const Json& entry) {
    const std::array<std::string_view, 5> types{media::oci_index, media::oci_manifest, media::docker_index,
                                                media::docker_manifest, ""};
    return contains(types, entry["mediaType"].string()) && fits(platform_of(entry["platform"]));
  }

  Result<std::optional<ResolvedImage>> visit_manifest(const std::string& text) {
    const Descriptor config = BERTH_TRY(config_of(text));
    // Signatures, charts and attestations are manifests too.
    const std::string& type = config.media_type;
    if (!type.empty() && type != media::wasm_config && type.find("image") == std::string::npos) return std::nullopt;
    std::string config_text = BERTH_TRY(read_verified(source_.open_blob(config), config));
    if (!fits(platform_in_config(config, BERTH_TRY(Json::parse(config_text).within("the config")))))
      return std::nullopt;
    Image image = BERTH_TRY(parse_image(text, config_text));
    return ResolvedImage{std::move(image), {}, text, std::move(config_text)};
  }

  ImageSource& source_;
  std::string platform_;
  std::string variant_;
  int arm_version_;
  Strings seen_;
  int visited_ = 0;
};

}  // namespace

Strings Image::blob_digests() const {
  Strings digests;
  for (const Layer& layer : layers) digests.push_back(layer.digest);
  digests.insert(digests.end(), {config_blob.digest, manifest.digest});
  return digests;
}

Result<RootDescription> describe_root(ImageSource& source) {
  const std::string text = BERTH_TRY(source.root());
  const Json root = BERTH_TRY(Json::parse(text).within("the manifest"));
  const bool is_index = root.find("manifests") != nullptr;
  RootDescription found{{root["mediaType"].string(), digest_of(text), std::ssize(text)}};
  if (found.descriptor.media_type.empty())
    found.descriptor.media_type = is_index ? media::oci_index : media::oci_manifest;
  for (const Json& entry : root["manifests"])
    if (entry["platform"].type() == BERTH_JSON_OBJECT) found.platforms.append(entry["platform"]);
  if (is_index) return found;
  const Descriptor blob = BERTH_TRY(config_of(text));
  const Json config =
      BERTH_TRY(Json::parse(BERTH_TRY(read_verified(source.open_blob(blob), blob))).within("the config"));
  Json platform;
  for (const char* key : {"architecture", "os", "variant"})
    if (!config[key].string().empty()) platform.put(key, config[key]);
  if (!platform.is_null()) found.platforms.append(std::move(platform));
  return found;
}

std::string write_manifest(const Descriptor& config, const std::vector<Descriptor>& layers) {
  return Json::object({{"schemaVersion", 2},
                       {"mediaType", media::oci_manifest},
                       {"config", to_json(config)},
                       {"layers", to_json(layers)}})
      .text();
}

std::string write_index(const Json& entries) {
  return Json::object({{"schemaVersion", 2}, {"mediaType", media::oci_index}, {"manifests", entries}}).text();
}

Json index_entry(const Image& image) {
  Json entry = to_json(image.manifest);
  if (const Strings parts = split(image.platform, '/'); parts.size() > 1)
    entry.put("platform", Json::object({{"architecture", parts[1]}, {"os", parts[0]}}));
  return entry;
}

Result<Descriptor> read_descriptor(const Json& json) {
  Descriptor descriptor = BERTH_TRY(from_json<Descriptor>(json));
  if (!is_digest(descriptor.digest)) return invalid(quote(descriptor.digest), " is not a SHA-256 digest");
  if (descriptor.size < 0) return invalid("a size is negative");
  return descriptor;
}

Result<std::string> read_verified(Result<std::unique_ptr<Reader>> opened, const Descriptor& descriptor) {
  const auto reader = BERTH_TRY(std::move(opened));
  std::string text = BERTH_TRY(reader->rest(max_document_bytes).within(descriptor.digest));
  BERTH_TRY(expect_digest(digest_of(text), descriptor.digest).within("a manifest or config"));
  return text;
}

Result<Descriptor> config_of(std::string_view manifest_text) {
  return read_descriptor(BERTH_TRY(Json::parse(manifest_text))["config"]).within("the manifest's config");
}

Result<Image> parse_image(std::string_view manifest_text, std::string_view config_text) {
  const Json manifest = BERTH_TRY(Json::parse(manifest_text));
  const Json config = BERTH_TRY(Json::parse(config_text));
  Image image;
  image.manifest = {manifest["mediaType"].string(), digest_of(manifest_text), std::ssize(manifest_text)};
  if (image.manifest.media_type.empty()) image.manifest.media_type = media::oci_manifest;
  image.config_blob = BERTH_TRY(config_of(manifest_text));
  image.platform = platform_in_config(image.config_blob, config);
  if (image.config_blob.media_type == media::wasm_config) return as_wasm_artifact(std::move(image), manifest["layers"]);

  const Json& diff_ids = config["rootfs"]["diff_ids"];
  if (diff_ids.size() != manifest["layers"].size())
    return invalid("the manifest has ", manifest["layers"].size(), " layers and the config ", diff_ids.size());
  if (diff_ids.size() > max_layers) return invalid("the image has more than ", max_layers, " layers");
  image.config = read_image_config(config["config"]);
  for (const Json& entry : manifest["layers"]) {
    const size_t number = image.layers.size() + 1;
    Layer layer{BERTH_TRY(read_descriptor(entry).within("layer ", number)), diff_ids.at(number - 1).string(), {}};
    if (!is_digest(layer.diff_id)) return invalid("layer ", number, ": ", quote(layer.diff_id), " is not a digest");
    layer.chain_id = number == 1 ? layer.diff_id : digest_of(cat(image.layers.back().chain_id, ' ', layer.diff_id));
    image.layers.push_back(std::move(layer));
  }
  return image;
}

Result<ResolvedImage> resolve_image(ImageSource& source, const PlatformChoice& choice, const std::string& machine) {
  const std::string root = BERTH_TRY(source.root());
  const Strings asked = split(normalise_platform(choice.asked), '/');
  const std::string variant = asked.size() > 2 ? asked[2] : "";
  // A search that finds nothing has seen every platform, so the second one knows what to look for.
  const std::string likely = asked.size() > 1 ? choice.asked : choice.runnable.empty() ? "" : choice.runnable.front();
  const bool may_be_best = !likely.empty() && choice.rank(likely);
  Search search(source, may_be_best ? likely : std::string(no_platform), variant, arm_version_of(machine));
  auto found = BERTH_TRY(search.visit(root));
  const Strings& offered = search.seen();
  const auto best = choice.best_of(offered);
  if (!found && best) found = BERTH_TRY(Search(source, offered[*best], variant, 0).visit(root));
  if (!found && (best || offered.empty())) return invalid("the source holds no container image");
  if (!found) {
    const std::string wanted =
        choice.asked.empty() ? "and the backends here run " + join(choice.runnable) : "not " + choice.asked;
    return invalid("the image is for ", printable(join(offered)), ", ", printable(wanted)).because(other_platform);
  }
  found->root_digest = digest_of(root);
  found->offered = offered;
  return *std::move(found);
}

}  // namespace berth::images
