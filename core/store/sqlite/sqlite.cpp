// SPDX-License-Identifier: Apache-2.0
#include "core/store/sqlite/sqlite.hpp"

#include <sqlite3.h>

#include "support/url.hpp"

namespace berth::store {

Result<Sqlite> Sqlite::open(const std::string& path, Access access) {
  constexpr std::array<std::string_view, 4> modes{"ro&immutable=1", "ro", "rw", "rwc"};
  const std::string uri = cat("file:", percent_encode(path), "?mode=", modes.at(static_cast<size_t>(access)));
  sqlite3* handle = nullptr;
  const int flags = SQLITE_OPEN_URI | SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
  const int status = ::sqlite3_open_v2(uri.c_str(), &handle, flags, nullptr);
  Sqlite database;
  database.database_ = {handle, ::sqlite3_close_v2};
  if (status != SQLITE_OK) return database.last_error();
  // Someone may be reading it with the sqlite3 shell.
  ::sqlite3_busy_timeout(handle, 5000);
  return database;
}

Error Sqlite::last_error() const {
  const int code = ::sqlite3_errcode(database_.get());
  const int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? ::sqlite3_system_errno(database_.get()) : 0;
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT)
    return {Status::unavailable, "the disk is full", ENOSPC};
  if (code == SQLITE_BUSY) return fail(Status::unavailable, "another program has locked the database");
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
  return fail(damaged ? Status::invalid : Status::failed, ::sqlite3_errmsg(database_.get()),
              cause != 0 ? cat(" (", std::strerror(cause), ')') : "");
}

Result<std::vector<Strings>> Sqlite::run(const std::string& sql, std::initializer_list<std::string_view> parameters) {
  std::shared_ptr<sqlite3_stmt>& compiled = statements_[sql];
  if (!compiled) {
    sqlite3_stmt* fresh = nullptr;
    if (::sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &fresh, nullptr) != SQLITE_OK) return last_error();
    compiled.reset(fresh, ::sqlite3_finalize);
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(compiled.get(), ::sqlite3_reset);
  int index = 0;
  for (const std::string_view text : parameters)
    ::sqlite3_bind_text64(statement.get(), ++index, text.data(), text.size(), nullptr, SQLITE_UTF8);
  std::vector<Strings> rows;
  int status = SQLITE_OK;
  while ((status = ::sqlite3_step(statement.get())) == SQLITE_ROW) {
    Strings& row = rows.emplace_back();
    for (int column = 0; column < ::sqlite3_column_count(statement.get()); ++column) {
      const auto* text = reinterpret_cast<const char*>(::sqlite3_column_text(statement.get(), column));
      row.emplace_back(text != nullptr ? text : "");
    }
  }
  if (status != SQLITE_DONE) return last_error();
  return rows;
}

Result<std::string> Sqlite::value(const std::string& sql) {
  const auto rows = BERTH_TRY(run(sql));
  return rows.empty() ? "" : rows.front().front();
}

}  // namespace berth::store
