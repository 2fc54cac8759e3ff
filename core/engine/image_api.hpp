// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <variant>

#include "core/engine/client.hpp"
#include "core/images/images.hpp"
#include "core/model/protocol/requests.hpp"
#include "core/trust/audit_chain.hpp"

namespace berth::engine {

struct Engine;

struct Revoked {
  std::string subject;
  bool known = true;  ///< It is a key, or an image here.
};

/// What changes a daemon's images and their standing. Engine::image_store answers questions about them.
class ImageApi {
 public:
  explicit ImageApi(Engine& engine) : engine_(engine) {}
  virtual ~ImageApi() = default;

  /// Here and in the next, the tokens of `project` may then use it. With no `platform`, it takes from an index every
  /// one that can be run here, and returns the best.
  Result<images::ImageRecord> import_archive(const Client& client, const std::string& project, const ImageName& name,
                                             const std::string& platform, const Upload& archive);
  /// It has only a name and a digest if a backend has fetched it for itself.
  Result<std::variant<images::ImageRecord, ImageId>> pull(const Client& client, const std::string& project,
                                                          const PullRequest& request, const images::Progress& progress);
  Result<images::Pruned> remove(const std::string& name);
  Result<images::Pruned> prune(bool unused_too);
  /// With no signature in the request, the daemon signs with its own key. Returns the image and the signer.
  Result<std::pair<images::ImageRecord, std::string>> sign(const SignRequest& request);
  /// A digest, a signer's key, or the name of an image here.
  Result<Revoked> revoke(const std::string& subject);

 protected:
  /// Those of the images that can be run here, best first. An empty one stands for all. With a name, those of that
  /// backend come first.
  virtual Strings platforms(const std::string& backend) = 0;
  /// Returns once platforms() is not about to grow.
  virtual void await_backends() = 0;
  /// Nothing unless a backend is to fetch the image itself.
  virtual Result<std::optional<ImageId>> pull_in_backend(const PullRequest& /*request*/) { return std::nullopt; }
  /// An image has been added, or is about to be signed.
  virtual Result<> note(const trust::AuditEvent& event) = 0;
  virtual Result<> store_revocation(const std::string& subject) = 0;

  Engine& engine_;

 private:
  Result<images::ImageRecord> add(const ImageName& name, images::ImageSource& source, const images::Progress& progress,
                                  images::Scrutiny scrutiny, const std::string& platform,
                                  const std::string& backend = {});
};

}  // namespace berth::engine
