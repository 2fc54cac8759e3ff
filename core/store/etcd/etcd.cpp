// SPDX-License-Identifier: Apache-2.0
#include "core/store/etcd/etcd.hpp"

#include <thread>

#include "internal/base64.hpp"
#include "support/dial.hpp"
#include "support/files.hpp"
#include "support/http.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

using namespace std::chrono_literals;

constexpr int64_t least_attempt_ms = 1500;
/// A record can be 512 KiB, and etcd makes a whole page before it sends any of it.
constexpr size_t first_page_size = 16;
constexpr size_t largest_page_size = 256;
constexpr size_t page_bytes = size_t{4} << 20;
constexpr size_t max_reply_bytes = size_t{512} << 20;

/// Either the database is full, or etcd has more requests than it can keep up with.
constexpr Cause exhausted{"exhausted"};
/// The codes that a missing, expired or outdated token gets, though not only it.
constexpr Cause perhaps_unauthenticated{"perhaps_unauthenticated"};

/// gRPC's codes for cancelled, unknown, deadline exceeded and unavailable. etcd gives them while it has no quorum.
bool may_pass(int64_t code) { return contains(std::array{1, 2, 4, 14}, code); }

Error not_from_etcd(int status, std::string_view body) {
  constexpr size_t shown = 200;
  const std::string_view remedy =
      status == 404   ? "berth needs etcd 3.4 or later with its JSON gateway, which is off under --config-file unless "
                        "that has `enable-grpc-gateway: true`"
      : status == 400 ? "with authentication on, etcd's gateway takes only a client certificate that has no common "
                        "name, and needs store.user and store.password_file"
                      : "that is not how etcd 3.4 or later answers";
  const Error why = fail(Status::unavailable, "HTTP ", status, ' ', quote(trim(body).substr(0, shown)), "; ", remedy);
  return status < 500 ? why.because(gateway_refused) : why;
}

Result<Json> reply_from(HttpMessage& response) {
  const std::string body = BERTH_TRY(response.rest(max_reply_bytes));
  Json reply = Json::parse(body, nullptr, SIZE_MAX).value_or({});
  const Json& error = reply["error"];
  if (response.status == 200 && !reply.is_null() && error.is_null()) return reply;
  // A stream's errors have a shape of their own.
  const Json& details = error["message"].is_null() ? reply : error;
  const int64_t code = std::max(details["code"].integer(), details["grpc_code"].integer());
  if (code == 0) return not_from_etcd(response.status, body);
  const Error why = fail(may_pass(code) ? Status::unavailable : Status::failed, printable(details["message"].string()));
  constexpr int64_t unknown = 2;
  constexpr int64_t invalid_argument = 3;
  constexpr int64_t resource_exhausted = 8;
  constexpr int64_t out_of_range = 11;
  constexpr int64_t unauthenticated = 16;
  if (code == resource_exhausted) return why.because(exhausted);
  if (code == out_of_range) return why.because(revision_compacted);
  return code == unknown || code == invalid_argument || code == unauthenticated ? why.because(perhaps_unauthenticated)
                                                                                : why;
}

Json alarms_request() { return Json::object({{"action", "GET"}}); }

Strings alarms_in(const Json& reply) {
  Strings names;
  for (const Json& alarm : reply["alarms"]) {
    if (const std::string name = printable(alarm["alarm"].string()); !contains(names, name)) names.push_back(name);
  }
  return names;
}

}  // namespace

std::string explain_alarm(const std::string& name) {
  return cat("etcd has raised the alarm ", name,
             name == "NOSPACE" ? ", and takes no change: run `etcdctl compact REVISION`, `etcdctl defrag --cluster` "
                                 "and `etcdctl alarm disarm`, or raise its --quota-backend-bytes"
                               : "; see `etcdctl alarm list`");
}

Result<Json> Etcd::exchange(size_t endpoint, std::string_view method, const std::string& target,
                            const std::string& body, const std::string& token) {
  const Url url = BERTH_TRY(Url::parse(config_.endpoints[endpoint]));
  // Several members must be tried within one lease, so a slow etcd is given a longer one.
  const std::chrono::milliseconds attempt_time(std::max(least_attempt_ms, config_.lease_ms * 3 / 20));
  std::unique_lock lock(mutex_);
  std::erase_if(idle_, [](const auto& entry) { return entry.second->hung_up(); });
  auto kept = idle_.extract(endpoint);
  lock.unlock();
  const TlsFiles tls{config_.ca_file, config_.certificate_file, config_.key_file, !config_.ca_file.empty()};
  auto connection = kept ? std::move(kept.mapped()) : BERTH_TRY(dial(url, tls, Deadline::in(attempt_time)));
  connection->set_patience(attempt_time);
  // Without that header, a member that has no leader holds the request until it times out.
  Headers headers{{"Host", url.authority}, {"Content-Length", cat(body.size())}, {"Grpc-Metadata-Hasleader", "true"}};
  if (!token.empty()) headers["Authorization"] = token;
  BERTH_TRY(connection->write(request_head(method, target, headers) + body));
  const auto response = BERTH_TRY(HttpMessage::receive_response(*connection));
  auto reply = reply_from(*response);
  lock.lock();
  if (response->reusable()) idle_.emplace(endpoint, std::move(connection));
  return reply;
}

Result<Json> Etcd::attempt(size_t endpoint, const std::string& path, const std::string& body) {
  std::unique_lock lock(mutex_);
  std::string token = token_;
  lock.unlock();
  if (config_.user.empty() || !token.empty()) {
    auto reply = exchange(endpoint, "POST", "/v3/" + path, body, token);
    if (reply || config_.user.empty() || !reply.error().is(perhaps_unauthenticated)) return reply;
  }
  std::string password = BERTH_TRY(read_file(config_.password_file));
  if (password.ends_with('\n')) password.pop_back();
  const std::string login = Json::object({{"name", config_.user}, {"password", password}}).text();
  token = BERTH_TRY(exchange(endpoint, "POST", "/v3/auth/authenticate", login))["token"].string();
  lock.lock();
  token_ = token;
  lock.unlock();
  return exchange(endpoint, "POST", "/v3/" + path, body, token);
}

Error Etcd::explain(size_t endpoint, const Error& refusal) {
  if (refusal.is(perhaps_unauthenticated) && config_.user.empty())
    return fail(Status::failed, refusal.message,
                "; if it has authentication on, set store.user and store.password_file");
  if (!refusal.is(exhausted)) return refusal;
  const Strings raised = alarms_in(attempt(endpoint, "maintenance/alarm", alarms_request().text()).value_or({}));
  return raised.empty() ? refusal : fail(Status::failed, refusal.message, "; ", explain_alarm(raised.front()));
}

Result<Strings> Etcd::alarms() { return alarms_in(BERTH_TRY(look("maintenance/alarm", alarms_request()))); }

bool Etcd::is_healthy() {
  for (size_t endpoint = 0; endpoint < config_.endpoints.size(); ++endpoint) {
    if (exchange(endpoint, "GET", "/health", {}).value_or({})["health"].string() == "true") return true;
  }
  return false;
}

Result<Json> Etcd::look(const std::string& path, const Json& request) {
  const std::string body = request.text();
  const Deadline last_chance = Deadline::in(timeout);
  Strings failures;
  bool refused = true;
  std::unique_lock lock(mutex_);
  for (size_t turn = 0, first = current_; turn < config_.endpoints.size(); ++turn) {
    const size_t endpoint = (first + turn) % config_.endpoints.size();
    lock.unlock();
    auto reply = attempt(endpoint, path, body);
    if (!reply && reply.error().status == Status::failed) return explain(endpoint, reply.error()).within("etcd");
    lock.lock();
    if (!reply) {
      refused = refused && reply.error().is(gateway_refused);
      failures.push_back(cat(config_.endpoints[endpoint], ": ", reply.error().message));
      idle_.erase(endpoint);
      continue;
    }
    current_ = endpoint;
    // A leader that has lost its followers still renews leases for a moment.
    if (path.starts_with("kv/")) {
      give_up_at_.reset();
      confirmed_ = Deadline::in(100ms);
    }
    return reply;
  }
  std::ranges::sort(failures);
  if (!give_up_at_) give_up_at_ = last_chance;
  outage_ =
      fail(Status::unavailable, refused ? "etcd cannot be used (" : "etcd has lost its quorum, or cannot be reached (",
           join(failures, "; "), ')');
  if (refused) outage_ = outage_.because(gateway_refused);
  return outage_;
}

Result<Json> Etcd::call(const std::string& path, const Json& request) {
  for (const Deadline while_busy = Deadline::in(timeout);; std::this_thread::sleep_for(50ms)) {
    if (const std::lock_guard lock(mutex_); give_up_at_ && give_up_at_->passed()) return outage_;
    auto reply = look(path, request);
    if (!reply && reply.error().is(exhausted) && !while_busy.passed()) continue;
    if (reply || reply.error().status != Status::unavailable) return reply;
  }
}

Result<> Etcd::confirm_quorum() {
  if (const std::lock_guard lock(mutex_); !confirmed_.passed() && !give_up_at_) return {};
  BERTH_TRY(call("kv/range", etcd::key(name("format"))));
  return {};
}

Result<std::vector<EtcdEntry>> Etcd::list(const std::string& prefix, const Range& range, int64_t* revision,
                                          bool keys_only) {
  std::vector<EtcdEntry> entries;
  Json request = etcd::keys_under(prefix);
  request.put("key", base64_encode(prefix + range.from));
  request.put("keys_only", keys_only);
  if (range.backwards) request.put("sort_order", "DESCEND");
  size_t page_size = first_page_size;
  for (bool more = true; more && entries.size() < range.limit;) {
    request.put("limit", std::min(page_size, range.limit - entries.size()));
    if (revision != nullptr) request.put("revision", cat(*revision));
    const Json page = BERTH_TRY(call("kv/range", request));
    if (revision != nullptr && *revision == 0) *revision = etcd::number(page["header"]["revision"]);
    size_t largest = 1;
    for (EtcdEntry& entry : etcd::entries_in(page))
      largest = std::max(largest, entries.emplace_back(std::move(entry)).value.size());
    page_size = std::clamp<size_t>(page_bytes / largest, 1, largest_page_size);
    more = page["more"].boolean() && !entries.empty();
    if (more && range.backwards) request.put("range_end", base64_encode(entries.back().key));
    if (more && !range.backwards) request.put("key", base64_encode(entries.back().key + '\0'));
  }
  return entries;
}

namespace etcd {

int64_t number(const Json& json) { return parse_integer<int64_t>(json.string()).value_or(json.integer()); }

std::vector<EtcdEntry> entries_in(const Json& range_response) {
  std::vector<EtcdEntry> entries;
  for (const Json& entry : range_response["kvs"]) {
    entries.push_back({base64_decode(entry["key"].string()).value_or(""),
                       base64_decode(entry["value"].string()).value_or(""), number(entry["create_revision"]),
                       entry["lease"].string()});
  }
  return entries;
}

Json key(const std::string& name) { return Json::object({{"key", base64_encode(name)}}); }

Json keys_under(const std::string& prefix) {
  std::string end = prefix;
  ++end.back();
  return Json::object({{"key", base64_encode(prefix)}, {"range_end", base64_encode(end)}});
}

Json put(const std::string& name, const std::string& value, const std::string& lease) {
  Json request = Json::object({{"key", base64_encode(name)}, {"value", base64_encode(value)}});
  if (!lease.empty()) request.put("lease", lease);
  return Json::object({{"request_put", std::move(request)}});
}

Json erase(Json keys) { return Json::object({{"request_delete_range", std::move(keys)}}); }
Json get(Json keys) { return Json::object({{"request_range", std::move(keys)}}); }

Json was_created_at(const std::string& name, int64_t revision) {
  return Json::object({{"key", base64_encode(name)}, {"target", "CREATE"}, {"create_revision", cat(revision)}});
}

Json has_value(const std::string& name, const std::string& value) {
  return Json::object({{"key", base64_encode(name)}, {"target", "VALUE"}, {"value", base64_encode(value)}});
}

Json list_of(std::initializer_list<Json> items) {
  Json list = Json::array();
  for (const Json& item : items) list.append(item);
  return list;
}

}  // namespace etcd
}  // namespace berth::store
