#include "core/trust/trust.hpp"

#include "core/model/record_kinds.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/trust/keys.hpp"
#include "support/text.hpp"

namespace berth::trust {
namespace {

struct SignedImage {
  static constexpr std::string_view kind = record_kinds::signed_image;
  std::string digest;
  std::vector<ImageSignature> signatures;

  void fields(auto& field) { BERTH_FIELDS(field.required, digest, signatures); }
};

struct Revocation {
  static constexpr std::string_view kind = record_kinds::revocation;
  std::string subject;
  void fields(auto& field) { field.required("subject", subject); }
};

}  // namespace

Result<> Trust::load() {
  const auto images = BERTH_TRY(store_.load<SignedImage>());
  const auto revocations = BERTH_TRY(store_.load<Revocation>());
  for (const SignedImage& image : images) signatures_[image.digest] = image.signatures;
  for (const Revocation& revocation : revocations) revoked_.insert(revocation.subject);
  return {};
}

void Trust::configure(TrustConfig config) {
  const std::lock_guard lock(mutex_);
  config_ = std::move(config);
}

TrustConfig Trust::config() {
  const std::lock_guard lock(mutex_);
  return config_;
}

Result<> Trust::add_signatures(const std::string& digest, const std::vector<ImageSignature>& signatures) {
  if (signatures.empty()) return {};
  const std::lock_guard one_writer(writing_);
  const auto before = this->signatures(digest);
  auto after = before;
  for (const ImageSignature& added : signatures) {
    if (revoked_.contains(added.signer)) return invalid("the signer ", added.signer, " is revoked");
    if (contains(after, added)) continue;
    BERTH_TRY(check_public_key(added.signer));
    if (!is_signed_by(added.signer, Purpose::image, digest, added.signature))
      return invalid("the value is not a signature of ", digest, " by ", added.signer);
    after.push_back(added);
  }
  std::erase_if(after, [this](const ImageSignature& it) { return revoked_.contains(it.signer); });
  if (after == before) return {};
  BERTH_TRY(store_.commit({store::Change::put(digest, SignedImage{digest, after})}));
  const std::lock_guard lock(mutex_);
  signatures_[digest] = std::move(after);
  return {};
}

std::vector<ImageSignature> Trust::signatures(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  return signatures_.contains(digest) ? signatures_.at(digest) : std::vector<ImageSignature>();
}

Strings Trust::signers(const std::string& digest) {
  Strings keys;
  for (const ImageSignature& signature : signatures(digest)) keys.push_back(signature.signer);
  return keys;
}

Result<> Trust::revoke(const Strings& subjects) {
  const std::lock_guard one_writer(writing_);
  store::Changes changes;
  for (const std::string& subject : subjects) {
    if (!is_digest(subject) && !check_public_key(subject))
      return invalid(quote(subject), " is neither a digest nor a public key");
    if (!revoked_.contains(subject)) changes.push_back(store::Change::put(subject, Revocation{subject}));
  }
  if (!changes.empty()) BERTH_TRY(store_.commit(std::move(changes)));
  const std::lock_guard lock(mutex_);
  revoked_.insert(subjects.begin(), subjects.end());
  return {};
}

Strings Trust::revoked() {
  const std::lock_guard lock(mutex_);
  return {revoked_.begin(), revoked_.end()};
}

Result<> Trust::check_revocation(const std::string& digest) {
  const Strings keys = signers(digest);
  const std::lock_guard lock(mutex_);
  if (revoked_.contains(digest)) return invalid("the image ", digest, " is revoked");
  for (const std::string& key : keys)
    if (revoked_.contains(key)) return invalid("the image's signer ", key, " is revoked");
  return {};
}

Result<> Trust::permit(policy::Action action, const std::string& digest) {
  BERTH_TRY(check_revocation(digest));
  action.signers = signers(digest);
  const std::lock_guard lock(mutex_);
  return policy::check_trust_rules(config_, action);
}

}  // namespace berth::trust
