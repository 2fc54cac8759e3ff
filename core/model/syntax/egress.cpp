// SPDX-License-Identifier: Apache-2.0
#include "core/model/syntax/egress.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t max_entries = 1000;

bool is_host_name(std::string_view name) {
  const Strings labels = split(name.substr(name.starts_with("*.") ? 2 : 0), '.');
  const auto is_label = [](const std::string& label) {
    return label.size() <= 63 && consists_of(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
  };
  return name.size() <= 253 && (labels.size() > 1 || name.starts_with("*.")) && !labels.empty() &&
         std::ranges::all_of(labels, is_label);
}

}  // namespace

Result<AllowList> AllowList::parse(const Strings& entries) {
  if (entries.size() > max_entries) return invalid("an egress list has at most ", max_entries, " entries");
  AllowList list;
  for (const std::string& entry : entries) {
    const std::string name = lower(entry.ends_with('.') ? entry.substr(0, entry.size() - 1) : entry);
    if (const auto address = Address::parse(entry)) {
      list.subnets.push_back({*address});
    } else if (consists_of(entry, "0123456789./") || (contains(entry, '/') && Address::parse(cut(entry, '/').first))) {
      list.subnets.push_back(BERTH_TRY(Subnet::parse(entry)));
    } else if (is_host_name(name)) {
      list.names.push_back(name);
    } else {
      return invalid(quote(entry), " is not a name like example.com or *.example.com, an IP address, or a CIDR");
    }
  }
  return list;
}

bool AllowList::allows(std::string_view name) const {
  return std::ranges::any_of(names, [name](std::string_view allowed) {
    return allowed.starts_with('*') ? name.ends_with(allowed.substr(1)) : name == allowed;
  });
}

Result<std::optional<Strings>> parse_egress(const Strings& written) {
  Strings entries;
  for (const std::string& entry : split(join(written, ","), ',')) entries.emplace_back(trim(entry));
  if (entries == Strings{"all"}) return std::nullopt;
  if (entries == Strings{"none"}) return Strings{};
  BERTH_TRY(AllowList::parse(entries));
  return entries;
}

}  // namespace berth
