// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/folder_tree.hpp"
#include "core/build/context/listing.hpp"
#include "core/build/new_layer.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::build {
namespace {

/// Each word is a file, a folder/ or a link>target.
ListedTree tree_with(std::string_view description) {
  ListedTree tree;
  for (const std::string& word : words(description)) {
    const auto [name, target] = cut(word, '>');
    const std::string path = clean_path(name);
    tree.entries[path] = {{static_cast<mode_t>((target                ? S_IFLNK
                                                : word.ends_with('/') ? S_IFDIR
                                                                      : S_IFREG) |
                                               0700)},
                          0,
                          std::string(target.value_or(""))};
    for (std::string above = folder_above(path); !above.empty(); above = folder_above(above))
      tree.entries[above].attributes.mode = S_IFDIR | 0700;
  }
  return tree;
}

std::string paths_of(const FileTree& tree) {
  Strings paths;
  ok(walk(tree, {}, {}, {}, [&paths](const std::string& path, const FileEntry& /*entry*/) {
    paths.push_back(path);
    return Result<>();
  }));
  return join(paths, " ");
}

std::string left_by(std::string_view ignore_file, std::string_view files) {
  const TemporaryFolder folder;
  for (const std::string& path : words(files)) {
    ok(make_folders(parent_of(folder / path)));
    ok(write_file(folder / path, ""));
  }
  return paths_of(
      FolderTree(folder / ".", FolderTree::Owners::root, ok(PathFilter::from_ignore_file(ignore_file, "file"))));
}

TEST(IgnoreFile, TheLastMatchDecides) {
  const char* files = "a.md README.md b.go d/a.md d/e/b.go";
  EXPECT_EQ(left_by("# b.go\n *.md \n!README*\n/d/e/", files), "README.md b.go d d/a.md");
  EXPECT_EQ(left_by("\xEF\xBB\xBF**/*.md\r\n?.g[a-z]\r\n", files), "d d/e d/e/b.go");
  EXPECT_EQ(left_by("**.go\nd/**", files), "README.md a.md d");
  EXPECT_EQ(left_by("*\n!d/e", files), "d d/e d/e/b.go");
  EXPECT_TRUE(fails_with(PathFilter::from_ignore_file("a\n[b", "file"), "file:2: the pattern"));
}

TEST(IgnoreFile, AWildcardExceptionReachesOnlyIntoWhatWasLeftOutWholesale) {
  EXPECT_EQ(left_by("**\n!**/*.go", "a.md d/a.md e/f/b.go"), "e e/f e/f/b.go");
  EXPECT_EQ(left_by("e\n!**/*.go", "a.md e/f/b.go"), "a.md");
}

TEST(FileTree, NoPathLeadsOutOfIt) {
  Dice dice;
  const Strings pieces{"a", "b", "c", "/", "/", "..", "."};
  for (int round = 0; round < 2000; ++round) {
    const ListedTree tree =
        tree_with(cat("a/c b>x", dice.text(pieces, 6), " a/b>/", dice.text(pieces, 6), " c>../", dice.text(pieces, 4)));
    const auto found = follow(tree, dice.text(pieces, 8));
    if (!found) continue;
    EXPECT_EQ(found->path, clean_path(found->path));
    EXPECT_EQ(found->entry.has_value(), tree.entries.contains(found->path)) << found->path;
    EXPECT_FALSE(found->entry && found->entry->is_link());
  }
  EXPECT_EQ(ok(follow(tree_with("etc/passwd d/up>../../../etc"), "d/up/passwd")).path, "etc/passwd");
  EXPECT_TRUE(fails_with(follow(tree_with("a>b b>a"), "a"), "too many links"));
}

TEST(Listing, HasWhatIsAskedForAndTheWayThere) {
  const ListedTree all = tree_with("big/a big-b src/a.c src/a.h src/l.c>../lib/real lib/real lib/other docs/x/y");
  const ListedTree some = ok(gather(all, {"src/*.c", "docs", "absent"}));
  EXPECT_EQ(paths_of(some), "docs docs/x docs/x/y lib lib/real src src/a.c src/l.c");
  std::string text;
  ok(write_listing(all, [&text](std::string_view piece) {
    text += piece;
    return Result<>();
  }));
  StringReader reader(text);
  EXPECT_EQ(paths_of(ok(read_listing(reader))), paths_of(all));
  StringReader upward("../" + text);
  EXPECT_TRUE(fails_with(read_listing(upward), "out of place"));
}

std::string after_copy(std::string_view lower_files, const Selection& selection, const std::string& destination) {
  const ListedTree lower = tree_with(lower_files);
  NewLayer layer(lower, {}, {});
  const auto placed = layer.place(selection, destination);
  return placed ? paths_of(layer) : placed.error().message;
}

TEST(NewLayer, PlacesFilesAsCopyDoes) {
  const ListedTree source = tree_with("f d/g d/e/h");
  const Selection file = ok(select_path(source, "f"));
  const Selection folder = ok(select_path(source, "d"));
  EXPECT_EQ(after_copy("", file, "/a/b"), "a a/b");
  EXPECT_EQ(after_copy("", file, "/a/b/"), "a a/b a/b/f");
  EXPECT_EQ(after_copy("a/", file, "/a"), "a a/f");
  EXPECT_EQ(after_copy("l>/x/y", folder, "/l"), "l x x/y x/y/e x/y/e/h x/y/g");
  EXPECT_EQ(after_copy("e", folder, "/"), "\"/e\" is not a folder, so a folder cannot replace it");
  EXPECT_EQ(after_copy("g/", folder, "/"), "\"/g\" is a folder, which a file cannot replace");
  EXPECT_EQ(after_copy("", ok(select_with_parents(source, "d/./**/h", {})), "/to"), "to to/e to/e/h");
}

}  // namespace
}  // namespace berth::build
