// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/store/store.hpp"

namespace berth::controller {

/// One kind of record, in memory. It remembers what was changed, until that is either stored or undone.
template <class Record>
class Table {
 public:
  using Map = std::map<std::string, Record>;

  Result<> load(store::Store& store) {
    const store::Rows rows = BERTH_TRY(store.read(Record::kind, {}));
    for (const auto& [key, text] : rows)
      rows_[key] = BERTH_TRY(parse_as<Record>(text).within("the stored ", Record::kind, ' ', key, " is damaged"));
    return {};
  }

  [[nodiscard]] const Map& all() const { return rows_; }
  [[nodiscard]] const Record& at(const std::string& key) const { return rows_.at(key); }
  [[nodiscard]] const Record* find(const std::string& key) const {
    const auto found = rows_.find(key);
    return found != rows_.end() ? &found->second : nullptr;
  }

  /// What the rows that have been changed were before, by key.
  [[nodiscard]] const std::map<std::string, std::optional<Record>>& changed() const { return before_; }

  /// Makes it if there is none. The reference is good until the transaction ends.
  Record& edit(const std::string& key) {
    remember(key);
    return rows_[key];
  }
  void erase(const std::string& key) {
    remember(key);
    rows_.erase(key);
  }

  void collect(store::Changes& changes) const {
    for (const auto& [key, old] : before_)
      changes.push_back(rows_.contains(key) ? store::Change::put(key, rows_.at(key))
                                            : store::Change::erase<Record>(key));
  }
  void keep() { before_.clear(); }
  void undo() {
    for (auto& [key, old] : std::exchange(before_, {})) {
      if (old) {
        rows_[key] = *std::move(old);
      } else {
        rows_.erase(key);
      }
    }
  }

 private:
  void remember(const std::string& key) {
    if (const auto [entry, fresh] = before_.try_emplace(key); fresh && rows_.contains(key))
      entry->second = rows_.at(key);
  }

  Map rows_;
  std::map<std::string, std::optional<Record>> before_;
};

}  // namespace berth::controller
