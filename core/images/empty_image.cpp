// SPDX-License-Identifier: Apache-2.0
#include "core/images/empty_image.hpp"

#include "core/base/digest.hpp"

namespace berth::images {
namespace {

// Services are stored with the digest that follows from these two texts.
constexpr std::string_view empty_config = R"({"os":"none","rootfs":{"type":"layers","diff_ids":[]}})";

std::string empty_manifest() {
  return cat(R"({"schemaVersion":2,"config":{"mediaType":")", media::oci_config, R"(","digest":")",
             EmptyImage::config().digest, R"(","size":)", empty_config.size(), R"(},"layers":[]})");
}

}  // namespace

const ImageId& EmptyImage::id() {
  static const ImageId id{"docker.io/library/scratch:latest", digest_of(empty_manifest())};
  return id;
}

const Descriptor& EmptyImage::config() {
  static const Descriptor config{std::string(media::oci_config), digest_of(empty_config), std::ssize(empty_config)};
  return config;
}

Result<std::string> EmptyImage::root() { return empty_manifest(); }

Result<std::unique_ptr<Reader>> EmptyImage::open_blob(const Descriptor& /*blob*/) {
  return std::make_unique<StringReader>(std::string(empty_config));
}

}  // namespace berth::images
