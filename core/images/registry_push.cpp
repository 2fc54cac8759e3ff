// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_push.hpp"

#include "core/base/digest.hpp"
#include "core/images/backoff.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::images {
namespace {

constexpr size_t parallel_uploads = 4;
constexpr std::chrono::seconds retry_time_in_push{20};
constexpr std::chrono::milliseconds upload_report_interval{100};

class Push {
 public:
  Push(const Content& content, const ImageName& name, const RegistryEndpoint& registry, const Deadline& deadline,
       const Progress& progress)
      : content_(content),
        deadline_(deadline),
        progress_(progress),
        client_(registry, name.repository, deadline, RegistryClient::Access::push) {}

  Result<> send_image(const Image& image, const std::string& reference) {
    // First and alone, so that a refusal comes before any progress, and the layers share the token that this gets.
    if (!BERTH_TRY(is_there(image.config_blob))) BERTH_TRY(send_blob(image.config_blob, {}));
    send_layers(image);
    BERTH_TRY(outcome_);
    const Fd manifest = BERTH_TRY(open_blob(image.manifest));
    return send_manifest(reference, image.manifest, manifest.get());
  }

  Result<> send_manifest(const std::string& reference, const Descriptor& manifest, int file) {
    return retrying([&] { return client_.put_manifest(reference, manifest.media_type, {{}, file, manifest.size}); });
  }

 private:
  Result<> retrying(const std::function<Result<>()>& attempt) {
    for (Backoff backoff(retry_time_in_push);;) {
      auto done = attempt();
      const auto not_before = done ? std::nullopt : client_.retry_time(done.error());
      const auto now = Deadline::Clock::now();
      const auto pause = not_before ? backoff.after_failure(now) : std::nullopt;
      if (!pause) return done;
      BERTH_TRY(deadline_.pause(std::max(*pause, *not_before - now)));
    }
  }

  [[nodiscard]] Result<Fd> open_blob(const Descriptor& blob) const {
    Fd file = BERTH_TRY(open_file(content_.blob_path(blob.digest), O_RDONLY));
    if (::lseek(file.get(), 0, SEEK_END) == blob.size) return file;
    return fail(Status::failed, "the blob ", blob.digest, " is damaged; pull or import the image again");
  }

  Result<bool> is_there(const Descriptor& blob) {
    const auto asked = retrying([&]() -> Result<> {
      BERTH_TRY(client_.ask("blobs/" + blob.digest, {}, true));
      return {};
    });
    // The answer to a HEAD does not say why it refuses, and that to an upload will.
    if (!asked && asked.error().status != Status::not_found && !asked.error().is(registry_denied)) return asked.error();
    return static_cast<bool>(asked);
  }

  Result<> send_blob(const Descriptor& blob, const std::function<Result<>(int64_t)>& progress) {
    const Fd file = BERTH_TRY(open_blob(blob));
    return retrying([&] { return client_.put_blob(blob.digest, {{}, file.get(), blob.size, progress}); });
  }

  void send_layers(const Image& image) {
    WorkerPool workers(parallel_uploads);
    for (size_t index = 0; index < image.layers.size(); ++index) {
      if (!begun_.insert(image.layers[index].digest).second) continue;
      workers.submit([this, index, &image] {
        const auto sent = send_layer(index, image.layers[index]).within("layer ", index + 1);
        const std::lock_guard lock(mutex_);
        if (!sent && outcome_) outcome_ = sent;
      });
    }
  }

  Result<> send_layer(size_t index, const Layer& layer) {
    const bool was_there = BERTH_TRY(is_there(layer));
    // Also how a layer learns that another has failed.
    const auto report = [&](int64_t bytes, bool done) -> Result<> {
      const std::lock_guard lock(mutex_);
      BERTH_TRY(outcome_);
      return progress_ ? progress_({index, layer.digest, bytes, layer.size, done, was_there}) : Result<>();
    };
    BERTH_TRY(report(0, false));
    Deadline next_report = Deadline::in(upload_report_interval);
    const auto report_now_and_then = [&](int64_t bytes) -> Result<> {
      if (!next_report.passed()) return {};
      next_report = Deadline::in(upload_report_interval);
      return report(bytes, false);
    };
    if (!was_there) BERTH_TRY(send_blob(layer, report_now_and_then));
    return report(layer.size, true);
  }

  const Content& content_;
  const Deadline& deadline_;
  const Progress& progress_;
  RegistryClient client_;
  std::set<std::string> begun_;  ///< Layers, by digest.
  std::mutex mutex_;
  Result<> outcome_;
};

}  // namespace

Result<Descriptor> push_image(const Content& content, const std::vector<const Image*>& platforms, const ImageName& name,
                              const RegistryEndpoint& registry, const Deadline& deadline, const Progress& progress) {
  Push push(content, name, registry, deadline, progress);
  if (platforms.size() == 1) {
    BERTH_TRY(push.send_image(*platforms.front(), name.tag));
    return platforms.front()->manifest;
  }
  Json entries = Json::array();
  for (const Image* image : platforms) {
    BERTH_TRY(push.send_image(*image, image->manifest.digest));
    entries.append(index_entry(*image));
  }
  const std::string text = write_index(entries);
  const Descriptor index{std::string(media::oci_index), digest_of(text), std::ssize(text)};
  const Fd file = BERTH_TRY(memory_file(text));
  BERTH_TRY(push.send_manifest(name.tag, index, file.get()));
  return index;
}

}  // namespace berth::images
