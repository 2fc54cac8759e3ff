// SPDX-License-Identifier: Apache-2.0
// etcd, through its v3 JSON gateway. Keys and values are in base64 there, and 64-bit numbers are strings.
#pragma once

#include <mutex>

#include "core/model/settings/controller_config.hpp"
#include "core/store/store.hpp"
#include "support/connection.hpp"

namespace berth::store {

/// A read was for a revision that etcd no longer has.
inline constexpr Cause revision_compacted{"revision_compacted"};
/// What answers at the endpoints is not etcd's JSON gateway, or turns berth away before etcd has seen the request.
inline constexpr Cause gateway_refused{"gateway_refused"};

/// What an alarm of etcd's means, and what to do about it.
std::string explain_alarm(const std::string& name);

struct EtcdEntry {
  std::string key;
  std::string value;
  int64_t created = 0;  ///< The revision.
  std::string lease;
};

/// It blocks. Any thread.
class Etcd {
 public:
  /// For how long calls wait out an outage, as of an election among etcd's members. After that they fail at once, until
  /// a look() has got through.
  static constexpr std::chrono::seconds timeout{6};

  explicit Etcd(EtcdConfig config) : config_(std::move(config)) {}

  [[nodiscard]] const EtcdConfig& config() const { return config_; }
  /// The full name of one of berth's keys.
  [[nodiscard]] std::string name(std::string_view key) const { return cat(config_.prefix, '/', key); }

  /// It may be delivered more than once. Status::unavailable means that it may or may not have been carried out.
  Result<Json> call(const std::string& path, const Json& request);
  /// Tries each endpoint once, however long the outage has lasted.
  Result<Json> look(const std::string& path, const Json& request);
  /// Makes sure that a quorum has answered within the last moment.
  Result<> confirm_quorum();

  /// The names of those that are raised.
  Result<Strings> alarms();
  /// Whether any member says that it is well, asked without the JSON gateway.
  bool is_healthy();

  /// The entries whose keys begin with `prefix`, a page at a time. With `revision`, all are from one: the one that it
  /// holds, or else the current, which it then takes.
  Result<std::vector<EtcdEntry>> list(const std::string& prefix, const Range& range = {}, int64_t* revision = nullptr,
                                      bool keys_only = false);

 private:
  Result<Json> exchange(size_t endpoint, std::string_view method, const std::string& target, const std::string& body,
                        const std::string& token = {});
  Result<Json> attempt(size_t endpoint, const std::string& path, const std::string& body);
  Error explain(size_t endpoint, const Error& refusal);

  const EtcdConfig config_;
  std::mutex mutex_;
  size_t current_ = 0;
  std::multimap<size_t, std::unique_ptr<Connection>> idle_;  ///< By endpoint.
  Deadline confirmed_ = Deadline::in({});
  std::optional<Deadline> give_up_at_;
  Error outage_;
  std::string token_;
};

namespace etcd {

int64_t number(const Json& json);
std::vector<EtcdEntry> entries_in(const Json& range_response);

Json key(const std::string& name);
Json keys_under(const std::string& prefix);
// The operations and conditions of a transaction.
Json put(const std::string& name, const std::string& value, const std::string& lease = {});
Json erase(Json keys);
Json get(Json keys);
/// A key that does not exist was created at revision 0.
Json was_created_at(const std::string& name, int64_t revision);
Json has_value(const std::string& name, const std::string& value);
Json list_of(std::initializer_list<Json> items);

}  // namespace etcd
}  // namespace berth::store
