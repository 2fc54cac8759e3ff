// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>
#include <vector>

#include "core/images/registry_proxy.hpp"
#include "support/http.hpp"

namespace berth::images {

/// How long a registry may keep us waiting.
inline constexpr std::chrono::seconds registry_timeout{30};

/// The server answered a TLS handshake in some other protocol.
inline constexpr Cause not_tls{"not_tls"};
/// The server's name did not resolve, it took no connection, or it stayed silent.
inline constexpr Cause registry_unreachable{"registry_unreachable"};
/// The server is there, but it broke the connection or said that it is busy.
inline constexpr Cause registry_interrupted{"registry_interrupted"};
/// The server wants credentials, or other ones.
inline constexpr Cause registry_denied{"registry_denied"};
/// The proxy would not open a tunnel.
inline constexpr Cause proxy_refused{"proxy_refused"};

struct RegistryTls {
  std::vector<std::string> ca_files;  ///< Trusted besides the machine's authorities.
  std::string certificate_file;       ///< For a server that asks for one.
  std::string key_file;
  bool verify = true;
};

/// A body to send, from the start of a file.
struct RegistryUpload {
  std::string method;
  int file = -1;
  int64_t size = 0;
  std::function<Result<>(int64_t sent)> progress;  ///< An error from it ends the request.
};

struct RegistryRequest {
  Url url;
  Headers headers;
  bool head_only = false;
  std::string form;  ///< Makes it a POST.
  std::optional<RegistryUpload> upload;
};

/// Single HTTP requests, through libcurl, on connections that stay open for the next. It follows no redirect, and uses
/// the proxies of the environment. Any thread.
class RegistryTransport {
 public:
  explicit RegistryTransport(const Deadline& deadline) : deadline_(deadline) {}

  /// Returns once the response's head has come; it must not outlive this object.
  Result<std::unique_ptr<HttpMessage>> send(const RegistryRequest& request, const RegistryTls& tls);

 private:
  class Transfer;

  const Deadline deadline_;
  const ProxySettings proxies_ = ProxySettings::from_environment();
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> idle_;  ///< libcurl's multi handles, which own the connections.
};

}  // namespace berth::images
