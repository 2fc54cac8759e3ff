// SPDX-License-Identifier: Apache-2.0
// core/store: durable state, as JSON records under a kind and a key.
#pragma once

#include <functional>

#include "support/json.hpp"

namespace berth::store {

struct Change {
  std::string kind;
  std::string key;
  std::optional<std::string> value;  ///< None removes the record.

  template <class Record>
  static Change put(const std::string& key, const Record& record) {
    return {std::string(Record::kind), key, to_json(record).text()};
  }
  template <class Record>
  static Change erase(const std::string& key) {
    return {std::string(Record::kind), key, std::nullopt};
  }
};
using Changes = std::vector<Change>;

using Rows = std::vector<std::pair<std::string, std::string>>;

struct Range {
  std::string from;  ///< The least key.
  size_t limit = INT64_MAX;
  bool backwards = false;
};

/// What monitoring is told of a store.
struct StoreHealth {
  std::vector<std::string> problems;  ///< Why writes fail, or would.
  std::vector<std::string> warnings;  ///< What will become a problem.
  std::vector<std::string> alarms;    ///< The names of those that etcd has raised.
  std::optional<int64_t> bytes;       ///< Of etcd's database.
};

/// Any thread. Writes take effect in the order in which they were asked for.
class Store {
 public:
  using Done = std::function<void(Result<>)>;
  virtual ~Store() = default;

  /// Applies all of the changes or none. `done` runs on the store's thread, once they would survive a power cut.
  virtual void write(Changes changes, Done done) = 0;
  /// For changes that may be lost in a crash. They go with the next write, or shortly.
  virtual void write_lazily(Changes changes) = 0;
  /// Keys and values, in the order of the keys. Every earlier write is seen.
  virtual Result<Rows> read(std::string_view kind, const Range& range) = 0;

  /// It does not wait for the disk or the network.
  virtual StoreHealth health() { return {}; }
  /// Finishes the writes that are waiting, and leaves the records where a copy will find them. It may refuse all use
  /// after that.
  virtual Result<> close() { return commit({}); }

  /// As write(), but waits.
  Result<> commit(Changes changes);

  template <class Record>
  Result<std::vector<Record>> load() {
    std::vector<Record> records;
    const auto rows = BERTH_TRY(read(Record::kind, {}));
    for (const auto& [key, text] : rows)
      records.push_back(BERTH_TRY(parse_as<Record>(text).within("the stored ", Record::kind, ' ', key, " is damaged")));
    return records;
  }
};

/// Where a store's records rest. It is used by one thread at a time, and may block.
class Backing {
 public:
  virtual ~Backing() = default;
  /// All of the changes, in order and durably, or none.
  virtual Result<> apply(const Changes& changes) = 0;
  virtual Result<Rows> fetch(std::string_view kind, const Range& range) = 0;
  virtual Result<> close() { return {}; }
  /// Unlike the rest, on any thread and at any time.
  virtual StoreHealth health() { return {}; }
};

/// A store with a thread of its own, on which writes that wait at the same time share one commit.
std::unique_ptr<Store> make_batching_store(std::unique_ptr<Backing> backing);

}  // namespace berth::store
