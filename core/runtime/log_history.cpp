// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/log_history.hpp"

#include <future>

#include "core/base/log.hpp"
#include "internal/worker_pool.hpp"
#include "support/files.hpp"

namespace berth::runtime {
namespace {

constexpr size_t fewest_earlier_logs = 4;
/// A reader holds each one open.
constexpr size_t most_earlier_logs = 32;

WorkerPool& log_closer() {
  static WorkerPool closer(1);
  return closer;
}

}  // namespace

int64_t bytes_of_log(const std::string& folder) {
  int64_t bytes = 0;
  for (const std::string& name : list_folder(folder).value_or({})) {
    struct stat file {};
    if (::stat(cat(folder, '/', name).c_str(), &file) == 0) bytes += file.st_size;
  }
  return bytes;
}

void remove_log(const std::string& folder) {
  // A file's blocks are freed when its last descriptor is closed.
  const auto held = std::make_shared<std::vector<Fd>>();
  for (const std::string& name : list_folder(folder).value_or({}))
    held->push_back(open_file(cat(folder, '/', name), O_PATH).value_or({}));
  if (const auto removed = remove_tree(folder); !removed) log::warning(removed.error().message);
  if (!held->empty()) log_closer().submit([held] { held->clear(); });
}

void await_removed_logs() {
  const auto reached = std::make_shared<std::promise<void>>();
  const std::future<void> done = reached->get_future();
  log_closer().submit([reached] { reached->set_value(); });
  done.wait();
}

Strings trim_history(const std::string& log_root, Strings instances, const LogLimit& limit) {
  if (instances.size() <= fewest_earlier_logs) return instances;
  size_t kept = 0;
  for (int64_t bytes = 0; kept < std::min(instances.size(), most_earlier_logs); ++kept) {
    bytes += bytes_of_log(cat(log_root, '/', instances[instances.size() - 1 - kept]));
    if (kept >= fewest_earlier_logs && bytes / limit.files > limit.file_bytes) break;
  }
  instances.erase(instances.begin(), instances.end() - static_cast<ptrdiff_t>(kept));
  return instances;
}

}  // namespace berth::runtime
