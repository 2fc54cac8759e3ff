// SPDX-License-Identifier: Apache-2.0
#include "support/url.hpp"

#include <boost/url.hpp>
#if BOOST_VERSION < 108200
// Compiled in, so that neither a static program nor an outside backend has another library to link.
#include <boost/url/src.hpp>
#endif

#include "support/text.hpp"

namespace berth {
namespace {

namespace urls = boost::urls;

/// Clients send bytes that RFC 3986 forbids, such as `|` or a bare `%`. Boost.URL takes those escaped.
std::string with_strays_escaped(std::string_view target) {
  constexpr auto allowed = urls::pchars + '/' + '?';
  constexpr auto is_digit = urls::grammar::hexdig_chars;
  std::string escaped;
  for (; !target.empty(); target.remove_prefix(1)) {
    const bool is_escape = target[0] == '%' && target.size() > 2 && is_digit(target[1]) && is_digit(target[2]);
    escaped += is_escape || allowed(target[0]) ? cat(target[0]) : percent_encode(target.substr(0, 1));
  }
  return escaped;
}

size_t port_colon(std::string_view authority) {
  return authority.ends_with(']') ? std::string_view::npos : authority.rfind(':');
}

}  // namespace

// Not Boost.URL's parser and resolve(). In 1.81 they take 127.0.0.1.example.com for 127.0.0.1, and turn the %2F in a
// signed redirect's path into a slash.
Result<Url> Url::parse(std::string_view text) {
  const Error malformed = invalid(quote(text), " is not a URL like https://HOST[:PORT]");
  Url url;
  url.secure = text.starts_with("https://");
  if (!url.secure && !text.starts_with("http://")) return malformed;
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte <= ' '; })) return malformed;
  const std::string_view rest = cut(text.substr(text.find("//") + 2), '#').first;
  url.authority = rest.substr(0, rest.find_first_of("/?"));
  const std::string_view target = rest.substr(url.authority.size());
  url.target = cat(target.starts_with('/') ? "" : "/", target);
  const std::string host = url.host();
  if (host.empty() || !std::all_of(host.begin(), host.end(), urls::unreserved_chars + ':')) return malformed;
  if (!parse_integer<uint16_t>(url.port())) return malformed;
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

std::string percent_encode(std::string_view text) { return urls::encode(text, urls::unreserved_chars); }

std::string percent_decode(std::string_view text) { return urls::pct_string_view(with_strays_escaped(text)).decode(); }

Query split_query(std::string_view query) {
  const std::string strict = with_strays_escaped(query);
  Query parameters;
  for (const urls::param& it : urls::params_view(strict, urls::encoding_opts(/*space_as_plus_=*/true))) {
    if (!it.key.empty()) parameters.emplace_back(it.key, it.value);
  }
  return parameters;
}

std::map<std::string, std::string> parse_query(std::string_view query) {
  std::map<std::string, std::string> parameters;
  for (auto& [name, value] : split_query(query)) parameters[name] = std::move(value);
  return parameters;
}

}  // namespace berth
