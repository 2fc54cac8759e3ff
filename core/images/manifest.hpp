// SPDX-License-Identifier: Apache-2.0
// OCI and Docker image documents, as plain values.
#pragma once

#include <berth/operations.hpp>

#include "core/images/platform_choice.hpp"
#include "internal/fields.hpp"
#include "internal/platform.hpp"
#include "support/json.hpp"
#include "support/reader.hpp"

namespace berth::images {

namespace media {
inline constexpr std::string_view oci_index = "application/vnd.oci.image.index.v1+json";
inline constexpr std::string_view oci_manifest = "application/vnd.oci.image.manifest.v1+json";
inline constexpr std::string_view oci_config = "application/vnd.oci.image.config.v1+json";
inline constexpr std::string_view oci_layer = "application/vnd.oci.image.layer.v1.tar";
inline constexpr std::string_view docker_index = "application/vnd.docker.distribution.manifest.list.v2+json";
inline constexpr std::string_view docker_manifest = "application/vnd.docker.distribution.manifest.v2+json";
inline constexpr std::string_view wasm_config = "application/vnd.wasm.config.v0+json";
inline constexpr std::string_view wasm_layer = "application/wasm";
}  // namespace media

/// How an OCI archive's index.json names its images.
namespace annotation {
inline constexpr std::string_view full_name = "io.containerd.image.name";
inline constexpr std::string_view reference = "org.opencontainers.image.ref.name";
}  // namespace annotation

/// For manifests, indexes and configs. Registries refuse manifests above half of this.
inline constexpr size_t max_document_bytes = size_t{8} << 20;

struct Descriptor {
  std::string media_type;
  std::string digest;
  int64_t size = 0;

  void fields(auto& field) {
    field.always("mediaType", media_type);
    BERTH_FIELDS(field.required, digest, size);
  }
};

inline constexpr mode_t lone_file_mode = 0755;

struct Layer : Descriptor {
  std::string diff_id;   ///< The digest of its tar.
  std::string chain_id;  ///< Stands for it and all the layers below.
  std::string file;      ///< If its blob is no tar, but one file: the name of that in the root.
};

struct Image {
  Descriptor manifest;
  Descriptor config_blob;
  std::vector<Layer> layers;
  ImageConfig config;
  std::string platform;  ///< Just "linux" if it names none.

  /// The manifest comes last, so whoever copies them in order never has it without the rest.
  [[nodiscard]] Strings blob_digests() const;
};

/// Where an image's bytes come from. Nothing that it returns is trusted. Any thread.
class ImageSource {
 public:
  virtual ~ImageSource() = default;
  /// The index or manifest at the top.
  virtual Result<std::string> root() = 0;
  /// What it says that the digest of root() is, where that is cheaper to learn. Otherwise empty.
  virtual Result<std::string> root_digest() { return ""; }
  virtual Result<std::unique_ptr<Reader>> open_manifest(const Descriptor& manifest) { return open_blob(manifest); }
  virtual Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) = 0;
  /// Whether it will still have the image afterwards, as a registry does and an upload does not.
  [[nodiscard]] virtual bool can_be_fetched_again() const { return true; }
};

struct ResolvedImage {
  Image image;
  std::string root_digest;
  std::string manifest_text;
  std::string config_text;
  Strings offered;  ///< The platforms that were seen in the source, this one among them.
};

/// Follows indexes down to the manifest for the best platform, verifying each document, or fails with `other_platform`.
/// Of 32-bit ARM's variants, it takes the one asked for, or else the newest that the machine `uname -m` can run.
Result<ResolvedImage> resolve_image(ImageSource& source, const PlatformChoice& choice = {},
                                    const std::string& machine = machine_name());

/// What is at the top of a source.
struct RootDescription {
  Descriptor descriptor;
  Json platforms = Json::array();  ///< As an index writes them.
};
Result<RootDescription> describe_root(ImageSource& source);

/// An OCI manifest.
std::string write_manifest(const Descriptor& config, const std::vector<Descriptor>& layers);
/// An OCI index of those entries.
std::string write_index(const Json& entries);
/// For an index.
Json index_entry(const Image& image);

/// Fails unless its digest and its size are well formed.
Result<Descriptor> read_descriptor(const Json& json);
/// The whole of a manifest or config, which must have that digest.
Result<std::string> read_verified(Result<std::unique_ptr<Reader>> opened, const Descriptor& descriptor);
Result<Descriptor> config_of(std::string_view manifest_text);
/// A Wasm artifact comes out as an image whose only file is its module, which is also its entrypoint.
Result<Image> parse_image(std::string_view manifest_text, std::string_view config_text);

}  // namespace berth::images
