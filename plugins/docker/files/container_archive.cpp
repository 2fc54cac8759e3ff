// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/files/container_archive.hpp"

#include <set>

#include "internal/base64.hpp"
#include "internal/container/root_changes.hpp"
#include "plugins/docker/engine/frames.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

/// Each takes the engine some tens of milliseconds. Beyond this many, one pass over the whole root is as quick.
constexpr int most_single_reads = 40;

/// From Go's os.FileMode.
uint32_t linux_mode(int64_t mode) {
  const auto has = [mode](int bit) { return (mode >> bit & 1) != 0; };
  uint32_t made = has(21) ? S_IFCHR : has(26) ? S_IFBLK : 0;
  for (const auto& [bit, type] : std::map<int, uint32_t>{{31, S_IFDIR}, {27, S_IFLNK}, {25, S_IFIFO}, {24, S_IFSOCK}}) {
    if (has(bit)) made = type;
  }
  return (made != 0 ? made : S_IFREG) | (has(23) ? S_ISUID : 0) | (has(22) ? S_ISGID : 0) | (has(20) ? S_ISVTX : 0) |
         static_cast<uint32_t>(mode & 0777);
}

Error explained(const Error& refusal, const std::string& path) {
  return refusal.status == Status::not_found ? fail(Status::not_found, "the container has no file ", quote(path))
                                             : refusal;
}

}  // namespace

Result<> each_entry(Reader& tar, const EntrySink& take) {
  TarReader reader(tar);
  while (auto entry = BERTH_TRY(reader.next())) {
    if (!BERTH_TRY(take(*entry, reader))) break;
  }
  return {};
}

Result<> add_entry(TarWriter& tar, const TarEntry& entry, Reader& content) {
  if (S_ISREG(entry.attributes.mode) && !entry.hardlink)
    return tar.add(entry.path, entry.attributes, content, entry.size);
  Attributes attributes = entry.attributes;
  if (entry.hardlink) attributes.mode = S_IFREG | (attributes.mode & 07777);
  return tar.add(entry.path, attributes, -1, entry.hardlink.value_or(entry.symlink));
}

Result<FileStatus> ContainerArchive::stat(const std::string& path) const {
  if (!path.starts_with('/') || contains(path, '\0')) return invalid(quote(path), " is not an absolute path");
  const auto answer =
      engine_.open({"HEAD", path_ + "/archive", {{"path", path}}, {}, {{"Connection", "close"}}}, deadline_);
  if (!answer) {
    // The engine answers 500, with no words, for a path that leads through a file.
    const bool is_blocked = answer.error().status == Status::failed && !clean_path(path).empty() &&
                            !S_ISDIR(stat(parent_of('/' + clean_path(path))).value_or({}).mode);
    return explained(is_blocked ? Error{Status::not_found} : answer.error(), path);
  }
  const Json found =
      BERTH_TRY(Json::parse(BERTH_TRY(base64_decode(answer->body->header("x-docker-container-path-stat")))));
  return FileStatus{linux_mode(found["mode"].integer()), found["size"].integer(),
                    parse_time_ns(found["mtime"].string()).value_or(0), found["linkTarget"].string()};
}

std::string ContainerArchive::resolve(const std::string& path) {
  return container::follow_links(path, [this](const std::string& step) -> Result<std::string> {
    if (!link_targets_.contains(step))
      link_targets_[step] = step.empty() ? "" : stat('/' + step).value_or({}).link_target;
    if (link_targets_[step].empty()) return Error{};
    return link_targets_[step];
  });
}

Result<> ContainerArchive::read(const std::string& path, const EntrySink& take) const {
  const auto answer = engine_.open({"GET", path_ + "/archive", {{"path", path}}}, deadline_);
  if (!answer) return explained(answer.error(), path);
  // The first entry is the path itself, under its last name or none.
  std::optional<size_t> prefix;
  const auto relative = [&prefix](const std::string& name) { return name.substr(std::min(*prefix, name.size())); };
  return each_entry(*answer->body, [&](TarEntry& entry, Reader& content) {
    if (!prefix) prefix = entry.path.empty() ? 0 : entry.path.size() + 1;
    entry.path = relative(entry.path);
    if (entry.hardlink) entry.hardlink = relative(*entry.hardlink);
    return take(entry, content);
  });
}

Result<> ContainerArchive::read_without_mounts(const EntrySink& take) const {
  return each_entry(*BERTH_TRY(engine_.open({"GET", path_ + "/export"}, deadline_)).body, take);
}

Result<std::string> ContainerArchive::text_of(const std::string& path) {
  constexpr size_t longest = size_t{16} << 20;
  std::string text;
  const auto outcome = read(resolve(path), [&text](TarEntry& /*entry*/, Reader& content) -> Result<bool> {
    text = BERTH_TRY(content.rest(longest));
    return false;
  });
  if (!outcome && outcome.error().status != Status::not_found) return outcome.error();
  return text;
}

Result<> ContainerArchive::write(const std::string& folder, bool keep_types,
                                 const std::function<Result<>(TarWriter&)>& fill) const {
  Ask put{"PUT", path_ + "/archive", {{"path", folder}, {"noOverwriteDirNonDir", keep_types ? "1" : "0"}}};
  put.upload = [&fill](const PieceSink& send) -> Result<> {
    TarWriter tar(send);
    BERTH_TRY(fill(tar));
    return tar.finish();
  };
  BERTH_TRY(engine_.call(put, deadline_));
  return {};
}

Result<std::vector<RootChange>> ContainerArchive::changes(const StartRequest& container) {
  std::map<std::string, ChangeKind> found;
  for (const Json& change : BERTH_TRY(engine_.call({"GET", path_ + "/changes"}, deadline_)))
    found[change["Path"].string()] = static_cast<ChangeKind>(std::clamp<int64_t>(change["Kind"].integer(), 0, 2));
  Strings ours = container::mount_points(container);
  for (std::string& path : ours) path = found.contains(path) ? path : resolve(path);
  ours.insert(ours.end(), {init_path, sockets_path, "/sbin/docker-init", "/usr/sbin/docker-init"});
  // Deepest first, so that a folder that held only these goes too.
  std::ranges::sort(ours, std::greater());
  for (const std::string& own : ours) {
    if (!found.contains(own)) continue;
    found.erase(found.lower_bound(own + '/'), found.lower_bound(own + static_cast<char>('/' + 1)));
    for (std::string path = own; path != "/"; path = parent_of(path)) {
      if (const auto below = found.lower_bound(path + '/');
          below != found.end() && below->first.starts_with(path + '/'))
        break;
      found.erase(path);
    }
  }
  std::vector<RootChange> changes;
  changes.reserve(found.size());
  for (const auto& [path, kind] : found) changes.push_back({path, kind});
  return changes;
}

Result<> ContainerArchive::pack(const std::vector<RootChange>& changes, TarWriter& tar) const {
  std::map<std::string, ChangeKind> left;
  int reads = 0;
  for (const RootChange& change : changes) {
    if (change.kind == ChangeKind::deleted) continue;
    const auto parent = left.find(parent_of(change.path));
    if (parent == left.end() || parent->second != ChangeKind::added) ++reads;
    left[change.path] = change.kind;
  }
  const auto add = [&](const std::string& top, TarEntry& entry, Reader& content) -> Result<> {
    entry.path = clean_path(cat(top, '/', entry.path));
    if (entry.hardlink) entry.hardlink = clean_path(cat(top, '/', *entry.hardlink));
    return left.erase('/' + entry.path) != 0 ? add_entry(tar, entry, content) : Result<>();
  };
  if (reads > most_single_reads) {
    BERTH_TRY(read_without_mounts([&](TarEntry& entry, Reader& content) -> Result<bool> {
      BERTH_TRY(add("", entry, content));
      return !left.empty();
    }));
    left.clear();
  }
  while (!left.empty()) {
    const std::pair<std::string, ChangeKind> next = *left.begin();
    auto packed = read(next.first, [&](TarEntry& entry, Reader& content) -> Result<bool> {
      BERTH_TRY(add(next.first, entry, content));
      return next.second == ChangeKind::added;  // Most of what another folder holds is the image's.
    });
    if (!packed && packed.error().status != Status::not_found) return packed;
    left.erase(next.first);
  }
  for (const RootChange& change : changes) {
    if (change.kind == ChangeKind::deleted)
      BERTH_TRY(tar.add(container::whiteout_of(change.path), {.mode = S_IFREG | 0600}));
  }
  return {};
}

}  // namespace berth::docker
