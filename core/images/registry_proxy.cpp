// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_proxy.hpp"

#include <arpa/inet.h>

#include <array>
#include <cstdlib>

#include "support/text.hpp"

namespace berth::images {
namespace {

std::string proxy_variable(const std::string& name) {
  for (const std::string& spelling : {name, lower(name)}) {
    if (const char* value = std::getenv(spelling.c_str()); value != nullptr && *value != '\0') return value;
  }
  return {};
}

/// An IPv4 or IPv6 address, as a '0' or '1' for each bit. Empty for a name.
std::string bits_of(const std::string& host) {
  std::array<unsigned char, 16> bytes{};
  const size_t count = ::inet_pton(AF_INET, host.c_str(), bytes.data()) == 1    ? 32
                       : ::inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1 ? 128
                                                                                : 0;
  std::string bits;
  for (size_t bit = 0; bit < count; ++bit) bits += (bytes[bit / 8] & (0x80U >> (bit % 8))) != 0 ? '1' : '0';
  return bits;
}

bool exempts(std::string_view exception, const Url& url) {
  const std::string host = lower(url.host());
  const std::string address = bits_of(host);
  const auto [first, prefix] = cut(exception, '/');
  if (const std::string range = bits_of(std::string(first)); !range.empty()) {
    const auto length = prefix ? parse_integer<size_t>(*prefix) : range.size();
    return length && range.size() == address.size() && address.starts_with(range.substr(0, *length));
  }
  const Url entry{.authority = std::string(exception.substr(exception.starts_with("*.") ? 1 : 0))};
  if (entry.authority.ends_with(':' + entry.port()) && entry.port() != url.port()) return false;
  const std::string name = entry.host();
  if (!address.empty()) return address == bits_of(name);
  return !name.empty() && (host == name || host.ends_with(name.starts_with('.') ? name : '.' + name));
}

}  // namespace

ProxySettings ProxySettings::from_environment() {
  return {proxy_variable("HTTP_PROXY"), proxy_variable("HTTPS_PROXY"), proxy_variable("NO_PROXY")};
}

std::string ProxySettings::proxy_for(const Url& url) const {
  const std::string& proxy = url.secure ? https : http;
  if (proxy.empty() || url.is_loopback()) return {};
  for (const std::string& exception : split(lower(exceptions), ',')) {
    if (trim(exception) == "*" || exempts(trim(exception), url)) return {};
  }
  return proxy.find("://") == std::string::npos ? "http://" + proxy : proxy;
}

std::string proxy_name(std::string_view proxy) {
  if (const size_t scheme = proxy.find("://"); scheme != std::string_view::npos) proxy.remove_prefix(scheme + 3);
  return printable(cut(proxy.substr(proxy.rfind('@') + 1), '/').first);
}

}  // namespace berth::images
