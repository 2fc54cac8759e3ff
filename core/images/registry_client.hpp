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

/// Talks to one repository at one endpoint. It signs in when asked to, and follows redirects. Any thread.
class RegistryClient {
 public:
  enum class Access { pull, push };

  RegistryClient(RegistryEndpoint endpoint, std::string repository, const Deadline& deadline,
                 Access access = Access::pull)
      : endpoint_(std::move(endpoint)), repository_(std::move(repository)), access_(access), transport_(deadline) {}

  /// `path` is under the repository, such as "blobs/DIGEST". Succeeds only with a status of 200 or 206.
  Result<RegistryResponse> ask(const std::string& path, const Headers& headers, bool head_only);
  /// These two send the upload's file, whatever its method is.
  Result<> put_blob(const std::string& digest, RegistryUpload upload);
  Result<> put_manifest(const std::string& reference, const std::string& media_type, RegistryUpload upload);
  /// Whether the registry takes the endpoint's credentials. It needs no repository.
  Result<> check_credentials();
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
  Result<Reply> send(RegistryRequest request);
  Result<Reply> attempt(const std::string& path, RegistryRequest request);
  Result<Reply> signing_in(const std::function<Result<Reply>()>& attempt_once);
  Challenge challenge_behind(const Reply& reply);
  Result<std::string> authorise(const Challenge& challenge, bool identified);
  Result<std::string> fetch_token(const Challenge& challenge, bool identified);
  Error refusal(const Reply& reply, bool identified);

  const RegistryEndpoint endpoint_;
  const std::string repository_;
  const Access access_;
  RegistryTransport transport_;
  std::mutex mutex_;
  std::optional<bool> secure_;  ///< Whether the registry speaks TLS, once it has answered.
  bool reached_ = false;
  Deadline::Clock::time_point busy_until_;
  StringMap authorizations_;  ///< By the origin that asked for it, which alone is sent it.
};

}  // namespace berth::images
