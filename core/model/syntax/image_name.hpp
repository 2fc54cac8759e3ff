// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

namespace berth {

/// An image's name, with Docker's defaults filled in: `redis` is `docker.io/library/redis:latest`.
struct ImageName {
  std::string registry;
  std::string repository;
  std::string tag;  ///< Empty when there is a digest, which alone decides the content.
  std::string digest;

  static Result<ImageName> parse(std::string_view text);
  [[nodiscard]] std::string full() const;
  /// Without the parts that are defaults, but for the tag.
  [[nodiscard]] std::string familiar() const;
  bool operator==(const ImageName&) const = default;
};

inline constexpr std::string_view default_registry = "docker.io";

/// "sha256:" and 64 hexadecimal digits, which makes it safe in a path or a URL.
bool is_digest(std::string_view text);

/// By registry, as registry_key() spells it.
using CredentialMap = std::map<std::string, Credentials>;

/// HOST[:PORT] from a registry's name or URL, with Docker Hub's several names made one.
std::string registry_key(std::string_view name_or_url);

}  // namespace berth
