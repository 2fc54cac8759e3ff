// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_source.hpp"

#include <deque>

#include "core/base/digest.hpp"
#include "core/images/backoff.hpp"
#include "core/images/registry_endpoints.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// How long failures may last. The first is short, since someone is waiting to hear whether the image exists.
constexpr std::chrono::seconds retry_time_at_first{10};
constexpr std::chrono::seconds retry_time_in_mid_pull{60};

/// A repository, at its registry's mirrors and then at the registry. Any thread.
class Repository {
 public:
  struct Request {
    std::string path;
    Headers headers;
    bool head_only = false;
    bool is_root = false;  ///< Mirrors that lack it are not asked for anything more.
  };

  Repository(const std::string& name, const std::vector<RegistryEndpoint>& endpoints, const Deadline& deadline)
      : deadline_(deadline) {
    for (const RegistryEndpoint& endpoint : endpoints) clients_.emplace_back(endpoint, name, deadline);
  }

  /// Asks each in turn, and goes round again while any of their failures may pass. The cause is `registry_unreachable`
  /// if none gave a verdict.
  Result<RegistryResponse> ask(const Request& request, Backoff& backoff) {
    for (;;) {
      Strings failures;
      Error failure;
      bool has_verdict = false;
      std::optional<Deadline::Clock::time_point> not_before;
      for (size_t index = first_; index < clients_.size(); ++index) {
        auto response = clients_[index].ask(request.path, request.headers, request.head_only);
        if (response && request.is_root) first_ = index;
        if (response || response.error().status == Status::cancelled) return response;
        failure = response.error();
        failures.push_back(failure.message);
        has_verdict = has_verdict || !(failure.is(registry_unreachable) || failure.is(registry_interrupted));
        not_before = std::max(not_before, clients_[index].retry_time(failure));
      }
      if (not_before && BERTH_TRY(wait(backoff, *not_before))) continue;
      const bool denied = failure.is(registry_denied);
      failure = fail(failure.status, join(failures, "; then "));
      if (denied) return failure.because(registry_denied);
      return has_verdict ? failure : failure.because(registry_unreachable);
    }
  }

  /// Returns false, at once, when it is time to give up.
  [[nodiscard]] Result<bool> wait(Backoff& backoff, Deadline::Clock::time_point not_before = {}) const {
    const auto now = Deadline::Clock::now();
    const auto pause = backoff.after_failure(now);
    if (pause) BERTH_TRY(deadline_.pause(std::max(*pause, not_before - now)));
    return pause.has_value();
  }

 private:
  const Deadline deadline_;
  std::deque<RegistryClient> clients_;
  size_t first_ = 0;
};

/// A response's body. When the connection breaks, it asks for the rest, for as long as that gets it any further.
class Download : public Reader {
 public:
  Download(Repository& repository, Repository::Request request, RegistryResponse response, const Backoff& backoff)
      : repository_(repository), request_(std::move(request)), response_(std::move(response)), backoff_(backoff) {}

  Result<size_t> read(std::span<char> buffer) override {
    for (;;) {
      auto count = response_->read(buffer.first(to_skip_ > 0 ? std::min(to_skip_, buffer.size()) : buffer.size()));
      if (count && *count > 0 && to_skip_ > 0) {
        to_skip_ -= *count;
      } else if (count) {
        position_ += *count;
        backoff_.after_progress();
        return count;
      } else if (count.error().status == Status::cancelled || !BERTH_TRY(repository_.wait(backoff_))) {
        return count.error().within("the download broke off");
      } else {
        request_.headers["Range"] = cat("bytes=", position_, '-');
        response_ = BERTH_TRY(repository_.ask(request_, backoff_).within("the download broke off"));
        to_skip_ = response_->status == 206 ? 0 : position_;  // A registry may ignore the range.
      }
    }
  }

 private:
  Repository& repository_;
  Repository::Request request_;
  RegistryResponse response_;
  Backoff backoff_;
  size_t position_ = 0;
  size_t to_skip_ = 0;
};

class RegistrySource : public ImageSource {
 public:
  RegistrySource(ImageName name, const std::vector<RegistryEndpoint>& endpoints, const Deadline& deadline)
      : name_(std::move(name)), repository_(name_.repository, endpoints, deadline) {}

  Result<std::string> root() override {
    Repository::Request request = for_root();
    request.is_root = true;
    const auto reader = BERTH_TRY(download(request, retry_time_at_first));
    std::string text = BERTH_TRY(reader->rest(max_document_bytes).within("the manifest"));
    if (!name_.digest.empty()) BERTH_TRY(expect_digest(digest_of(text), name_.digest).within("the manifest"));
    return text;
  }

  // Docker Hub counts each GET of a manifest against its limit, and no HEAD.
  Result<std::string> root_digest() override {
    Repository::Request request = for_root();
    request.head_only = true;
    Backoff backoff(retry_time_at_first);
    const auto response = repository_.ask(request, backoff);
    if (response) return std::string((*response)->header("docker-content-digest"));
    if (response.error().status == Status::cancelled || response.error().is(registry_unreachable))
      return response.error();
    return "";  // Not every registry takes HEAD, and only the answer to a GET says why it refuses.
  }

  Result<std::unique_ptr<Reader>> open_manifest(const Descriptor& manifest) override {
    return download(for_manifest(manifest.digest), retry_time_in_mid_pull);
  }

  Result<std::unique_ptr<Reader>> open_blob(const Descriptor& blob) override {
    return download({cat("blobs/", blob.digest)}, retry_time_in_mid_pull);
  }

 private:
  static Repository::Request for_manifest(const std::string& reference) {
    const std::string types =
        cat(media::oci_index, ", ", media::oci_manifest, ", ", media::docker_index, ", ", media::docker_manifest);
    return {cat("manifests/", reference), {{"Accept", types}}};
  }

  [[nodiscard]] Repository::Request for_root() const {
    return for_manifest(name_.digest.empty() ? name_.tag : name_.digest);
  }

  Result<std::unique_ptr<Reader>> download(const Repository::Request& request, std::chrono::seconds retry_time) {
    Backoff backoff(retry_time);
    RegistryResponse response = BERTH_TRY(repository_.ask(request, backoff));
    return std::make_unique<Download>(repository_, request, std::move(response), backoff);
  }

  ImageName name_;
  Repository repository_;
};

}  // namespace

Result<std::unique_ptr<ImageSource>> open_registry(const ImageName& name, const RegistryConfigs& registries,
                                                   const CredentialMap& credentials, const Deadline& deadline) {
  const auto endpoints = BERTH_TRY(endpoints_of(name.registry, registries, credentials));
  return std::make_unique<RegistrySource>(name, endpoints, deadline);
}

Result<Strings> list_tags(const ImageName& name, const RegistryConfigs& registries, const CredentialMap& credentials,
                          const Deadline& deadline) {
  constexpr int max_pages = 1000;
  // A mirror knows only the tags that it has been asked for.
  const auto endpoints = BERTH_TRY(endpoints_of(name.registry, registries, credentials));
  Repository repository(name.repository, {endpoints.back()}, deadline);
  Strings tags;
  std::string query;
  for (int page = 0; page < max_pages; ++page) {
    Backoff backoff(retry_time_at_first);
    const RegistryResponse response = BERTH_TRY(repository.ask({"tags/list" + query}, backoff));
    const Json list = BERTH_TRY(Json::parse(BERTH_TRY(response->rest(max_document_bytes))).within("the list of tags"));
    for (const Json& tag : list["tags"]) tags.push_back(tag.string());
    const auto next = cut(cut(response->header("link"), '>').first, '?').second;
    if (!next) return tags;
    query = cat('?', *next);
  }
  return fail(Status::failed, "the list of tags has more than ", max_pages, " pages");
}

}  // namespace berth::images
