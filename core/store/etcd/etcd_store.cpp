// SPDX-License-Identifier: Apache-2.0
#include "core/store/etcd/etcd_store.hpp"

#include "core/model/record_kinds.hpp"
#include "core/model/syntax/names.hpp"
#include "core/store/encryption.hpp"
#include "core/store/etcd/upkeep.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"

namespace berth::store {
namespace {

// etcd's defaults are 128 operations and 1.5 MiB. A transaction is a third larger when it is stored in the journal.
constexpr size_t max_operations = 120;
constexpr size_t max_transaction_bytes = 768 << 10;
constexpr size_t part_bytes = 512 << 10;

using Writes = std::map<std::string, std::optional<std::string>>;  // By etcd's key.
using Lookup = std::function<Result<std::string>(const std::string& key)>;

std::string padded(size_t number) { return cat(100'000'000 + number).substr(1); }
std::string part_key(const std::string& record, size_t number) { return cat("parts/", record, '/', padded(number)); }

/// `record` is KIND/KEY.
Result<std::string> value_of(const std::string& record, const std::string& stored, const Lookup& lookup) {
  if (stored.starts_with('=')) return stored.substr(1);
  const auto count = stored.starts_with('#') ? parse_integer<size_t>(stored.substr(1)) : std::nullopt;
  if (!count) return invalid("the record ", quote(record), " in etcd is damaged; it was left untouched");
  std::string value;
  for (size_t number = 0; number < *count; ++number) value += BERTH_TRY(lookup(part_key(record, number)));
  return value;
}

Error missing_part(const std::string& key) {
  return invalid("etcd is damaged: it lacks ", quote(key), "; it was left untouched");
}

/// By key, without the prefix, with a sealed journal played out.
Result<std::map<std::string, std::string>> entries_of(Etcd& etcd, const std::string& kinds) {
  const std::string prefix = etcd.name({});
  int64_t revision = 0;
  std::map<std::string, std::string> all;
  for (const std::string& part :
       std::array<std::string, 5>{"format", "records/" + kinds, "parts/" + kinds, "sealed", "journal/"}) {
    auto entries = BERTH_TRY(etcd.list(etcd.name(part), {}, &revision));
    for (EtcdEntry& entry : entries) all[entry.key.substr(prefix.size())] = std::move(entry.value);
  }
  for (auto entry = all.lower_bound("journal/"); all.contains("sealed") && entry->first.starts_with("journal/");
       ++entry) {
    const Json transaction = BERTH_TRY(Json::parse(entry->second).within("etcd's journal is damaged"));
    for (const Json& operation : transaction) {
      const Json& request = operation.at(0);
      const std::string key = BERTH_TRY(base64_decode(request["key"].string())).erase(0, prefix.size());
      if (request.key() == "request_put") all[key] = BERTH_TRY(base64_decode(request["value"].string()));
      if (request.key() != "request_put") all.erase(key);
    }
  }
  return all;
}

/// An empty store is of the newest.
Result<int> schema_in(const Etcd& etcd, const std::optional<std::string>& format, const Migrations& migrations) {
  const int schema = format ? parse_integer<int>(*format).value_or(0) : newest_schema(migrations);
  BERTH_TRY(check_schema(schema, cat("the store under ", etcd.config().prefix, " in etcd"), migrations));
  return schema;
}

Result<std::optional<std::string>> value_at(Etcd& etcd, std::string_view key) {
  const auto found = BERTH_TRY(etcd.list(etcd.name(key)));
  return found.empty() ? std::nullopt : std::optional(found.front().value);
}

/// Of the kinds that begin with `kinds`.
Result<Snapshot> snapshot_of(Etcd& etcd, const Migrations& migrations, const std::string& kinds = {}) {
  constexpr std::string_view records = "records/";
  auto all = entries_of(etcd, kinds);
  for (int turn = 0; turn < 5 && !all && all.error().is(revision_compacted); ++turn) all = entries_of(etcd, kinds);
  if (!all) return all.error();
  const auto lookup = [&all](const std::string& key) {
    return all->contains(key) ? Result<std::string>(all->at(key)) : missing_part(key);
  };
  const auto format = all->contains("format") ? std::optional(all->at("format")) : std::nullopt;
  Snapshot snapshot{.schema = BERTH_TRY(schema_in(etcd, format, migrations))};
  for (const auto& [name, stored] : *all) {
    if (!name.starts_with(cat(records, kinds))) continue;
    const std::string record = name.substr(records.size());
    const auto [kind, key] = cut(record, '/');
    std::string value = BERTH_TRY(value_of(record, stored, lookup));
    snapshot.records.push_back({std::string(kind), std::string(key.value_or("")), std::move(value)});
  }
  return snapshot;
}

class EtcdBacking : public Backing {
 public:
  EtcdBacking(Etcd& etcd, LeaderLease leader_lease) : etcd_(etcd), leader_lease_(std::move(leader_lease)) {}

  Result<> open(const Migrations& migrations) {
    const int schema = BERTH_TRY(schema_in(etcd_, BERTH_TRY(value_at(etcd_, "format")), migrations));
    last_write_ = BERTH_TRY(value_at(etcd_, "last-write"));
    BERTH_TRY(transact(etcd::list_of({put_format(schema)})));
    const bool sealed = BERTH_TRY(value_at(etcd_, "sealed")).has_value();
    const auto journal = sealed ? BERTH_TRY(etcd_.list(etcd_.name("journal/"))) : std::vector<EtcdEntry>();
    for (const EtcdEntry& entry : journal)
      BERTH_TRY(transact(BERTH_TRY(Json::parse(entry.value).within("etcd's journal is damaged"))));
    BERTH_TRY(clear_journal());
    const std::string parts = etcd_.name("parts/");
    const auto keys = BERTH_TRY(etcd_.list(parts, {}, nullptr, true));
    for (const EtcdEntry& part : keys) ++parts_[part.key.substr(parts.size(), part.key.rfind('/') - parts.size())];
    if (schema == newest_schema(migrations)) return {};
    return migrate(migrations).within("cannot migrate the store in etcd");
  }

  Result<> apply(const Changes& changes) override {
    // A write that is sent as a quorum is lost may be committed when that returns. So a refusal is made without one.
    BERTH_TRY(etcd_.confirm_quorum());
    BERTH_TRY(standing_);
    std::map<std::string, size_t> parts = parts_;
    const std::vector<Json> transactions = in_transactions(writes_for(changes, parts));
    if (transactions.size() == 1) {
      BERTH_TRY(transact(transactions.front()));
    } else if (const auto applied = apply_by_journal(transactions); !applied) {
      return lose(applied.error());
    }
    parts_ = std::move(parts);
    return {};
  }

  StoreHealth health() override { return upkeep_.health(); }

  // Only this store writes, so pages need not come from one revision, and no compaction can break a read off.
  Result<Rows> fetch(std::string_view kind, const Range& range) override {
    const std::string prefix = etcd_.name(cat("records/", kind, '/'));
    const auto lookup = [this](const std::string& key) -> Result<std::string> {
      auto found = etcd::entries_in(BERTH_TRY(etcd_.call("kv/range", etcd::key(etcd_.name(key)))));
      return found.empty() ? missing_part(key) : Result<std::string>(std::move(found.front().value));
    };
    Rows rows;
    const auto entries = BERTH_TRY(etcd_.list(prefix, range));
    for (const EtcdEntry& entry : entries) {
      const std::string key = entry.key.substr(prefix.size());
      rows.emplace_back(key, BERTH_TRY(value_of(cat(kind, '/', key), entry.value, lookup)));
    }
    return rows;
  }

 private:
  [[nodiscard]] Json put_format(int schema) const { return etcd::put(etcd_.name("format"), cat(schema)); }

  // The version changes with the seal. So a controller of the older schema finds either that schema's records, with a
  // journal to discard, or a version that it refuses.
  Result<> migrate(const Migrations& migrations) {
    const Changes changes = BERTH_TRY(migration_changes(BERTH_TRY(snapshot_of(etcd_, migrations)), migrations));
    return apply_by_journal(in_transactions(writes_for(changes, parts_)),
                            etcd::list_of({put_format(newest_schema(migrations))}));
  }

  // etcd refuses a transaction that writes one key twice, so only the last write to each is kept.
  [[nodiscard]] Writes writes_for(const Changes& changes, std::map<std::string, size_t>& parts) const {
    Writes writes;
    for (const auto& [kind, key, value] : changes) {
      const std::string record = cat(kind, '/', key);
      const size_t count = value && value->size() > part_bytes ? (value->size() + part_bytes - 1) / part_bytes : 0;
      const auto old = parts.extract(record);
      for (size_t number = 0; number < std::max(count, old ? old.mapped() : 0); ++number) {
        writes[etcd_.name(part_key(record, number))] =
            number < count ? std::optional(value->substr(number * part_bytes, part_bytes)) : std::nullopt;
      }
      if (count > 0) parts[record] = count;
      writes[etcd_.name("records/" + record)] = !value ? value : count > 0 ? cat('#', count) : '=' + *value;
    }
    return writes;
  }

  static std::vector<Json> in_transactions(const Writes& writes) {
    std::vector<Json> transactions;
    size_t bytes = 0;
    for (const auto& [key, value] : writes) {
      const size_t size = key.size() + (value ? value->size() : 0);
      if (transactions.empty() || transactions.back().size() == max_operations ||
          bytes + size > max_transaction_bytes) {
        transactions.push_back(Json::array());
        bytes = 0;
      }
      bytes += size;
      transactions.back().append(value ? etcd::put(key, *value) : etcd::erase(etcd::key(key)));
    }
    return transactions;
  }

  Result<> apply_by_journal(const std::vector<Json>& transactions, Json with_seal = Json::array()) {
    size_t number = 0;
    for (const Json& transaction : transactions)
      BERTH_TRY(transact(etcd::list_of({etcd::put(etcd_.name("journal/" + padded(number++)), transaction.text())})));
    with_seal.append(etcd::put(etcd_.name("sealed"), "yes"));
    BERTH_TRY(transact(std::move(with_seal)));
    for (const Json& transaction : transactions) BERTH_TRY(transact(transaction));
    return clear_journal();
  }

  Result<> clear_journal() {
    return transact(etcd::list_of(
        {etcd::erase(etcd::keys_under(etcd_.name("journal/"))), etcd::erase(etcd::key(etcd_.name("sealed")))}));
  }

  // Each names the one before it, so a copy that arrives late does nothing, and a retry finds out whether it was done.
  Result<> transact(Json operations) {
    const std::string last_write = etcd_.name("last-write");
    const std::string token = new_id() + new_id();
    operations.append(etcd::put(last_write, token));
    const Json in_turn = last_write_ ? etcd::has_value(last_write, *last_write_) : etcd::was_created_at(last_write, 0);
    Json request = Json::object(
        {{"compare", etcd::list_of({etcd::was_created_at(leader_lease_.key, leader_lease_.created), in_turn})},
         {"failure", etcd::list_of({etcd::get(etcd::key(last_write))})}});
    request.put("success", std::move(operations));
    const auto reply = etcd_.call("kv/txn", request);
    if (!reply && reply.error().status != Status::unavailable) {
      // etcd can carry out the very write that takes it over its quota, and still answer with an error.
      if (value_at(etcd_, "last-write").value_or(std::nullopt) != token) return reply.error();
      last_write_ = token;
      return {};
    }
    if (!reply)
      return lose(fail(Status::unavailable, reply.error().message, ", so this change may or may not have been stored"));
    const auto found = etcd::entries_in((*reply)["responses"].at(0)["response_range"]);
    if (!(*reply)["succeeded"].boolean() && (found.empty() || found.front().value != token))
      return lose(fail(Status::unavailable, "this controller is no longer the leader"));
    last_write_ = token;
    return {};
  }

  Error lose(const Error& why) {
    if (standing_) leader_lease_.lost();
    standing_ = fail(Status::unavailable, "this controller is no longer the leader");
    return why;
  }

  Etcd& etcd_;
  LeaderLease leader_lease_;
  Result<> standing_;
  std::optional<std::string> last_write_;
  std::map<std::string, size_t> parts_;  ///< By record, for those that have any.
  EtcdUpkeep upkeep_{etcd_};
};

}  // namespace

Result<> check_etcd_store(Etcd& etcd) {
  BERTH_TRY(schema_in(etcd, BERTH_TRY(value_at(etcd, "format")), released_migrations()));
  return {};
}

Result<std::unique_ptr<Store>> open_etcd_store(Etcd& etcd, LeaderLease leader_lease, const Migrations& migrations) {
  auto backing = std::make_unique<EtcdBacking>(etcd, std::move(leader_lease));
  BERTH_TRY(backing->open(migrations));
  return make_batching_store(std::move(backing));
}

Result<std::optional<std::string>> key_id_of_etcd_store(Etcd& etcd) {
  BERTH_TRY(check_etcd_store(etcd));
  // A controller's first record.
  return key_id_in(BERTH_TRY(snapshot_of(etcd, released_migrations(), cat(record_kinds::epoch, '/'))).records);
}

Result<Snapshot> dump_etcd_store(Etcd& etcd) {
  BERTH_TRY(check_etcd_store(etcd));
  return snapshot_of(etcd, released_migrations());
}

}  // namespace berth::store
