// SPDX-License-Identifier: Apache-2.0
#include <berth/start.hpp>

#include "internal/tree_copy.hpp"
#include "support/rooted.hpp"
#include "support/users.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

void link(const std::string& path, const std::string& target) { ASSERT_EQ(::symlink(target.c_str(), path.c_str()), 0); }

TEST(Rooted, NoLinkOrDotsLeadOutsideTheRoot) {
  const TemporaryFolder top;
  ok(make_folders(top / "outside"));
  ok(make_folders(top / "root"));
  const Fd root = ok(open_file(top / "root", O_PATH));
  link(top / "root/absolute", top / "outside");
  link(top / "root/relative", "../outside");
  link(top / "root/up", "..");
  link(top / "root/loop", "loop");
  Dice dice;
  int made = 0;
  for (int round = 0; round < 500; ++round) {
    const std::string path = dice.text({"absolute/", "relative/", "up/", "loop/", "../", "/", "a/", "outside/"}, 5);
    made += make_folders_in_root(root.get(), path + "folder") ? 1 : 0;
    made += make_file_in_root(root.get(), path + "file") ? 1 : 0;
  }
  EXPECT_GT(made, 500);
  EXPECT_TRUE(ok(list_folder(top / "outside")).empty());
  EXPECT_EQ(ok(list_folder(top / ".")).size(), 2);
}

TEST(Rooted, APipeIsNotWaitedOn) {
  const TemporaryFolder root;
  ASSERT_EQ(::mkfifo((root / "passwd").c_str(), 0600), 0);
  EXPECT_TRUE(fails_with(read_file_in_root(root.open().get(), "/passwd", 100), "not a regular file"));
}

TEST(RemoveTree, TakesATreeDeeperThanAnyPathAndFollowsNoLink) {
  const TemporaryFolder top;
  ok(make_folders(top / "kept"));
  ok(write_file(top / "kept/file", "x"));
  Fd folder = top.open();
  for (int depth = 0; depth < 5000; ++depth) {
    ASSERT_EQ(::mkdirat(folder.get(), "d", 0700), 0);
    folder = ok(open_at(folder.get(), "d", O_PATH));
  }
  link(path_through(folder.get(), "out"), top / "kept");
  ok(remove_tree(top / "d"));
  EXPECT_FALSE(exists(top / "d"));
  EXPECT_TRUE(exists(top / "kept/file"));
}

TEST(CopyTree, ReplacesALinkInsteadOfWritingThroughIt) {
  const TemporaryFolder from;
  const TemporaryFolder to;
  const TemporaryFolder outside;
  ok(make_folders(from / "d"));
  ok(write_file(from / "d/a", "data", 0640));
  ASSERT_EQ(::link((from / "d/a").c_str(), (from / "d/b").c_str()), 0);
  link(to / "d", outside / "");
  ok(copy_tree(from.open().get(), to.open().get()));
  struct stat status {};
  ASSERT_EQ(::stat((to / "d/b").c_str(), &status), 0);
  EXPECT_EQ(status.st_nlink, 2);
  EXPECT_EQ(status.st_mode & 0777, 0640);
  EXPECT_TRUE(ok(list_folder(outside / "")).empty());
}

Result<User> user(std::string_view spec) {
  return resolve_user(spec, "root:x:0:0::/root:/bin/sh\r\nbroken\napp:x:1000:1001::/home/app:/bin/sh",
                      "staff:x:50:other,app\nweb:x:33:application\n");
}

TEST(Users, ANameOrNumberBringsItsGroupsAndHome) {
  for (const char* spec : {"app", "1000"}) {
    EXPECT_EQ(ok(user(spec)).groups, (std::vector<gid_t>{1001, 50}));
    EXPECT_EQ(ok(user(spec)).home, "/home/app");
  }
  EXPECT_EQ(ok(user("")).home, "/root");
}

TEST(Users, NamingAGroupDropsTheOthers) { EXPECT_EQ(ok(user("app:web")).groups, std::vector<gid_t>{33}); }

TEST(Users, ANumberNeedsNoEntryAndANameDoes) {
  EXPECT_EQ(ok(user("4242:77")).gid, 77);
  EXPECT_TRUE(fails_with(user("nobody"), "no user \"nobody\""));
  EXPECT_TRUE(fails_with(user("app:wheel"), "no group \"wheel\""));
}

TEST(Users, NoNumberWrapsRoundToRoot) {
  for (const char* spec : {"4294967295", "4294967296", "-1", "0:4294967296"}) EXPECT_FALSE(user(spec)) << spec;
}

TEST(Rooted, AFileIsWrittenBehindADanglingLinkAndNeverOutsideOrRoundALoop) {
  const TemporaryFolder folder;
  ok(make_folders(folder / "root/etc"));
  const Fd root = ok(open_file(folder / "root", O_PATH));
  const std::map<std::string, std::string> links{
      {"up", "../../outside/file"}, {"loop", "missing/../loop"}, {"self", "self"}};
  for (const auto& [name, target] : links)
    ASSERT_EQ(::symlink(target.c_str(), (folder / ("root/etc/" + name)).c_str()), 0);
  ok(write_file_in_root(root.get(), "/etc/up", "text", 0644));
  EXPECT_EQ(ok(read_file(folder / "root/outside/file")), "text");
  EXPECT_EQ(ok(resolve_in_root(root.get(), "/etc/up")), "/outside/file");
  EXPECT_FALSE(exists(folder / "outside"));
  for (const char* path : {"/etc/loop", "/etc/self", "/etc"})
    EXPECT_FALSE(write_file_in_root(root.get(), path, "", 0644));
}

}  // namespace
}  // namespace berth
