// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <variant>

#include "core/engine/client.hpp"
#include "core/images/derived_image.hpp"
#include "core/images/images.hpp"
#include "core/model/protocol/requests.hpp"
#include "core/trust/audit_chain.hpp"

namespace berth::engine {

struct Engine;

/// It cannot be removed by its digest, even by force, while a container runs it.
inline constexpr Cause image_running{"image_running"};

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
                                                          const PullRequest& request, const images::Progress& progress,
                                                          images::Displaced displaced = images::Displaced::dropped);
  /// Returns what the tag now leads to in the registry. A revoked image is refused.
  Result<images::Descriptor> push(const Client& client, const ImageName& name, const CredentialMap& credentials,
                                  const images::Progress& progress);
  [[nodiscard]] Result<Strings> tags_in_registry(const Client& client, const ImageName& name,
                                                 const CredentialMap& credentials) const;
  [[nodiscard]] Result<images::RootDescription> describe_in_registry(const Client& client, const ImageName& name,
                                                                     const CredentialMap& credentials) const;
  /// Signs in, and keeps nothing. `registry` is as registry_key() spells it.
  [[nodiscard]] Result<> check_credentials(const Client& client, const std::string& registry,
                                           const Credentials& credentials) const;

  /// Adds every image of an archive under the names that it gives, and tells `loaded` of each.
  Result<> load(const Client& client, const Upload& archive,
                const std::function<Result<>(const images::ImageRecord&)>& loaded);
  /// Adds the image that a step makes. It has no signature, and its base must not be revoked.
  Result<images::ImageRecord> derive(const Client& client, const std::optional<ImageName>& name,
                                     const images::ImageStep& step);
  /// Adds what a build has made. Only the tokens of `project` may then use it.
  Result<images::ImageRecord> add_built(const Client& client, const std::string& project, const images::Naming& naming,
                                        images::ImageSource& source);
  /// A copy of a revoked image could come back under another digest, so none is made.
  Result<> check_standing(const std::string& digest);
  static Result<> check_new_tag(const ImageName& name);
  /// The records of a repository's tags. None if `text` has a tag or a digest.
  std::vector<images::ImageRecord> tags_of(const std::string& text);
  /// Here and in the next two, an image is given as Images::match() takes it.
  Result<> tag(const std::string& image, const ImageName& name);
  /// A repository with no tag stands for all its tags. A revoked image is refused.
  Result<> save(const Strings& images, const PieceSink& send);
  /// Removes a name, or by a digest the image with all its names, as `docker rmi` does. Only `force` takes several
  /// tags at once, or the last name of an image that is in use.
  Result<images::Pruned> untag(const std::string& image, bool force);
  Result<images::Pruned> remove(const std::string& name);
  /// Removes the nameless images that are not in use, and with `unused_too` the others as well. With `only`, an image
  /// stays unless its digest is among those.
  Result<images::Pruned> prune(bool unused_too, const std::optional<std::set<std::string>>& only = {});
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
  Result<images::ImageRecord> add(const images::Naming& naming, images::ImageSource& source,
                                  const images::Progress& progress, images::Scrutiny scrutiny,
                                  const std::string& platform, const std::string& backend = {});
  /// Also takes from an index the other platforms that can be run here. Returns the best.
  Result<images::ImageRecord> add_upload(const Client& client, const images::Naming& naming,
                                         images::ImageSource& source, const std::string& platform,
                                         images::Scrutiny scrutiny);
  Result<> check_not_repacked(const images::Image& image);
  static Result<> check_not_like_digest(const ImageName& name);
  Result<images::Pruned> after_removal(Result<images::Pruned> pruned);
  /// The event is about `name` if it was pulled or pushed, and otherwise about the digest.
  void announce(const std::string& action, const std::string& digest, const std::string& name);
};

}  // namespace berth::engine
