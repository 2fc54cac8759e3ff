#include "core/images/registry_source.hpp"

#include <deque>

#include "core/base/digest.hpp"
#include "core/images/registry_client.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

constexpr int max_resumptions = 5;

/// A response's body. When the connection breaks, it asks for the rest.
class Download : public Reader {
 public:
  Download(RegistryClient& client, std::string path, Headers headers, RegistryResponse response)
      : client_(client), path_(std::move(path)), headers_(std::move(headers)), response_(std::move(response)) {}

  Result<size_t> read(std::span<char> buffer) override {
    for (;;) {
      auto count = response_->read(buffer.first(to_skip_ > 0 ? std::min(to_skip_, buffer.size()) : buffer.size()));
      if (count && *count > 0 && to_skip_ > 0) {
        to_skip_ -= *count;
      } else if (count) {
        position_ += *count;
        return count;
      } else if (count.error().status == Status::cancelled || ++resumptions_ > max_resumptions) {
        return count.error().within("the download from ", client_.authority(), " broke off");
      } else {
        headers_["Range"] = cat("bytes=", position_, '-');
        response_ = BERTH_TRY(client_.get(path_, headers_));
        to_skip_ = response_->status == 206 ? 0 : position_;  // A registry may ignore the range.
      }
    }
  }

 private:
  RegistryClient& client_;
  std::string path_;
  Headers headers_;
  RegistryResponse response_;
  size_t position_ = 0;
  size_t to_skip_ = 0;
  int resumptions_ = 0;
};

class RegistrySource : public ImageSource {
 public:
  RegistrySource(ImageName name, const std::vector<RegistryEndpoint>& endpoints, const Deadline& deadline)
      : name_(std::move(name)) {
    for (const RegistryEndpoint& endpoint : endpoints) clients_.emplace_back(endpoint, name_.repository, deadline);
  }

  Result<std::string> root() override {
    const auto reader = BERTH_TRY(fetch_manifest(name_.digest.empty() ? name_.tag : name_.digest, &first_));
    std::string text = BERTH_TRY(reader->rest(max_document_bytes).within("the manifest"));
    if (!name_.digest.empty()) BERTH_TRY(expect_digest(digest_of(text), name_.digest).within("the manifest"));
    return text;
  }

  Result<std::unique_ptr<Reader>> open_manifest(const Descriptor& manifest) override {
    return fetch_manifest(manifest.digest, nullptr);
  }

  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override {
    return fetch(cat("blobs/", blob.digest), {}, nullptr);
  }

 private:
  Result<std::unique_ptr<Reader>> fetch_manifest(const std::string& reference, size_t* answered_by) {
    const std::string types =
        cat(media::oci_index, ", ", media::oci_manifest, ", ", media::docker_index, ", ", media::docker_manifest);
    return fetch(cat("manifests/", reference), {{"Accept", types}}, answered_by);
  }

  Result<std::unique_ptr<Reader>> fetch(const std::string& path, const Headers& headers, size_t* answered_by) {
    Strings failures;
    for (size_t index = first_;; ++index) {
      auto response = clients_[index].get(path, headers);
      if (response) {
        if (answered_by != nullptr) *answered_by = index;
        return std::make_unique<Download>(clients_[index], path, headers, response.take());
      }
      failures.push_back(response.error().message);
      if (index + 1 == clients_.size() || response.error().status == Status::cancelled)
        return fail(response.error().status, join(failures, "; then "));
    }
  }

  ImageName name_;
  std::deque<RegistryClient> clients_;
  size_t first_ = 0;  ///< Mirrors that lacked the manifest are not asked for its blobs.
};

}  // namespace

Result<std::unique_ptr<ImageSource>> open_registry(const ImageName& name, const RegistryConfigs& registries,
                                                   const CredentialMap& credentials, const Deadline& deadline) {
  const auto config_of = [&registries](const std::string& key) {
    return registries.contains(key) ? registries.at(key) : RegistryConfig{};
  };
  const RegistryConfig origin = config_of(name.registry);
  Strings urls = origin.mirrors;
  urls.push_back(cat("https://", name.registry == default_registry ? "registry-1." : "", name.registry));

  std::vector<RegistryEndpoint> endpoints;
  for (const std::string& text : urls) {
    const Url url = BERTH_TRY(Url::parse(text));
    const std::string key = registry_key(text);
    const RegistryConfig own = config_of(key);
    endpoints.push_back({url, own.ca_file.empty() ? origin.ca_file : own.ca_file, own.insecure || url.is_loopback(),
                         credentials.contains(key) ? std::optional(credentials.at(key)) : std::nullopt});
  }
  return std::make_unique<RegistrySource>(name, endpoints, deadline);
}

}  // namespace berth::images
