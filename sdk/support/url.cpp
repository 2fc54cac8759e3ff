#include "support/url.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view unreserved = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";

size_t port_colon(std::string_view authority) {
  return authority.ends_with(']') ? std::string_view::npos : authority.rfind(':');
}

}  // namespace

Result<Url> Url::parse(std::string_view text) {
  const Error malformed = invalid(quote(text), " is not a URL like https://HOST[:PORT]");
  Url url;
  url.secure = text.starts_with("https://");
  if (!url.secure && !text.starts_with("http://")) return malformed;
  if (std::any_of(text.begin(), text.end(), [](unsigned char byte) { return byte <= ' '; })) return malformed;
  const std::string_view rest = cut(text.substr(text.find("//") + 2), '#').first;
  url.authority = rest.substr(0, rest.find_first_of("/?"));
  const std::string_view target = rest.substr(url.authority.size());
  url.target = cat(target.starts_with('/') ? "" : "/", target);
  if (!consists_of(url.host(), cat(unreserved, ':')) || !parse_integer<uint16_t>(url.port())) return malformed;
  return url;
}

Result<Url> Url::follow(std::string_view location) const {
  if (location.starts_with("//")) return parse(cat(secure ? "https:" : "http:", location));
  if (location.starts_with('/')) return parse(cat(origin(), location));
  if (cut(location, '?').first.find("://") != std::string_view::npos) return parse(location);
  const std::string_view path = cut(target, '?').first;
  return parse(cat(origin(), path.substr(0, path.rfind('/') + 1), location));
}

std::string Url::host() const {
  const std::string name = authority.substr(0, port_colon(authority));
  return name.starts_with('[') && name.ends_with(']') ? name.substr(1, name.size() - 2) : name;
}

std::string Url::port() const {
  const size_t colon = port_colon(authority);
  if (colon != std::string::npos) return authority.substr(colon + 1);
  return secure ? "443" : "80";
}

bool Url::is_loopback() const {
  const std::string name = host();
  return name == "localhost" || name == "::1" || (name.starts_with("127.") && consists_of(name, "0123456789."));
}

std::string with_query(const std::string& path, const Query& query) {
  std::string target = path;
  for (const auto& [name, value] : query) target += cat(target == path ? '?' : '&', name, '=', percent_encode(value));
  return target;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char& byte : text) encoded += contains(unreserved, byte) ? cat(byte) : cat('%', upper(hex({&byte, 1})));
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escape = text[i] == '%' && i + 2 < text.size();
    const auto byte = escape ? parse_integer<uint8_t>(text.substr(i + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return decoded;
}

std::map<std::string, std::string> parse_query(std::string_view query) {
  std::map<std::string, std::string> parameters;
  for (std::string& pair : split(query, '&')) {
    std::replace(pair.begin(), pair.end(), '+', ' ');
    const auto [name, value] = cut(pair, '=');
    if (!name.empty()) parameters[percent_decode(name)] = percent_decode(value.value_or(""));
  }
  return parameters;
}

}  // namespace berth
