#pragma once

#include <berth/operations.hpp>

#include "core/images/registry_transport.hpp"

namespace berth::images {

/// A registry, or a mirror of one.
struct RegistryEndpoint {
  Url url;
  std::string ca_file;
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

/// Reads from one repository at one endpoint. It signs in when asked to, follows redirects, and tries again when the
/// registry is busy. Any thread.
class RegistryClient {
 public:
  RegistryClient(RegistryEndpoint endpoint, std::string repository, const Deadline& deadline)
      : endpoint_(std::move(endpoint)),
        repository_(std::move(repository)),
        deadline_(deadline),
        transport_(endpoint_.ca_file, deadline) {}

  /// `path` is under the repository, such as "blobs/DIGEST". Succeeds only with a status of 200 or 206.
  Result<RegistryResponse> get(const std::string& path, const Headers& headers);
  [[nodiscard]] const std::string& authority() const { return endpoint_.url.authority; }

 private:
  Result<RegistryResponse> follow(Url url, Headers headers);
  Result<RegistryResponse> attempt(const std::string& path, Headers headers);
  Result<std::string> authorise(const Challenge& challenge);
  Result<std::string> fetch_token(const Challenge& challenge);
  [[nodiscard]] Error refusal(HttpMessage& response) const;

  const RegistryEndpoint endpoint_;
  const std::string repository_;
  const Deadline deadline_;
  RegistryTransport transport_;
  std::mutex mutex_;
  bool plain_http_ = false;
  std::string authorization_;
};

}  // namespace berth::images
