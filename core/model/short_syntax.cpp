#include "core/model/short_syntax.hpp"

#include "core/model/units.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Result<> apply_tmpfs_option(Tmpfs& tmpfs, const std::string& option) {
  const auto [name, value] = cut(option, '=');
  const auto number = parse_integer<uint32_t>(value.value_or(""), name == "mode" ? 8 : 10);
  if (name == "size" && value) {
    tmpfs.bytes = BERTH_TRY(parse_bytes(*value));
  } else if (name == "mode" && number && *number <= 07777) {
    tmpfs.mode = number;
  } else if ((name == "uid" || name == "gid") && number) {
    (name == "uid" ? tmpfs.uid : tmpfs.gid) = *number;
  } else if (option == "exec" || option == "noexec") {
    tmpfs.executable = option == "exec";
  } else if (option != "rw" && option != "nosuid" && option != "nodev") {
    return invalid(quote(option), " is not a tmpfs option; use size=, mode=, uid=, gid=, exec or noexec");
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

}  // namespace berth
