// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

struct sqlite3;
struct sqlite3_stmt;

namespace berth::store {

/// An open SQLite database, for one thread at a time.
class Sqlite {
 public:
  enum class Access { frozen, read, write, create };
  /// `frozen` reads the main file alone and makes no file beside it.
  static Result<Sqlite> open(const std::string& path, Access access);

  /// Runs one statement, which is compiled once. Returns its rows.
  Result<std::vector<Strings>> run(const std::string& sql, std::initializer_list<std::string_view> parameters = {});
  /// The first column of the first row.
  Result<std::string> value(const std::string& sql);

 private:
  Sqlite() = default;
  [[nodiscard]] Error last_error() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, nullptr};
  std::map<std::string, std::shared_ptr<sqlite3_stmt>> statements_;
};

}  // namespace berth::store
