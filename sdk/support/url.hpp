// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/result.hpp>
#include <map>
#include <vector>

namespace berth {

/// An http or https URL.
struct Url {
  bool secure = true;
  std::string authority;     ///< HOST or HOST:PORT, as written.
  std::string target = "/";  ///< The path and query.

  static Result<Url> parse(std::string_view text);

  /// Where a Location header leads from here.
  [[nodiscard]] Result<Url> follow(std::string_view location) const;
  /// Without the brackets of an IPv6 address.
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::string port() const;
  [[nodiscard]] std::string origin() const { return cat(secure ? "https://" : "http://", authority); }
  [[nodiscard]] bool is_loopback() const;
};

using Query = std::vector<std::pair<std::string, std::string>>;
/// A request's target.
std::string with_query(const std::string& path, const Query& query);

std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);
/// In order, with each repeat of a name.
Query split_query(std::string_view query);
/// The last value of each name.
std::map<std::string, std::string> parse_query(std::string_view query);

}  // namespace berth
