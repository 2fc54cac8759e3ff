// SPDX-License-Identifier: Apache-2.0
// What a name means to one project, by rules that networks and volumes share. It is pure.
#pragma once

#include <functional>

#include "core/model/syntax/names.hpp"
#include "core/policy/resources/catalog.hpp"
#include "support/text.hpp"

namespace berth::policy {

/// Who asks, and what it is told besides.
struct Requester {
  std::string project;
  bool by_token = false;
  const ServiceRecords& services;
  Strings& warnings;

  /// Fails if a service of another project has it.
  Result<> check_unshared(const auto& record, std::string_view change) const {
    for (const std::string& user : users_of(record, services)) {
      if (cut(user, '/').first == project) continue;
      return fail(Status::conflict, by_token ? "another project" : "service " + user, " uses it, so ", change,
                  " cannot change");
    }
    return {};
  }
};

/// Its `name:`, or for an external one its key. Empty if it has the default name.
inline std::string name_asked(const std::string& project, const std::string& key, const Declaration& declaration) {
  if (declaration.external) return declaration.name.empty() ? key : declaration.name;
  return declaration.name == cat(project, '_', key) ? "" : declaration.name;
}

template <class Record>
class ResourceNames {
 public:
  /// `known` are the `stored` records, and those that need none. keep() adds to both.
  ResourceNames(const Requester& requester, Records<Record> known, Records<Record>& stored)
      : requester_(requester), known_(std::move(known)), stored_(stored) {}

  [[nodiscard]] std::vector<const Record*> where(const auto& wanted) const {
    std::vector<const Record*> found;
    for (const auto& [key, record] : known_) {
      if (wanted(record)) found.push_back(&record);
    }
    return found;
  }
  [[nodiscard]] const Record* at(const std::string& project, const std::string& name) const {
    const auto found = known_.find(cat(project, '/', name));
    return found != known_.end() ? &found->second : nullptr;
  }
  [[nodiscard]] bool is_own(const Record& record) const { return record.belongs_to(requester_.project); }
  [[nodiscard]] const Record* own(const std::string& name) const {
    const Record* found = at(requester_.project, name);
    return found != nullptr && is_own(*found) ? found : nullptr;
  }
  [[nodiscard]] const Record* own_called(const std::string& name) const {
    return first(where([&](const Record& it) { return is_own(it) && it.given_name == name; }));
  }
  /// The one that was given this name for every project. A token sees only its own project's.
  [[nodiscard]] const Record* called(const std::string& name) const {
    return first(where([&](const Record& it) { return sees(it) && it.has_shared_name() && it.given_name == name; }));
  }

  /// By its full name, or null. What a token made never wins over another, and is found only for an external.
  Result<const Record*> find(const std::string& name, bool external) const {
    if (const Record* found = own_called(name)) return found;
    auto defaults = where([&](const Record& it) { return sees(it) && !it.ownerless && it.default_name() == name; });
    if (const Record* found = called(name)) {
      std::erase(defaults, found);
      if (!defaults.empty() && !defaults[0]->by_token)
        warn(name, cat("this is not project ", defaults[0]->project, "'s ", defaults[0]->name,
                       ", but another that was given the name"));
      return found;
    }
    if (const auto mine = std::ranges::find_if(defaults, [this](const Record* it) { return is_own(*it); });
        mine != defaults.end())
      return *mine;
    const Record* any = first(defaults);
    const auto trusted = [](const Record* it) { return !it->by_token; };
    if (!external || std::ranges::any_of(defaults, trusted)) std::erase_if(defaults, std::not_fn(trusted));
    if (defaults.size() > 1)
      return invalid("the name is ambiguous: it fits ", defaults[0]->key(), " and ", defaults[1]->key(),
                     "; give the one that is meant a `name:`");
    if (any != nullptr && defaults.empty())
      warn(name, cat("a token of project ", any->project, " made one of that name, which only `external: true` uses"));
    if (!defaults.empty() && defaults[0]->by_token)
      warn(name, cat("the one of that name was made by a token of project ", defaults[0]->project));
    return first(defaults);
  }

  /// One of the project's that is not yet kept.
  [[nodiscard]] Record unsaved(const std::string& name) const {
    return {{.project = requester_.project, .name = name, .by_token = requester_.by_token}};
  }
  /// `wanted`, or if that is `taken` the first of wanted.2, wanted.3 and so on that is not.
  static std::string free_name(const std::string& wanted, const std::function<bool(const std::string&)>& taken) {
    std::string name = wanted;
    for (int number = 2; taken(name); ++number) name = cat(wanted, '.', number);
    return name;
  }

  /// Other projects know it by that name only if the administrator asks, and nothing else has it.
  Result<> give_name(Record& record, const std::string& name, bool external) const {
    if (!is_plain_name(name)) return invalid(quote(name), " is not a name: use letters, digits, '.', '_' and '-'");
    // An external only finds what is there, unless that may have been made under this name.
    const bool finds = !std::exchange(record.inherited, false) && external;
    if (finds && record.has_shared_name()) return {};
    if (record.has_shared_name() && (record.given_name == name || requester_.by_token)) {
      if (record.given_name == name) return {};
      return invalid("a project's token cannot rename ", record.given_name);
    }
    const Record* rival = first(
        where([&](const Record& it) { return it.key() != record.key() && it.full_name() == name && !it.by_token; }));
    record.given_name = name;
    record.name_is_local = requester_.by_token || finds || rival != nullptr;
    if (!record.name_is_local) record.by_token = false;
    if (!record.name_is_local || external) return {};
    warn(name, cat(requester_.by_token ? "a project's token cannot share a name" : "another has that name too",
                   ", so this project keeps its own, which others know as ", record.default_name()));
    return {};
  }

  Record keep(const Record& record) { return stored_[record.key()] = known_[record.key()] = record; }

  void warn(const std::string& name, const std::string& text) const {
    std::string warning = cat(Record::kind, ' ', printable(name), ": ", text);
    if (!contains(requester_.warnings, warning)) requester_.warnings.push_back(std::move(warning));
  }

  /// A token is told the same whether or not another project has the name.
  [[nodiscard]] Error missing(const std::string& name, const std::string& more = {}) const {
    const std::string scope = requester_.by_token ? cat("-p ", requester_.project, ' ') : "";
    return invalid("the external ", Record::kind, ' ', printable(name), " does not exist",
                   requester_.by_token ? " in this project, and a project's token reaches no other" : "",
                   "; make it with `berth ", scope, Record::kind, " create ", printable(name), '`', more);
  }

 private:
  [[nodiscard]] bool sees(const Record& record) const { return !requester_.by_token || is_own(record); }
  static const Record* first(const std::vector<const Record*>& records) {
    return records.empty() ? nullptr : records.front();
  }

  const Requester& requester_;
  Records<Record> known_;
  Records<Record>& stored_;
};

/// Puts what was declared, and where, before an error.
template <class Record>
Result<Record> about(const std::string& key, const Declaration& declaration, Result<Record> outcome) {
  return std::move(outcome).within(declaration.place, declaration.place.empty() ? "" : ": ", Record::kind, ' ',
                                   quote(key));
}

}  // namespace berth::policy
