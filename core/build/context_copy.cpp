// SPDX-License-Identifier: Apache-2.0
// The folder has each content under its digest, and the last listing, which names only what has been synced.
#include "core/build/context_copy.hpp"

#include <unordered_set>

#include "core/base/digest.hpp"
#include "core/build/context/listing.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/model/syntax/units.hpp"
#include "core/store/disk.hpp"
#include "support/files.hpp"

namespace berth::build {
namespace {

constexpr const char* listing_name = "listing";

ListedTree last_listing(int folder) {
  const auto file = open_at(folder, listing_name, O_RDONLY);
  FileReader reader(file ? file->get() : -1);
  return read_listing(reader).value_or({});
}

bool is_unchanged(const FileEntry& now, const FileEntry& before) {
  const auto facts = [](const FileEntry& it) {
    return std::tie(it.stamp, it.size, it.attributes.modified.tv_sec, it.attributes.modified.tv_nsec);
  };
  return !now.stamp.empty() && facts(now) == facts(before) && is_digest(before.digest);
}

class Receiver {
 public:
  Receiver(int folder, const std::string& path, const std::unordered_set<std::string>& sound)
      : folder_(folder), disk_(path), sound_(sound) {}

  /// Sets the entry's digest.
  Result<> take(Reader& answer, FileEntry& entry) {
    Digester digester;
    Fd file;
    for (int64_t left = entry.size; left > 0 || !file;) {
      const std::span piece(buffer_.data(), std::min<size_t>(left, buffer_.size()));
      if (BERTH_TRY(answer.fill(piece)) != piece.size()) return invalid("the client sent less than it listed");
      digester.add({piece.data(), piece.size()});
      left -= std::ssize(piece);
      if (left == 0) entry.digest = digester.finish();
      if (left == 0 && sound_.contains(hex_of(entry.digest))) return {};
      BERTH_TRY(disk_.before_writing(piece.size() + block_bytes));
      if (!file) file = BERTH_TRY(open_at(folder_, incoming_name, O_WRONLY | O_CREAT | O_TRUNC));
      BERTH_TRY(write_all(file.get(), {piece.data(), piece.size()}));
    }
    has_written = true;
    if (::renameat(folder_, incoming_name, folder_, hex_of(entry.digest).c_str()) != 0) return cannot("keep a file");
    return {};
  }

  bool has_written = false;

 private:
  static constexpr const char* incoming_name = "incoming";
  static constexpr size_t block_bytes = 4096;

  int folder_;
  store::DiskWatch disk_;
  const std::unordered_set<std::string>& sound_;
  std::string buffer_ = std::string(size_t{128} << 10, '\0');
};

Result<> keep_listing(int folder, const ListedTree& tree, bool has_new_files) {
  constexpr const char* next_name = "listing.new";
  if (has_new_files && ::syncfs(folder) != 0) return cannot("sync the context");
  const Fd file = BERTH_TRY(open_at(folder, next_name, O_WRONLY | O_CREAT | O_TRUNC));
  BERTH_TRY(write_listing(tree, [&file](std::string_view piece) { return write_all(file.get(), piece); }));
  if (::renameat(folder, next_name, folder, listing_name) != 0) return cannot("keep the list of the context's files");
  std::unordered_set<std::string> needed{listing_name};
  for (const auto& [path, entry] : tree.entries)
    if (entry.is_file()) needed.insert(hex_of(entry.digest));
  for (const std::string& name : BERTH_TRY(list_folder(folder)))
    if (!needed.contains(name)) BERTH_TRY(remove_tree(folder, name));
  return {};
}

}  // namespace

Result<ContextCopy> copy_context(Requester& requester, const std::string& name, const Strings& paths,
                                 const std::string& folder, int64_t most_bytes) {
  ContextCopy copy;
  BERTH_TRY(requester.ask({.wants = Asked::listing, .name = name, .paths = paths}, [&copy](Reader& answer) -> Result<> {
    copy.tree = BERTH_TRY(read_listing(answer));
    return {};
  }));
  BERTH_TRY(make_folders(folder));
  const Fd held = BERTH_TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
  const ListedTree before = last_listing(held.get());
  const Strings names = BERTH_TRY(list_folder(held.get()));
  std::unordered_set<std::string> sound;
  for (const auto& [path, entry] : before.entries)
    if (is_digest(entry.digest) && std::ranges::binary_search(names, hex_of(entry.digest)))
      sound.insert(hex_of(entry.digest));

  std::vector<int64_t> places;
  std::vector<FileEntry*> wanted;
  int64_t place = -2;  // The root comes first, and is not listed.
  for (auto& [path, entry] : copy.tree.entries) {
    ++place;
    entry.digest.clear();
    if (!entry.is_file()) continue;
    const auto known = before.entries.find(path);
    if (known != before.entries.end() && is_unchanged(entry, known->second) &&
        sound.contains(hex_of(known->second.digest))) {
      entry.digest = known->second.digest;
      continue;
    }
    if (entry.size > most_bytes - copy.sent_bytes)
      return invalid("the context is larger than ", format_bytes(most_bytes), "; see images.max_layer_size");
    copy.sent_bytes += entry.size;
    places.push_back(place);
    wanted.push_back(&entry);
  }
  copy.sent_files = std::ssize(wanted);
  Receiver receiver(held.get(), folder, sound);
  constexpr size_t most_at_once = 100'000;  // So that a question fits in a frame.
  for (size_t first = 0; first < wanted.size(); first += most_at_once) {
    const size_t end = std::min(first + most_at_once, wanted.size());
    BuildQuestion part{.wants = Asked::files, .name = name};
    part.places.assign(places.data() + first, places.data() + end);
    BERTH_TRY(requester.ask(part, [&](Reader& answer) -> Result<> {
      for (size_t index = first; index < end; ++index) BERTH_TRY(receiver.take(answer, *wanted[index]));
      return {};
    }));
  }
  if (!wanted.empty() || before.entries.size() != copy.tree.entries.size())
    BERTH_TRY(keep_listing(held.get(), copy.tree, receiver.has_written));
  for (auto& [path, entry] : copy.tree.entries)
    if (entry.is_file()) entry.file = cat(folder, '/', hex_of(entry.digest));
  return copy;
}

}  // namespace berth::build
