// SPDX-License-Identifier: Apache-2.0
#include "core/store/sqlite/live_copy.hpp"

#include "support/files.hpp"

namespace berth::store {
namespace {

/// It has two salts, which change whenever the log starts again from its beginning. Empty if there is no log.
std::string log_header(const std::string& path) {
  std::string header(32, '\0');
  const auto log = open_file(path + "-wal", O_RDONLY);
  header.resize(log ? std::max<ssize_t>(::read(log->get(), header.data(), header.size()), 0) : 0);
  return header;
}

// A page of the database changes only by being copied from the log, where it stays until the log starts again. So if
// that has not happened, a log that is read after the database repairs every page that changed during the reading.
Result<> copy_at_one_moment(const std::string& path, const std::string& copy) {
  for (const Deadline deadline = Deadline::in(std::chrono::seconds(30)); !deadline.passed();) {
    const std::string header = log_header(path);
    const std::string pages = BERTH_TRY(read_file(path, SIZE_MAX));
    const auto log = header.empty() ? Result<std::string>("") : read_file(path + "-wal", SIZE_MAX);
    if (log_header(path) != header) continue;
    BERTH_TRY(write_file(copy, pages));
    return log ? write_file(copy + "-wal", *log) : log.error();
  }
  return fail(Status::unavailable, "the database changes faster than it can be copied; try again when it is less busy");
}

Result<Sqlite> open_copy_in(const std::string& folder, const std::string& path) {
  BERTH_TRY(copy_at_one_moment(path, folder + "/copy"));
  Sqlite database = BERTH_TRY(Sqlite::open(folder + "/copy", Sqlite::Access::write));
  BERTH_TRY(database.run("PRAGMA user_version"));  // The first read opens the log, so the names can go after it.
  return database;
}

}  // namespace

Result<Sqlite> open_live_copy(const std::string& path) {
  std::string folder = "/dev/shm/berth-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) return cannot("make a folder in /dev/shm");
  auto database = open_copy_in(folder, path);
  (void)remove_tree(folder);
  return database;
}

}  // namespace berth::store
