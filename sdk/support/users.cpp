// SPDX-License-Identifier: Apache-2.0
#include "support/users.hpp"

#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// A line of either file: name, password, id, and then the rest.
struct Entry {
  std::vector<std::string> columns;
  uint32_t id;
};

/// Refuses -1, which tells setuid() to change nothing.
std::optional<uint32_t> parse_id(std::string_view text) {
  const auto id = parse_integer<uint32_t>(text);
  return id == UINT32_MAX ? std::nullopt : id;
}

std::vector<Entry> entries_of(std::string_view file, size_t width) {
  std::vector<Entry> entries;
  for (const std::string& line : split(file, '\n')) {
    auto columns = split(trim(line), ':');
    columns.resize(width);
    if (const auto id = parse_id(columns[2])) entries.push_back({std::move(columns), *id});
  }
  return entries;
}

const Entry* find(const std::vector<Entry>& entries, std::string_view name_or_id) {
  const auto id = parse_id(name_or_id);
  for (const Entry& entry : entries) {
    if (id ? entry.id == *id : entry.columns[0] == name_or_id) return &entry;
  }
  return nullptr;
}

Result<std::string> read_or_empty(int root, const std::string& path) {
  auto text = read_file_in_root(root, path, size_t{16} << 20);
  if (!text && (text.error().system_code == ENOENT || text.error().system_code == ENOTDIR)) return std::string();
  return text;
}

}  // namespace

Result<User> resolve_user(std::string_view spec, std::string_view passwd, std::string_view group) {
  auto [user_name, group_name] = cut(spec, ':');
  if (user_name.empty()) user_name = "0";
  const auto users = entries_of(passwd, 7);
  const auto groups = entries_of(group, 4);

  User user;
  const Entry* account = find(users, user_name);
  if (account != nullptr) {
    user.uid = account->id;
    user.gid = parse_id(account->columns[3]).value_or(0);
    if (!account->columns[5].empty()) user.home = account->columns[5];
  } else if (const auto id = parse_id(user_name == "root" ? "0" : user_name)) {
    user.uid = *id;
  } else {
    return invalid("there is no user ", quote(user_name), " in the image's /etc/passwd");
  }

  if (group_name && !group_name->empty()) {
    const Entry* named = find(groups, *group_name);
    const auto id = named != nullptr ? named->id : parse_id(*group_name == "root" ? "0" : *group_name);
    if (!id) return invalid("there is no group ", quote(*group_name), " in the image's /etc/group");
    user.gid = *id;
    account = nullptr;
  }
  user.groups = {user.gid};
  for (const Entry& entry : groups) {
    const bool member = account != nullptr && contains(split(entry.columns[3], ','), account->columns[0]);
    if (member && !contains(user.groups, entry.id)) user.groups.push_back(entry.id);
  }
  return user;
}

Result<User> resolve_user_in(int root, std::string_view spec) {
  const std::string passwd = BERTH_TRY(read_or_empty(root, "/etc/passwd"));
  return resolve_user(spec, passwd, BERTH_TRY(read_or_empty(root, "/etc/group")));
}

Result<User> resolve_user_in(int root, std::string_view spec, const std::vector<std::string>& more_groups) {
  User user = BERTH_TRY(resolve_user_in(root, spec));
  for (const std::string& name : more_groups) {
    const gid_t group = BERTH_TRY(resolve_user_in(root, "0:" + name)).gid;
    if (!contains(user.groups, group)) user.groups.push_back(group);
  }
  return user;
}

}  // namespace berth
