// SPDX-License-Identifier: Apache-2.0
#include "core/trust/trust.hpp"

#include "core/model/record_kinds.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/store/durable_file.hpp"
#include "core/trust/keys.hpp"
#include "support/files.hpp"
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
  const auto states = BERTH_TRY(store_.load<TokenStates>());
  if (!states.empty()) tokens_ = states.front();
  const store::Rows tokens = BERTH_TRY(store_.read(record_kinds::token, {}));
  for (const auto& [id, token] : tokens) {
    if (state_of_token(id) == TokenState::valid) valid_tokens_.insert(id);
  }
  standing_version_ = revoked_.empty() && tokens_.removed.empty() && valid_tokens_.empty() ? 0 : 1;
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

Result<> Trust::revoke(const Strings& subjects) { return merge({.revoked = subjects}); }

Result<> Trust::merge(const Standing& other) {
  const std::lock_guard one_writer(writing_);
  store::Changes changes;
  for (const std::string& subject : other.revoked) {
    if (!is_digest(subject) && !check_public_key(subject))
      return invalid(quote(subject), " is neither a digest nor a public key");
    if (!revoked_.contains(subject)) changes.push_back(store::Change::put(subject, Revocation{subject}));
  }
  std::set<std::string> removed(tokens_.removed.begin(), tokens_.removed.end());
  removed.insert(other.removed_tokens.begin(), other.removed_tokens.end());
  const auto is_removed = [&removed](const std::string& id) { return removed.contains(id); };
  TokenStates tokens = tokens_;
  tokens.removed.assign(removed.begin(), removed.end());
  std::erase_if(tokens.suspended, is_removed);
  if (tokens.removed != tokens_.removed) changes.push_back(store::Change::put("self", tokens));
  std::set<std::string> valid = valid_tokens_;
  valid.insert(other.valid_tokens.begin(), other.valid_tokens.end());
  std::erase_if(valid, is_removed);
  if (changes.empty() && valid == valid_tokens_) return {};

  if (!changes.empty()) BERTH_TRY(store_.commit(std::move(changes)));
  {
    const std::lock_guard lock(mutex_);
    revoked_.insert(other.revoked.begin(), other.revoked.end());
    tokens_ = std::move(tokens);
    valid_tokens_ = std::move(valid);
    ++standing_version_;
  }
  save_standing();
  return {};
}

// A full disk must not keep a token from being removed. A file that is out of date would vouch for it, and none does
// not.
void Trust::save_standing() {
  if (standing_file_.empty() || standing_version() == 0) return;
  const std::string text = to_json(standing()).text();
  if (read_file(standing_file_).value_or("") != text && !store::replace_file(standing_file_, text))
    ::unlink(standing_file_.c_str());
}

Result<> Trust::recover() {
  if (standing_file_.empty()) return {};
  if (exists(standing_file_)) {
    const auto kept = parse_as<Standing>(BERTH_TRY(read_file(standing_file_)));
    if (!kept) return invalid(standing_file_, " is damaged (", kept.error().message, "); move it away to go on");
    BERTH_TRY(merge(*kept));
    BERTH_TRY(resume_tokens());
  }
  const std::lock_guard one_writer(writing_);
  save_standing();
  return {};
}

Result<size_t> Trust::resume_tokens() {
  if (const std::lock_guard lock(mutex_); tokens_.suspended.empty()) return size_t{0};
  const std::lock_guard one_writer(writing_);
  TokenStates tokens = tokens_;
  const size_t count =
      std::erase_if(tokens.suspended, [this](const std::string& id) { return valid_tokens_.contains(id); });
  if (count == 0) return count;
  BERTH_TRY(store_.commit({store::Change::put("self", tokens)}));
  const std::lock_guard lock(mutex_);
  tokens_ = std::move(tokens);
  return count;
}

Trust::TokenState Trust::state_of_token(const std::string& id) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::binary_search(tokens_.removed, id)) return TokenState::removed;
  return contains(tokens_.suspended, id) ? TokenState::suspended : TokenState::valid;
}

std::string Trust::backup_signer() {
  const std::lock_guard lock(mutex_);
  return tokens_.backup_signer;
}

Standing Trust::standing() {
  const std::lock_guard lock(mutex_);
  return {{revoked_.begin(), revoked_.end()}, tokens_.removed, {valid_tokens_.begin(), valid_tokens_.end()}};
}

uint64_t Trust::standing_version() {
  const std::lock_guard lock(mutex_);
  return standing_version_;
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
