#include "core/store/etcd/etcd.hpp"

#include <thread>

#include "internal/base64.hpp"
#include "support/dial.hpp"
#include "support/http.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

using namespace std::chrono_literals;

constexpr auto attempt_time = 1500ms;
constexpr size_t page_size = 256;
constexpr size_t max_reply_bytes = size_t{512} << 20;

/// gRPC's codes for cancelled, unknown, deadline exceeded and unavailable. etcd gives them while it has no quorum.
bool may_pass(int64_t code) { return contains(std::array{1, 2, 4, 14}, code); }

Result<Json> reply_from(HttpMessage& response) {
  Json reply = Json::parse(BERTH_TRY(response.rest(max_reply_bytes)), nullptr, SIZE_MAX).value_or({});
  const Json& error = reply["error"];
  if (response.status == 200 && !reply.is_null() && error.is_null()) return reply;
  // A stream's errors have a shape of their own.
  const Json& details = error["message"].is_null() ? reply : error;
  const int64_t code = std::max(details["code"].integer(), details["grpc_code"].integer());
  if (code == 0)
    return fail(Status::unavailable, "the endpoint answered HTTP ", response.status, ", not as etcd 3.4 or later does");
  constexpr int64_t out_of_range = 11;
  const Error why = fail(may_pass(code) ? Status::unavailable : Status::failed, printable(details["message"].string()));
  return code == out_of_range ? why.because(revision_compacted) : why;
}

}  // namespace

Result<Json> Etcd::attempt(size_t endpoint, const std::string& path, const std::string& body) {
  const Url url = BERTH_TRY(Url::parse(config_.endpoints[endpoint]));
  std::unique_lock lock(mutex_);
  std::erase_if(idle_, [](const auto& entry) { return entry.second->hung_up(); });
  auto kept = idle_.extract(endpoint);
  lock.unlock();
  const TlsFiles tls{config_.ca_file, config_.certificate_file, config_.key_file, !config_.ca_file.empty()};
  auto connection = kept ? std::move(kept.mapped()) : BERTH_TRY(dial(url, tls, Deadline::in(attempt_time)));
  connection->set_patience(attempt_time);
  // Without that header, a member that has no leader holds the request until it times out.
  const Headers headers{
      {"Host", url.authority}, {"Content-Length", cat(body.size())}, {"Grpc-Metadata-Hasleader", "true"}};
  BERTH_TRY(connection->write(request_head("POST", "/v3/" + path, headers) + body));
  const auto response = BERTH_TRY(HttpMessage::receive_response(*connection));
  auto reply = reply_from(*response);
  lock.lock();
  if (response->reusable()) idle_.emplace(endpoint, std::move(connection));
  return reply;
}

Result<Json> Etcd::look(const std::string& path, const Json& request) {
  const std::string body = request.text();
  const Deadline last_chance = Deadline::in(timeout);
  Strings failures;
  std::unique_lock lock(mutex_);
  for (size_t turn = 0, first = current_; turn < config_.endpoints.size(); ++turn) {
    const size_t endpoint = (first + turn) % config_.endpoints.size();
    lock.unlock();
    auto reply = attempt(endpoint, path, body);
    lock.lock();
    if (!reply && reply.error().status == Status::failed) return reply.error().within("etcd");
    if (!reply) {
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
  outage_ = fail(Status::unavailable, "etcd has lost its quorum, or cannot be reached (", join(failures, "; "), ')');
  return outage_;
}

Result<Json> Etcd::call(const std::string& path, const Json& request) {
  for (;; std::this_thread::sleep_for(50ms)) {
    if (const std::lock_guard lock(mutex_); give_up_at_ && give_up_at_->passed()) return outage_;
    auto reply = look(path, request);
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
  for (bool more = true; more && entries.size() < range.limit;) {
    request.put("limit", std::min(page_size, range.limit - entries.size()));
    if (revision != nullptr) request.put("revision", cat(*revision));
    const Json page = BERTH_TRY(call("kv/range", request));
    if (revision != nullptr && *revision == 0) *revision = etcd::number(page["header"]["revision"]);
    for (EtcdEntry& entry : etcd::entries_in(page)) entries.push_back(std::move(entry));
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
