// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/listing.hpp"

#include <set>

#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

constexpr size_t piece_bytes = size_t{128} << 10;
/// It is held in memory. This is room for some two million files.
constexpr size_t most_listing_bytes = size_t{256} << 20;
constexpr size_t most_listed_entries = 2'000'000;

/// Keeps each entry that is looked at.
class RecordingTree : public FileTree {
 public:
  RecordingTree(const FileTree& tree, ListedTree& seen) : tree_(tree), seen_(seen) {}

  [[nodiscard]] Result<std::optional<FileEntry>> find(const std::string& path) const override {
    auto entry = BERTH_TRY(tree_.find(path));
    if (entry && !path.empty()) seen_.entries.emplace(path, *entry);
    return entry;
  }
  [[nodiscard]] Result<Strings> list(const std::string& folder) const override { return tree_.list(folder); }

 private:
  const FileTree& tree_;
  ListedTree& seen_;
};

/// Sends small pieces together.
class Batches {
 public:
  explicit Batches(const PieceSink& send) : send_(send) {}

  Result<> add(std::string_view piece) {
    waiting_ += piece;
    return waiting_.size() < piece_bytes ? Result<>() : finish();
  }
  Result<> finish() { return waiting_.empty() ? Result<>() : send_(std::exchange(waiting_, {})); }

 private:
  const PieceSink& send_;
  std::string waiting_;
};

class ListingFields {
 public:
  explicit ListingFields(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool has_more() const { return !rest_.empty(); }
  [[nodiscard]] bool is_sound() const { return is_sound_; }

  std::string text() {
    const auto [field, after] = cut(rest_, '\0');
    is_sound_ = is_sound_ && after;
    rest_ = after.value_or("");
    return std::string(field);
  }
  template <class Number>
  void read(Number& number) {
    const auto parsed = parse_integer<Number>(text());
    is_sound_ = is_sound_ && parsed;
    number = parsed.value_or(0);
  }

 private:
  std::string_view rest_;
  bool is_sound_ = true;
};

Result<FileEntry> read_listed_entry(ListingFields& fields) {
  FileEntry entry;
  Attributes& attributes = entry.attributes;
  fields.read(attributes.mode);
  fields.read(attributes.device);
  fields.read(attributes.modified.tv_sec);
  fields.read(attributes.modified.tv_nsec);
  fields.read(entry.size);
  for (std::string* text : {&entry.link, &entry.identity, &entry.stamp, &entry.digest}) *text = fields.text();
  uint8_t xattrs = 0;
  for (fields.read(xattrs); xattrs > 0; --xattrs) {
    std::string& value = attributes.xattrs[fields.text()];
    value = BERTH_TRY(base64_decode(fields.text()));
  }
  constexpr std::array<mode_t, 6> types{S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFCHR, S_IFBLK};
  if (!fields.is_sound() || !contains(types, attributes.mode & ~mode_t{07777}) || entry.size < 0 ||
      entry.is_link() == entry.link.empty() || (!entry.is_file() && (entry.size > 0 || !entry.identity.empty())))
    return invalid("the entry is malformed");
  return entry;
}

}  // namespace

Result<ListedTree> gather(const FileTree& tree, const Strings& patterns) {
  ListedTree gathered;
  const RecordingTree recording(tree, gathered);
  std::set<std::string> folders;
  for (const std::string& pattern : patterns) {
    // Only COPY --parents lets ** reach any depth, and to the others it is a *.
    for (const bool any_depth : {false, true}) {
      for (const std::string& path : BERTH_TRY(expand_pattern(recording, pattern, any_depth))) {
        const FoundPath found = BERTH_TRY(follow(recording, path));
        if (!found.entry || !found.entry->is_folder() || folders.contains("") || !folders.insert(found.path).second)
          continue;
        BERTH_TRY(walk(tree, found.path, {}, {}, [&](const std::string& below, FileEntry entry) {
          gathered.entries.emplace(path_in(found.path, below), std::move(entry));
          return Result<>();
        }));
      }
    }
  }
  return gathered;
}

Result<> write_listing(const ListedTree& tree, const PieceSink& send) {
  Batches batches(send);
  for (const auto& [path, entry] : tree.entries) {
    if (path.empty()) continue;
    const Attributes& its = entry.attributes;
    constexpr char end = '\0';
    BERTH_TRY(batches.add(cat(path, end, its.mode, end, its.device, end, its.modified.tv_sec, end, its.modified.tv_nsec,
                              end, entry.size, end, entry.link, end, entry.identity, end, entry.stamp, end,
                              entry.digest, end, its.xattrs.size(), end)));
    for (const auto& [name, value] : its.xattrs) BERTH_TRY(batches.add(cat(name, end, base64_encode(value), end)));
  }
  return batches.finish();
}

Result<ListedTree> read_listing(Reader& listing) {
  const std::string text = BERTH_TRY(listing.rest(most_listing_bytes).within("the list of the context's files"));
  ListedTree tree;
  for (ListingFields fields(text); fields.has_more();) {
    if (tree.entries.size() > most_listed_entries)
      return invalid("the context has over ", most_listed_entries, " files; leave some out with .dockerignore");
    std::string path = fields.text();
    FileEntry entry = BERTH_TRY(read_listed_entry(fields).within("the context's ", quote(path)));
    const auto parent = tree.entries.find(folder_above(path));
    if (path != clean_path(path) || path.size() >= PATH_MAX || path <= tree.entries.rbegin()->first ||
        parent == tree.entries.end() || !parent->second.is_folder())
      return invalid("the context's ", quote(path), " is out of place");
    tree.entries.emplace_hint(tree.entries.end(), std::move(path), std::move(entry));
  }
  return tree;
}

Result<> send_files(const ListedTree& tree, const std::vector<int64_t>& places, const PieceSink& send) {
  Batches batches(send);
  auto entry = tree.entries.begin();
  int64_t at = -1;  // The root is not listed.
  for (const int64_t place : places) {
    for (; at < place && entry != tree.entries.end(); ++at) ++entry;
    if (at != place || entry == tree.entries.end() || !entry->second.is_file())
      return invalid("the daemon asked for a file that was not listed");
    const Fd file = BERTH_TRY(open_file(entry->second.file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    int64_t left = entry->second.size;
    BERTH_TRY(FileReader(file.get(), 0, left).drain([&](std::string_view piece) {
      left -= std::ssize(piece);
      return batches.add(piece);
    }));
    if (left != 0 || ::lseek(file.get(), 0, SEEK_END) != entry->second.size)
      return fail(Status::conflict, printable(entry->second.file), " changed while it was being sent; build again");
  }
  return batches.finish();
}

}  // namespace berth::build
