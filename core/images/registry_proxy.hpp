// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/url.hpp"

namespace berth::images {

/// Which proxy a request goes through. The variables mean what they do to Docker's engine, which differs from libcurl
/// over upper case, ports, leading dots and loopback.
struct ProxySettings {
  std::string http;
  std::string https;
  std::string exceptions;

  /// HTTP_PROXY, HTTPS_PROXY and NO_PROXY, or else the same in lower case.
  static ProxySettings from_environment();
  /// A URL, which may hold a password. Empty for a direct connection.
  [[nodiscard]] std::string proxy_for(const Url& url) const;
};

/// HOST[:PORT], with no password.
std::string proxy_name(std::string_view proxy);

}  // namespace berth::images
