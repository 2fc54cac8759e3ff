// SPDX-License-Identifier: Apache-2.0
#include "core/store/sqlite/sqlite_store.hpp"

#include <thread>

#include "core/model/syntax/names.hpp"
#include "core/store/etcd/etcd_store.hpp"
#include "core/store/sqlite/live_copy.hpp"
#include "core/store/store_key.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// $BERTH_TEST_ETCD is a certificate that is also the authority, its key, and the endpoints. The system tests set it.
Strings etcd_words() { return words(std::getenv("BERTH_TEST_ETCD") != nullptr ? std::getenv("BERTH_TEST_ETCD") : ""); }

class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  AnyStore() {
    if (const Strings given = etcd_words(); GetParam() == "etcd")
      etcd_.emplace(EtcdConfig{{given.begin() + 2, given.end()}, '/' + new_id(), given[0], given[0], given[1]});
  }

  /// On etcd it takes the place of any earlier holder.
  std::unique_ptr<store::Store> open() { return ok(open_with(store::released_migrations())); }
  Result<std::unique_ptr<store::Store>> open_with(const store::Migrations& migrations) {
    if (!etcd_) return store::open_sqlite_store(path_, migrations);
    const std::string key = etcd_->name("holder");
    ok(etcd_->call("kv/deleterange", store::etcd::key(key)));
    const Json put = ok(etcd_->call("kv/put", store::etcd::put(key, "x").at(0)));
    return store::open_etcd_store(*etcd_, {key, store::etcd::number(put["header"]["revision"]), [this] { ++losses_; }},
                                  migrations);
  }
  store::Changes dump() { return ok(etcd_ ? store::dump_etcd_store(*etcd_) : store::dump_sqlite_store(path_)).records; }

  TemporaryFolder folder_;
  std::string path_ = folder_ / "odd ?#% name.db";
  std::optional<store::Etcd> etcd_;
  int losses_ = 0;
};

TEST_P(AnyStore, WritesApplyInOrderAndSurviveReopening) {
  {
    const auto store = open();
    store->write_lazily({{"k", "a", "lazy"}, {"k", "gone", "1"}});
    ok(store->commit({{"k", "a", "later"}, {"k2", "a", "2"}}));
    store->write_lazily({{"k", "gone", std::nullopt}, {"k", "b/c", "#last"}});
  }
  EXPECT_EQ(ok(open()->read("k", {})), (store::Rows{{"a", "later"}, {"b/c", "#last"}}));
}

TEST_P(AnyStore, ReadsARangeFromEitherEnd) {
  const auto store = open();
  store::Changes changes{{"j", "9", "before"}, {"l", "0", "after"}};
  for (int number = 1000; number < 1700; ++number) changes.push_back({"k", cat(number), cat('v', number)});
  ok(store->commit(changes));
  EXPECT_EQ(ok(store->read("k", {"1500", 2})), (store::Rows{{"1500", "v1500"}, {"1501", "v1501"}}));
  EXPECT_EQ(ok(store->read("k", {.limit = 1, .backwards = true})), (store::Rows{{"1699", "v1699"}}));
  EXPECT_EQ(ok(store->read("k", {.from = "1100", .backwards = true})).back().first, "1100");
  EXPECT_EQ(ok(store->read("k", {})).size(), 700);
}

TEST_P(AnyStore, AgreesWithAMapWhateverTheSizeOfACommitOrAValue) {
  Dice dice;
  StringMap expected;
  auto store = open();
  for (int turn = 0; turn < 20; ++turn) {
    store::Changes changes;
    for (size_t count = dice.pick(std::array{1, 3, 400}); count > 0; --count) {
      const bool large = count <= 2;
      const std::string key = large ? cat("large", dice.below(2)) : cat(dice.below(300));
      const size_t size = large ? dice.pick(std::array{0, 600'000, 2'200'000}) : dice.below(50);
      changes.push_back({"k", key, dice.below(4) == 0 ? std::nullopt : std::optional(std::string(size, 'a' + turn))});
      changes.back().value ? (void)(expected[key] = *changes.back().value) : (void)expected.erase(key);
    }
    ok(store->commit(changes));
    if (turn % 7 == 0) store.reset(), store = open();
  }
  EXPECT_TRUE(ok(store->read("k", {})) == store::Rows(expected.begin(), expected.end()));
  StringMap dumped;
  for (const store::Change& record : dump()) dumped[record.key] = *record.value;
  EXPECT_TRUE(dumped == expected);
}

Result<store::Changes> append_plus(const store::Changes& records) {
  store::Changes changes;
  for (const auto& [kind, key, value] : records) changes.push_back({kind, key, *value + '+'});
  return changes;
}

Result<store::Changes> count_records(const store::Changes& records) {
  return store::Changes{{"count", "all", cat(records.size())}};
}

Result<store::Changes> give_up(const store::Changes& /*records*/) { return invalid("no way"); }

TEST_P(AnyStore, AnOlderStoreIsMigratedOnceAndWholeOrNotAtAll) {
  store::Changes changes{{"k", "large", std::string(2'200'000, 'v')}};
  for (int number = 1000; number < 1400; ++number) changes.push_back({"k", cat(number), "v"});
  ok(ok(open_with({}))->commit(changes));
  EXPECT_TRUE(fails_with(open_with({{append_plus}, {give_up}}), "no way"));
  EXPECT_EQ(ok(ok(open_with({}))->read("k", {.limit = 1})), (store::Rows{{"1000", "v"}}));

  for (int opening = 0; opening < 2; ++opening) {
    const store::Rows rows = ok(ok(open_with({{append_plus, append_plus}, {append_plus}}))->read("k", {}));
    EXPECT_EQ(std::ranges::count_if(rows, [](const auto& row) { return row.second.ends_with("v+++"); }), 401);
  }
  EXPECT_TRUE(fails_with(open_with({{append_plus}}), "newer berth (schema 3, and this one knows 2)"));
}

TEST_P(AnyStore, ANewStoreIsNotMigrated) {
  ok(ok(open_with({{give_up}}))->commit({{"k", "a", "1"}}));
  EXPECT_EQ(ok(ok(open_with({{give_up}, {append_plus}}))->read("k", {})), (store::Rows{{"a", "1+"}}));
}

TEST_P(AnyStore, AStoreInsideAnotherIsMigratedAsOneOfItsOwn) {
  ok(ok(open_with({}))->commit({{"k", "a", "1"}, {"agentless.x.y.k", "a", "2"}, {"agentless.x.y.l", "b", "3"}}));
  const auto store = ok(open_with({{count_records, append_plus}}));
  EXPECT_EQ(ok(store->read("count", {})), (store::Rows{{"all", "1+"}}));
  EXPECT_EQ(ok(store->read("agentless.x.y.count", {})), (store::Rows{{"all", "2+"}}));
  EXPECT_EQ(ok(store->read("agentless.x.y.k", {})), (store::Rows{{"a", "2+"}}));
}

class OnlyEtcd : public AnyStore {};

TEST_P(OnlyEtcd, ADeposedHolderWritesNothing) {
  const auto deposed = open();
  ok(etcd_->call("kv/deleterange", store::etcd::key(etcd_->name("holder"))));
  EXPECT_TRUE(fails_with(deposed->commit({{"k", "a", "stale"}}), "no longer the leader"));
  EXPECT_EQ(losses_, 1);
  EXPECT_EQ(ok(open()->read("k", {})), store::Rows{});
}

TEST_P(OnlyEtcd, AJournalThatWasLeftBehindIsPlayedOnlyIfItIsSealed) {
  const auto leave = [this](const std::string& key, const std::string& value) {
    ok(etcd_->call("kv/put", store::etcd::put(etcd_->name(key), value).at(0)));
  };
  for (const bool sealed : {false, true}) {
    leave("journal/00000000", store::etcd::list_of({store::etcd::put(etcd_->name("records/k/a"), "=whole")}).text());
    if (sealed) leave("sealed", "yes");
    EXPECT_EQ(dump().size(), sealed ? 1 : 0);
    EXPECT_EQ(ok(open()->read("k", {})), sealed ? (store::Rows{{"a", "whole"}}) : store::Rows{});
    EXPECT_TRUE(ok(etcd_->list(etcd_->name("journal/"))).empty());
  }
}

TEST_P(OnlyEtcd, ADeposedHolderMigratesNothing) {
  ok(ok(open_with({}))->commit({{"k", "a", "1"}}));
  const auto depose = [this](const store::Changes& records) {
    ok(etcd_->call("kv/deleterange", store::etcd::key(etcd_->name("holder"))));
    return append_plus(records);
  };
  EXPECT_TRUE(fails_with(open_with({{depose}}), "no longer the leader"));
  EXPECT_EQ(ok(ok(open_with({}))->read("k", {})), (store::Rows{{"a", "1"}}));
}

TEST_P(OnlyEtcd, AMigrationThatWasCutOffIsFinishedOrDoneAgain) {
  const auto leave = [this](const std::string& key, const std::string& value) {
    ok(etcd_->call("kv/put", store::etcd::put(etcd_->name(key), value).at(0)));
  };
  for (const bool sealed : {false, true}) {
    leave("records/k/a", "=1");
    leave("journal/00000000", store::etcd::list_of({store::etcd::put(etcd_->name("records/k/a"), "=1+")}).text());
    leave("format", sealed ? "2" : "1");
    if (sealed) leave("sealed", "yes");
    EXPECT_EQ(ok(ok(open_with({{append_plus}}))->read("k", {})), (store::Rows{{"a", "1+"}}));
  }
}

const auto by_name = [](const auto& given) { return given.param; };
INSTANTIATE_TEST_SUITE_P(Store, AnyStore, testing::ValuesIn(etcd_words().empty() ? Strings{"sqlite"} : Strings{"etcd"}),
                         by_name);
INSTANTIATE_TEST_SUITE_P(Store, OnlyEtcd, testing::ValuesIn(etcd_words().empty() ? Strings{} : Strings{"etcd"}),
                         by_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OnlyEtcd);

void expect_refused_and_untouched(const std::function<void(const std::string&)>& spoil, std::string_view message) {
  const TemporaryFolder folder;
  const std::string path = folder / "state.db";
  store::Changes changes;
  for (int i = 0; i < 500; ++i) changes.push_back({"k", cat(i), std::string(100, 'v')});
  ok(ok(store::open_sqlite_store(path))->commit(changes));
  spoil(path);
  const std::string before = ok(read_file(path));
  EXPECT_TRUE(fails_with(store::open_sqlite_store(path), message));
  EXPECT_EQ(ok(read_file(path)), before);
  EXPECT_EQ(ok(list_folder(folder / "")), (Strings{"state.db", "state.db.reserve"}));
}

TEST(Store, ADamagedDatabaseIsRefusedAndLeftUntouched) {
  const std::vector<std::function<std::string(std::string)>> damages{
      [](const std::string&) { return ""; }, [](const std::string&) { return std::string(5000, 'x'); },
      [](const std::string& bytes) { return bytes.substr(0, bytes.size() / 2); },
      [](std::string bytes) { return bytes.replace(12'288, 4096, 4096, '\xAA'); }};
  for (const auto& damage : damages) {
    expect_refused_and_untouched([&](const std::string& path) { ok(write_file(path, damage(ok(read_file(path))))); },
                                 "is damaged");
  }
}

TEST(Store, ANewerDatabaseIsRefusedAndLeftUntouched) {
  const auto upgrade = [](const std::string& path) {
    ok(ok(store::Sqlite::open(path, store::Sqlite::Access::write)).run("PRAGMA user_version = 99"));
  };
  expect_refused_and_untouched(upgrade, "newer berth");
}

TEST(StoreKey, AValueOpensOnlyWholeWithItsKeyAndUnderItsName) {
  const store::StoreKey key = ok(store::StoreKey::generate());
  for (const std::string& plain : Strings{"", "a", "ab", std::string(70'000, 'x')})
    EXPECT_EQ(ok(ok(store::StoreKey::parse(key.text())).decrypt("k/a", key.encrypt("k/a", plain))), plain);
  const std::string value = key.encrypt("k/a", "secret12");
  EXPECT_NE(value, key.encrypt("k/a", "secret12"));
  EXPECT_TRUE(fails_with(key.decrypt("k/b", value), "has been changed"));
  EXPECT_TRUE(fails_with(key.decrypt("k/a", "{}"), "not encrypted"));
  EXPECT_TRUE(fails_with(ok(store::StoreKey::generate()).decrypt("k/a", value), key.id()));
  for (size_t at = 0; at < value.size(); ++at) {
    EXPECT_FALSE(key.decrypt("k/a", value.substr(0, at))) << at;
    EXPECT_FALSE(key.decrypt("k/a", std::string(value).replace(at, 1, value[at] == 'B' ? "C" : "B"))) << at;
  }
}

TEST(Store, ALiveCopyIsOfOneMomentWhileTheDatabaseIsWritten) {
  const TemporaryFolder folder;
  const std::string path = folder / "state.db";
  const auto store = ok(store::open_sqlite_store(path));
  const auto write_all_as = [&store](int turn) {
    store::Changes changes;
    for (int key = 0; key < 40; ++key) changes.push_back({"k", cat(key), cat(turn, std::string(900, 'v'))});
    ok(store->commit(changes));
  };
  write_all_as(0);
  std::atomic<int> turn = 0;
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) write_all_as(++turn);
  });
  for (int copies = 0; copies < 50 || turn < 50; ++copies)
    ASSERT_EQ(ok(ok(store::open_live_copy(path)).value("SELECT count(*) + count(DISTINCT value) FROM records")), "41");
}

TEST(Store, AnOlderDatabaseIsCopiedBeforeItIsMigrated) {
  const TemporaryFolder folder;
  const std::string path = folder / "state.db";
  ok(ok(store::open_sqlite_store(path, {}))->commit({{"k", "a", "1"}}));
  const auto step = [&path](const store::Changes& records) {
    EXPECT_EQ(ok(store::dump_sqlite_store(path + ".v1")).records.at(0).value, "1");
    return append_plus(records);
  };
  EXPECT_EQ(ok(ok(store::open_sqlite_store(path, {{step}}))->read("k", {})), (store::Rows{{"a", "1+"}}));
  EXPECT_EQ(ok(ok(store::open_sqlite_store(path + ".v1", {}))->read("k", {})), (store::Rows{{"a", "1"}}));
}

TEST(Store, ADatabaseThatCannotBeCopiedIsNotMigrated) {
  const TemporaryFolder folder;
  const std::string path = folder / "state.db";
  ok(store::open_sqlite_store(path, {}));
  ok(make_folders(path + ".v1/in-the-way"));
  const auto step = [](const store::Changes& /*records*/) -> Result<store::Changes> {
    return store::Changes{{"k", "a", "2"}};
  };
  EXPECT_TRUE(fails_with(store::open_sqlite_store(path, {{step}}), "cannot copy it first"));
  EXPECT_TRUE(ok(store::dump_sqlite_store(path)).records.empty());
}

}  // namespace
}  // namespace berth
