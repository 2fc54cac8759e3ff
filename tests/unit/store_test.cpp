#include "core/store/store.hpp"

#include "core/store/sqlite.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

TEST(Store, WritesApplyInOrderAndSurviveReopening) {
  const TemporaryFolder folder;
  const std::string path = folder / "odd ?#% name.db";
  {
    const auto store = ok(open_sqlite_store(path));
    store->write_lazily({{"k", "a", "lazy"}, {"k", "gone", "1"}});
    ok(store->commit({{"k", "a", "later"}, {"other", "a", "2"}}));
    store->write_lazily({{"k", "gone", std::nullopt}, {"k", "b", "last"}});
  }
  EXPECT_EQ(ok(ok(open_sqlite_store(path))->read("k", {})), (Rows{{"a", "later"}, {"b", "last"}}));
}

void expect_refused_and_untouched(const std::function<void(const std::string&)>& spoil, std::string_view message) {
  const TemporaryFolder folder;
  const std::string path = folder / "state.db";
  Changes changes;
  for (int i = 0; i < 500; ++i) changes.push_back({"k", cat(i), std::string(100, 'v')});
  ok(ok(open_sqlite_store(path))->commit(changes));
  spoil(path);
  const std::string before = ok(read_file(path));
  EXPECT_TRUE(fails_with(open_sqlite_store(path), message));
  EXPECT_EQ(ok(read_file(path)), before);
  EXPECT_EQ(ok(list_folder(folder / "")), Strings{"state.db"});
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
    ok(ok(Sqlite::open(path, Sqlite::Access::write)).run("PRAGMA user_version = 2"));
  };
  expect_refused_and_untouched(upgrade, "newer berth");
}

}  // namespace
}  // namespace berth
