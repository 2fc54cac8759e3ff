// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

#include "plugins/docker/engine/owner.hpp"

namespace berth::docker {

struct EngineImage {
  std::string id;
  Strings env;
};

/// The engine's images. Any thread.
///
/// One from the host's store is known by its config's digest, never by its name, which in the engine may be another
/// image's. Those that this node loads are tagged localhost/berth-OWNER:MANIFEST, so that it can find and drop them.
class Images {
 public:
  Images(Host host, Engine& engine, Owner owner, std::string scratch)
      : host_(host), engine_(engine), owner_(std::move(owner)), scratch_(std::move(scratch)) {}

  Result<PrepareReply> prepare(const Call& call, const PrepareRequest& request);
  /// What prepare() returned. It is loaded again if the engine has lost it.
  Result<EngineImage> find(const Call& call, const std::string& digest);
  /// An image with no files, for containers that are never started.
  Result<std::string> empty(const Deadline& deadline);
  /// Untags those that the host's store no longer has.
  Result<> tidy(const Deadline& deadline);

 private:
  [[nodiscard]] std::string repository() const { return "localhost/" + owner_.prefix(); }
  Result<Json> inspect(const std::string& name, const Deadline& deadline);
  Result<> pull(const PrepareRequest& request, const Deadline& deadline);
  Result<Json> ensure_loaded(const Call& call, const BlobsReply& blobs);
  Result<> write_archive(const Call& call, const BlobsReply& blobs, const std::string& tag, const PieceSink& send);
  Result<SharedFd> readable_layer(const Call& call, const BlobsReply& blobs, const Blob& layer);

  Host host_;
  Engine& engine_;
  Owner owner_;
  std::string scratch_;
  std::timed_mutex loading_;
};

}  // namespace berth::docker
