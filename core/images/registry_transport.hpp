#pragma once

#include <mutex>
#include <vector>

#include "support/http.hpp"
#include "support/url.hpp"

namespace berth::images {

/// How long a registry may keep us waiting.
inline constexpr std::chrono::seconds registry_timeout{30};

/// The server answered a TLS handshake in some other protocol. No other failure may lead to a try in plain HTTP.
inline constexpr Cause not_tls{"not_tls"};

/// Single HTTP requests, through libcurl, on connections that stay open for the next. It follows no redirect and uses
/// no proxy. Any thread.
class RegistryTransport {
 public:
  /// A certificate must lead to one of the machine's authorities, or to one in `ca_file`.
  RegistryTransport(std::string ca_file, const Deadline& deadline)
      : ca_file_(std::move(ca_file)), deadline_(deadline) {}

  /// A GET, or with a `form` a POST. Returns once the response's head has come; it must not outlive this object.
  Result<std::unique_ptr<HttpMessage>> send(const Url& url, const Headers& headers, const std::string& form = {});

 private:
  class Transfer;

  const std::string ca_file_;
  const Deadline deadline_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> idle_;  ///< libcurl's multi handles, which own the connections.
};

}  // namespace berth::images
