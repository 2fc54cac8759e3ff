// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/image_name.hpp"

#include "support/text.hpp"
#include "support/url.hpp"

namespace berth {
namespace {

constexpr std::string_view alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789";
constexpr std::string_view official = "library/";

bool is_path_part(std::string_view part) {
  return consists_of(part, cat(alphanumeric, "._-")) && contains(alphanumeric, part.front()) &&
         contains(alphanumeric, part.back()) && part.find("..") == std::string_view::npos;
}

bool is_tag(std::string_view tag) {
  return tag.size() <= 128 && consists_of(lower(tag), cat(alphanumeric, "._-")) && tag[0] != '.' && tag[0] != '-';
}

}  // namespace

bool is_digest(std::string_view text) {
  return text.size() == 71 && text.starts_with("sha256:") && consists_of(text.substr(7), "0123456789abcdef");
}

std::string registry_key(std::string_view name_or_url) {
  if (const size_t scheme = name_or_url.find("://"); scheme != std::string_view::npos)
    name_or_url.remove_prefix(scheme + 3);
  const std::string host = lower(cut(name_or_url, '/').first);
  const bool is_hub = host == cat("index.", default_registry) || host == cat("registry-1.", default_registry);
  return is_hub ? std::string(default_registry) : host;
}

Result<ImageName> ImageName::parse(std::string_view text) {
  const auto malformed = [text](std::string_view why) { return invalid(quote(text), " is not an image name: ", why); };
  ImageName name{std::string(default_registry), {}, "latest", {}};
  auto [path, digest] = cut(text, '@');
  if (const auto [first, rest] = cut(path, '/');
      rest && (first.find_first_of(".:") != std::string_view::npos || first == "localhost")) {
    const auto url = Url::parse(cat("https://", first));
    if (!url || url->authority != first || first.starts_with('.')) return malformed("the registry is not HOST[:PORT]");
    name.registry = registry_key(first);
    path = *rest;
  }
  const auto [repository, tag] = cut(path, ':');
  if (tag && !is_tag(*tag)) return malformed("a tag is up to 128 letters, digits, '.', '_' and '-'");
  if (digest && !is_digest(*digest)) return malformed("a digest is sha256: and 64 hexadecimal digits");
  if (repository.empty() || repository.size() > 255) return malformed("a repository has 1 to 255 characters");
  for (const std::string& part : split(repository, '/'))
    if (!is_path_part(part)) return malformed("a repository is lower-case letters and digits, with . _ - or / between");
  name.repository = cat(name.registry == default_registry && !contains(repository, '/') ? official : "", repository);
  name.tag = digest ? "" : tag.value_or("latest");
  name.digest = digest.value_or("");
  return name;
}

std::string ImageName::full() const {
  return cat(registry, '/', repository, digest.empty() ? cat(':', tag) : cat('@', digest));
}

std::string ImageName::familiar() const {
  const std::string whole = full();
  for (const std::string& prefix : {cat(default_registry, '/', official), cat(default_registry, '/')}) {
    if (!whole.starts_with(prefix)) continue;
    std::string shorter = whole.substr(prefix.size());
    if (const auto same = parse(shorter); same && *same == *this) return shorter;
  }
  return full();
}

}  // namespace berth
