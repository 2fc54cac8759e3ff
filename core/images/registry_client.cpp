// SPDX-License-Identifier: Apache-2.0
#include "core/images/registry_client.hpp"

#include <ctime>
#include <set>

#include "core/base/clock.hpp"
#include "core/model/syntax/image_name.hpp"
#include "internal/base64.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

constexpr int max_redirects = 10;
constexpr size_t max_reply_bytes = size_t{1} << 20;

std::string basic(const Credentials& credentials) {
  return cat("Basic ", base64_encode(cat(credentials.username, ':', credentials.password)));
}

bool is_busy(int status) { return status == 429 || status == 500 || (status >= 502 && status <= 504); }

/// What the registry says went wrong. Proxies answer with HTML, so it need not be JSON.
std::string explanation(HttpMessage& response) {
  const std::string body = response.rest(max_reply_bytes).value_or("");
  std::string text = Json::parse(body).value_or({})["errors"].at(0)["message"].string();
  if (text.empty()) text = join(words(body.substr(0, 120)), " ");
  return cat("HTTP ", response.status, text.empty() ? "" : ": ", printable(text.substr(0, 200)));
}

}  // namespace

Challenge parse_challenge(std::string_view header) {
  const auto [scheme, parameters] = cut(trim(header), ' ');
  Challenge challenge{lower(scheme), {}};
  std::string name;
  std::string value;
  std::string* filling = &name;
  bool quoted = false;
  bool escaped = false;
  for (const char character : cat(parameters.value_or(""), ',')) {
    const std::string_view special = quoted ? "\"\\" : filling == &name ? "\"\\, =" : "\"\\, ";
    if (std::exchange(escaped, false) || !contains(special, character)) {
      *filling += character;
    } else if (character == '\\' || character == '"') {
      escaped = character == '\\';
      quoted = quoted != (character == '"');
    } else if (character == ',') {
      challenge.parameters.emplace(lower(std::exchange(name, {})), std::exchange(value, {}));
      filling = &name;
    } else if (character == '=') {
      filling = &value;
    }
  }
  return challenge;
}

std::chrono::seconds parse_retry_after(std::string_view header, int64_t now_ms) {
  if (const auto seconds = parse_integer<uint32_t>(header)) return std::chrono::seconds(*seconds);
  std::tm date{};
  if (::strptime(std::string(header).c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return {};
  return std::chrono::seconds(std::max<int64_t>(::timegm(&date) - now_ms / 1000, 0));
}

/// Whether it may be given the user's credentials, and name the server that gets them.
bool RegistryClient::is_registry(const Url& url) const {
  return url.authority == authority() && (url.secure || !endpoint_.url.secure || endpoint_.allow_plain_http);
}

RegistryTls RegistryClient::tls_for(const Url& url, bool identified) const {
  RegistryTls tls = endpoint_.tls;
  const bool same_host = url.host() == endpoint_.url.host();
  tls.verify = tls.verify || !same_host;
  if (!identified && !same_host) tls.certificate_file.clear();
  return tls;
}

std::string RegistryClient::authorization_for(const Url& url) {
  const std::lock_guard lock(mutex_);
  const auto found = authorizations_.find(url.origin());
  return found != authorizations_.end() ? found->second : "";
}

/// `identified` says that the first server may know who we are. No other learns that from a redirect.
Result<RegistryClient::Reply> RegistryClient::follow(RegistryRequest request, bool identified) {
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    RegistryResponse response = BERTH_TRY(transport_.send(request, tls_for(request.url, identified)));
    const std::string_view location = response->header("location");
    if (response->status / 100 != 3 || location.empty() || !request.form.empty())
      return Reply{request.url, std::move(response)};
    const Url next = BERTH_TRY(request.url.follow(location));
    if (next.origin() != request.url.origin()) {
      identified = false;
      request.headers.erase("Authorization");
      if (std::string own = authorization_for(next); !own.empty()) request.headers["Authorization"] = std::move(own);
    }
    request.url = next;
  }
  return fail(Status::failed, authority(), " redirected more than ", max_redirects, " times");
}

Result<RegistryClient::Reply> RegistryClient::send(RegistryRequest request) {
  if (std::string own = authorization_for(request.url); !own.empty()) request.headers["Authorization"] = std::move(own);
  const bool identified = request.url.authority == authority();
  return follow(std::move(request), identified);
}

/// Its URL is that of `path` under /v2/.
Result<RegistryClient::Reply> RegistryClient::attempt(const std::string& path, RegistryRequest request) {
  const auto send_by = [&](bool secure) {
    const std::string& prefix = endpoint_.url.target;
    request.url = {secure, authority(), cat(prefix, prefix.ends_with('/') ? "" : "/", "v2/", path)};
    return send(request);
  };
  std::unique_lock lock(mutex_);
  const std::optional<bool> known = secure_;
  lock.unlock();
  bool secure = known.value_or(endpoint_.url.secure);
  auto reply = send_by(secure);
  if (!reply && !known && secure) {
    const Error why = reply.error();
    if (why.is(not_tls) && !endpoint_.allow_plain_http)
      return invalid(why.message, "; to use plain HTTP, set insecure for it under images.registries");
    // With no port in its name, plain HTTP is on another one.
    const bool other_port = why.is(registry_unreachable) && !authority().ends_with(':' + endpoint_.url.port());
    const bool may_be_plain = why.is(not_tls) || why.is(registry_interrupted) || why.is(proxy_refused) || other_port;
    if (!endpoint_.allow_plain_http || !may_be_plain) return why;
    secure = false;
    reply = send_by(secure);
    // A server that does speak TLS answers plain HTTP with 400.
    if (!why.is(not_tls) && (reply ? reply->response->status == 400 : !reply.error().is(registry_interrupted)))
      return why;
  }
  lock.lock();
  if (reply) secure_ = secure;
  return reply;
}

/// Some registries hide a repository behind 403 or 404, and challenge only at /v2/, which Docker always asks first.
Challenge RegistryClient::challenge_behind(const Reply& reply) {
  const HttpMessage& response = *reply.response;
  if (response.status == 401 && !response.header("www-authenticate").empty())
    return parse_challenge(response.header("www-authenticate"));
  const bool hidden = response.status == 401 || response.status == 403 ||
                      (response.status == 404 && authorization_for(reply.url).empty());
  if (!hidden || !is_registry(reply.url)) return {};
  const auto top = attempt("", {});
  if (!top || top->response->status != 401 || !is_registry(top->url)) return {};
  Challenge challenge = parse_challenge(top->response->header("www-authenticate"));
  challenge.parameters.erase("scope");  // It cannot be this repository's.
  return challenge;
}

/// Succeeds only with a status that means success.
Result<RegistryClient::Reply> RegistryClient::signing_in(const std::function<Result<Reply>()>& attempt_once) {
  // A token may expire at any point in a pull, so each request may sign in once with each server on its way.
  for (std::set<std::string> signed_in;;) {
    Reply reply = BERTH_TRY(attempt_once());
    if (reply.response->status / 100 == 2) return reply;
    const bool identified = is_registry(reply.url);
    if (!signed_in.insert(reply.url.origin()).second || std::ssize(signed_in) > max_redirects)
      return refusal(reply, identified);
    std::string authorization = BERTH_TRY(authorise(challenge_behind(reply), identified));
    if (authorization.empty()) return refusal(reply, identified);
    const std::lock_guard lock(mutex_);
    authorizations_[reply.url.origin()] = std::move(authorization);
  }
}

Result<RegistryResponse> RegistryClient::ask(const std::string& path, const Headers& headers, bool head_only) {
  Reply reply = BERTH_TRY(signing_in([&] { return attempt(cat(repository_, '/', path), {{}, headers, head_only}); }));
  if (reply.response->status != 200 && reply.response->status != 206) return refusal(reply, is_registry(reply.url));
  return std::move(reply.response);
}

Result<> RegistryClient::put_blob(const std::string& digest, RegistryUpload upload) {
  const RegistryRequest opening{.upload = RegistryUpload{"POST"}};
  const Reply opened = BERTH_TRY(signing_in([&] { return attempt(repository_ + "/blobs/uploads/", opening); }));
  const std::string_view location = opened.response->header("location");
  if (location.empty()) return fail(Status::failed, authority(), " did not say where to send a blob");
  Url url = BERTH_TRY(opened.url.follow(location));
  url.target += cat(contains(url.target, '?') ? '&' : '?', "digest=", percent_encode(digest));
  upload.method = "PUT";
  const RegistryRequest request{
      .url = url, .headers = {{"Content-Type", "application/octet-stream"}}, .upload = upload};
  BERTH_TRY(signing_in([&] { return send(request); }));
  return {};
}

Result<> RegistryClient::put_manifest(const std::string& reference, const std::string& media_type,
                                      RegistryUpload upload) {
  upload.method = "PUT";
  const RegistryRequest request{.headers = {{"Content-Type", media_type}}, .upload = upload};
  BERTH_TRY(signing_in([&] { return attempt(cat(repository_, "/manifests/", reference), request); }));
  return {};
}

Result<> RegistryClient::check_credentials() {
  BERTH_TRY(signing_in([this] { return attempt("", {}); }));
  return {};
}

// One that was never reached is more likely misspelt or switched off than having an outage.
std::optional<Deadline::Clock::time_point> RegistryClient::retry_time(const Error& failure) {
  const std::lock_guard lock(mutex_);
  reached_ = reached_ || secure_.has_value() || failure.is(registry_interrupted);
  if (reached_ && (failure.is(registry_interrupted) || failure.is(registry_unreachable))) return busy_until_;
  return std::nullopt;
}

Result<std::string> RegistryClient::authorise(const Challenge& challenge, bool identified) {
  if (challenge.scheme == "bearer") return cat("Bearer ", BERTH_TRY(fetch_token(challenge, identified)));
  return challenge.scheme == "basic" && identified && endpoint_.credentials ? basic(*endpoint_.credentials) : "";
}

Result<std::string> RegistryClient::fetch_token(const Challenge& challenge, bool identified) {
  StringMap parameters = challenge.parameters;
  // The requests of a push share one token, so each asks for all that any of them needs.
  if (access_ == Access::push) parameters["scope"] = cat("repository:", repository_, ":pull,push");
  if (!repository_.empty()) parameters.emplace("scope", cat("repository:", repository_, ":pull"));
  RegistryRequest request{BERTH_TRY(Url::parse(parameters["realm"]).within(authority(), " names no token server"))};
  Url& url = request.url;
  const std::optional<Credentials> credentials = identified ? endpoint_.credentials : std::nullopt;
  if (credentials && !url.secure && endpoint_.url.secure && !endpoint_.allow_plain_http)
    return invalid(authority(), " asks for the password to be sent to ", url.origin(), ", without TLS");
  std::string query = cat("service=", percent_encode(parameters["service"]));
  if (parameters.contains("scope")) query += cat("&scope=", percent_encode(parameters["scope"]));
  if (credentials && !credentials->identity_token.empty()) {
    request.form = cat(
        query, "&client_id=berth&grant_type=refresh_token&refresh_token=", percent_encode(credentials->identity_token));
  } else {
    url.target += cat(contains(url.target, '?') ? '&' : '?', query);
    if (credentials) request.headers["Authorization"] = basic(*credentials);
  }
  const Reply reply = BERTH_TRY(follow(request, identified));
  if (reply.response->status != 200) return refusal(reply, identified);
  const Json body = Json::parse(BERTH_TRY(reply.response->rest(max_reply_bytes))).value_or({});
  for (const char* key : {"token", "access_token"}) {
    if (!body[key].string().empty()) return body[key].string();
  }
  return fail(Status::failed, url.origin(), " sent no token");
}

Error RegistryClient::refusal(const Reply& reply, bool identified) {
  HttpMessage& response = *reply.response;
  const std::string why = cat('(', explanation(response), ')');
  if (response.status == 404)
    return fail(Status::not_found, authority(), " does not have it ", why, "; check the name and tag");
  if (response.status != 401 && response.status != 403) {
    Error failure = fail(Status::unavailable, authority(), " failed ", why);
    const std::chrono::seconds asked = parse_retry_after(response.header("retry-after"), now_ms());
    if (!is_busy(response.status) || asked > registry_timeout) return failure;
    const std::lock_guard lock(mutex_);
    busy_until_ = std::max(busy_until_, Deadline::in(asked).at);
    return failure.because(registry_interrupted);
  }
  if (!identified) {
    return invalid(authority(), " redirected to ", reply.url.authority, ", which refused access ", why,
                   "; credentials do not follow a redirect");
  }
  const std::string advice = cat("; check the name, and sign in with `berth login ", registry_key(authority()), '`');
  return invalid(authority(), endpoint_.credentials ? " refused the credentials " : " wants credentials ", why,
                 repository_.empty() ? "" : advice)
      .because(registry_denied);
}

}  // namespace berth::images
