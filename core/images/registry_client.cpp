#include "core/images/registry_client.hpp"

#include "core/model/syntax/image_name.hpp"
#include "internal/base64.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

using namespace std::chrono_literals;

constexpr int max_redirects = 10;
constexpr int max_attempts = 5;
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

Result<RegistryResponse> RegistryClient::follow(Url url, Headers headers) {
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    RegistryResponse response = BERTH_TRY(transport_.send(url, headers));
    const std::string_view location = response->header("location");
    if (response->status / 100 != 3 || location.empty()) {
      // Only the registry may ask for credentials, and name the server that gets them.
      if (url.authority != authority()) response->headers.erase("www-authenticate");
      return response;
    }
    const Url next = BERTH_TRY(url.follow(location));
    if (next.origin() != url.origin()) headers.erase("Authorization");
    url = next;
  }
  return fail(Status::failed, authority(), " redirected more than ", max_redirects, " times");
}

Result<RegistryResponse> RegistryClient::attempt(const std::string& path, Headers headers) {
  Url url = endpoint_.url;
  url.target = cat(url.target, url.target.ends_with('/') ? "" : "/", "v2/", repository_, '/', path);
  {
    const std::lock_guard lock(mutex_);
    url.secure = url.secure && !plain_http_;
    if (!authorization_.empty()) headers["Authorization"] = authorization_;
  }
  auto response = follow(url, headers);
  if (response || !url.secure || !response.error().is(not_tls)) return response;
  if (!endpoint_.allow_plain_http)
    return invalid(response.error().message, "; to use plain HTTP, set insecure for it under images.registries");
  url.secure = false;
  {
    const std::lock_guard lock(mutex_);
    plain_http_ = true;
  }
  return follow(url, headers);
}

Result<RegistryResponse> RegistryClient::get(const std::string& path, const Headers& headers) {
  bool just_signed_in = false;
  for (int attempts = 1;; ++attempts) {
    RegistryResponse response = BERTH_TRY(attempt(path, headers));
    HttpMessage& message = *response;
    if (message.status == 200 || message.status == 206) return response;
    if (attempts == max_attempts) return refusal(message);
    // A token may expire at any point in a pull.
    if (message.status == 401 && !just_signed_in) {
      std::string authorization = BERTH_TRY(authorise(parse_challenge(message.header("www-authenticate"))));
      if (authorization.empty()) return refusal(message);
      const std::lock_guard lock(mutex_);
      authorization_ = std::move(authorization);
    } else if (is_busy(message.status)) {
      const auto seconds = parse_integer<uint16_t>(message.header("retry-after"));
      if (seconds && std::chrono::seconds(*seconds) > registry_timeout) return refusal(message);
      BERTH_TRY(deadline_.pause(seconds ? std::chrono::milliseconds(*seconds * 1000) : 100ms * (1 << attempts)));
    } else {
      return refusal(message);
    }
    just_signed_in = message.status == 401;
  }
}

Result<std::string> RegistryClient::authorise(const Challenge& challenge) {
  if (challenge.scheme == "bearer") return cat("Bearer ", BERTH_TRY(fetch_token(challenge)));
  return challenge.scheme == "basic" && endpoint_.credentials ? basic(*endpoint_.credentials) : "";
}

Result<std::string> RegistryClient::fetch_token(const Challenge& challenge) {
  StringMap parameters = challenge.parameters;
  parameters.emplace("scope", cat("repository:", repository_, ":pull"));
  Url url = BERTH_TRY(Url::parse(parameters["realm"]).within(authority(), " names no token server"));
  const auto& credentials = endpoint_.credentials;
  if (credentials && !url.secure && endpoint_.url.secure && !endpoint_.allow_plain_http)
    return invalid(authority(), " asks for the password to be sent to ", url.origin(), ", without TLS");
  std::string query =
      cat("service=", percent_encode(parameters["service"]), "&scope=", percent_encode(parameters["scope"]));
  RegistryResponse response;
  if (credentials && !credentials->identity_token.empty()) {
    query +=
        cat("&client_id=berth&grant_type=refresh_token&refresh_token=", percent_encode(credentials->identity_token));
    response = BERTH_TRY(transport_.send(url, {}, query));
  } else {
    url.target += cat(contains(url.target, '?') ? '&' : '?', query);
    response = BERTH_TRY(follow(url, credentials ? Headers{{"Authorization", basic(*credentials)}} : Headers{}));
  }
  if (response->status != 200) return refusal(*response);
  const Json reply = Json::parse(BERTH_TRY(response->rest(max_reply_bytes))).value_or({});
  for (const char* key : {"token", "access_token"}) {
    if (!reply[key].string().empty()) return reply[key].string();
  }
  return fail(Status::failed, url.origin(), " sent no token");
}

Error RegistryClient::refusal(HttpMessage& response) const {
  const std::string why = cat('(', explanation(response), ')');
  if (response.status == 404)
    return fail(Status::not_found, authority(), " does not have it ", why, "; check the name and tag");
  if (response.status != 401 && response.status != 403) return fail(Status::unavailable, authority(), " failed ", why);
  return invalid(authority(), endpoint_.credentials ? " refused the credentials " : " wants credentials ", why,
                 "; check the name, and sign in with `docker login ", registry_key(authority()), '`');
}

}  // namespace berth::images
