// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "core/images/registry_transport.hpp"

namespace berth::images {

/// A registry, or a mirror of one.
struct RegistryEndpoint {
  Url url;
  RegistryTls tls;
  bool allow_plain_http = false;
  std::optional<Credentials> credentials;
};

using RegistryResponse = std::unique_ptr<HttpMessage>;

/// A WWW-Authenticate header, with its scheme and parameter names in lower case.
struct Challenge {
  std::string scheme;
  StringMap parameters;
};
Challenge parse_challenge(std::string_view header);

/// How long a Retry-After header asks for, in seconds or by a date.
std::chrono::seconds parse_retry_after(std::string_view header, int64_t now_ms);

/// Reads from one repository at one endpoint. It signs in when asked to, and follows redirects. Any thread.
class RegistryClient {
 public:
  RegistryClient(RegistryEndpoint endpoint, std::string repository, const Deadline& deadline)
      : endpoint_(std::move(endpoint)), repository_(std::move(repository)), transport_(deadline) {}

  /// `path` is under the repository, such as "blobs/DIGEST". Succeeds only with a status of 200 or 206.
  Result<RegistryResponse> ask(const std::string& path, const Headers& headers, bool head_only);
  /// The earliest time to try again after that failure. Nothing if it would be of no use.
  std::optional<Deadline::Clock::time_point> retry_time(const Error& failure);

 private:
  struct Reply {
    Url url;  ///< After any redirects.
    RegistryResponse response;
  };

  [[nodiscard]] const std::string& authority() const { return endpoint_.url.authority; }
  [[nodiscard]] bool is_registry(const Url& url) const;
  [[nodiscard]] RegistryTls tls_for(const Url& url, bool identified) const;
  std::string authorization_for(const Url& url);
  Result<Reply> follow(RegistryRequest request, bool identified);
  Result<Reply> attempt(const std::string& path, const Headers& headers, bool head_only);
  Challenge challenge_behind(const Reply& reply);
  Result<std::string> authorise(const Challenge& challenge, bool identified);
  Result<std::string> fetch_token(const Challenge& challenge, bool identified);
  Error refusal(const Reply& reply, bool identified);

  const RegistryEndpoint endpoint_;
  const std::string repository_;
  RegistryTransport transport_;
  std::mutex mutex_;
  std::optional<bool> secure_;  ///< Whether the registry speaks TLS, once it has answered.
  bool reached_ = false;
  Deadline::Clock::time_point busy_until_;
  StringMap authorizations_;  ///< By the origin that asked for it, which alone is sent it.
};

}  // namespace berth::images
