// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/short_syntax.hpp"

#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> apply_tmpfs_size(Tmpfs& tmpfs, std::string_view size) {
  tmpfs.bytes = tmpfs.percent = 0;
  if (!size.ends_with('%')) {
    tmpfs.bytes = BERTH_TRY(parse_bytes(size));
    return {};
  }
  tmpfs.percent = parse_integer<int>(size.substr(0, size.size() - 1)).value_or(0);
  if (tmpfs.percent < 1 || tmpfs.percent > 100)
    return invalid(quote(size), " is not a share of memory from 1% to 100%");
  return {};
}

Result<> apply_tmpfs_option(Tmpfs& tmpfs, const std::string& option) {
  // Mount flags, each with the option that turns it off.
  const StringMap flags{
      {"ro", "rw"},      {"suid", "nosuid"},       {"dev", "nodev"},           {"noatime", "atime"},
      {"sync", "async"}, {"dirsync", "nodirsync"}, {"nodiratime", "diratime"}, {"strictatime", "nostrictatime"}};
  for (const auto& [on, off] : flags) {
    if (option != on && option != off) continue;
    std::erase(tmpfs.flags, on);
    if (option == on) tmpfs.flags.push_back(option);
    return {};
  }
  const auto [name, value] = cut(option, '=');
  const auto number = parse_integer<uint32_t>(value.value_or(""), name == "mode" ? 8 : 10);
  if (name == "size" && value) return apply_tmpfs_size(tmpfs, *value);
  if (name == "mode" && number && *number <= 07777) {
    tmpfs.mode = number;
  } else if ((name == "uid" || name == "gid") && number) {
    (name == "uid" ? tmpfs.uid : tmpfs.gid) = *number;
  } else if (option == "exec" || option == "noexec") {
    tmpfs.executable = option == "exec";
  } else if (!contains(words("defaults relatime nomand private rprivate"), option)) {  // Every tmpfs is so.
    return invalid(quote(option), " is not a tmpfs option; use size=, mode=, uid=, gid=, or a flag such as exec or ro");
  }
  return {};
}

}  // namespace

Result<Tmpfs> parse_tmpfs(std::string_view text) {
  const auto [target, options] = cut(text, ':');
  Tmpfs tmpfs{.target = std::string(target)};
  for (const std::string& option : split(options.value_or(""), ',')) BERTH_TRY(apply_tmpfs_option(tmpfs, option));
  return tmpfs;
}

Result<Device> parse_device(std::string_view text) {
  Strings parts = split(text, ':');
  if (parts.empty() || parts.size() > 3) return invalid(quote(text), " is not SOURCE[:TARGET][:rwm]");
  if (parts.size() == 1 || (parts.size() == 2 && !parts[1].starts_with('/')))
    parts.insert(parts.begin(), std::string(parts[0]));
  return Device{parts[0], parts[1], parts.size() == 3 ? parts[2] : "rwm"};
}

Result<Ulimit> parse_ulimit(std::string_view text) {
  const auto [soft_text, hard_text] = cut(text, ':');
  const auto soft = parse_integer<int64_t>(soft_text);
  const auto hard = hard_text ? parse_integer<int64_t>(*hard_text) : soft;
  if (!soft || !hard || *soft < -1 || *hard < -1) return invalid(quote(text), " is not SOFT[:HARD]");
  return Ulimit{*soft, *hard};
}

void add_extra_host(StringMap& hosts, std::string_view text) {
  const auto [host, address] = cut(text, contains(text, '=') ? '=' : ':');
  std::string& addresses = hosts[std::string(host)];
  addresses.append(addresses.empty() ? "" : " ").append(address.value_or(""));
}

}  // namespace berth
