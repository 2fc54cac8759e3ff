// SPDX-License-Identifier: Apache-2.0
// Room on the disk that holds a daemon's data.
#pragma once

#include <berth/fd.hpp>

#include "support/reader.hpp"

namespace berth {
struct DiskConfig;
}

namespace berth::store {

/// With less, no new work is taken, so that what runs can still write.
inline constexpr int64_t least_free_bytes = int64_t{32} << 20;
inline constexpr int64_t least_free_files = 256;

/// As an ordinary user sees it, who cannot use the blocks that are kept for root.
struct DiskSpace {
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
  int64_t free_files = 0;
  bool read_only = false;

  /// Too full for new work. A file system that states no size never is.
  [[nodiscard]] bool is_full() const {
    return total_bytes > 0 && (free_bytes < least_free_bytes || free_files < least_free_files);
  }
};

/// The path itself, or the nearest folder above it that exists.
std::string nearest_existing(std::string path);
Result<DiskSpace> disk_space(const std::string& path);
/// Fails, with the remedy, if the disk is too full for new work.
Result<> check_disk(const std::string& path);

/// Whether it is time to collect what is not in use.
bool is_short_of_room(const std::string& path, const DiskConfig& config);

/// Of the blocks that deleting a file or a tree would free.
int64_t room_taken_by(std::string path);

/// Stops a long write before it has filled the disk.
class DiskWatch {
 public:
  explicit DiskWatch(std::string folder) : folder_(std::move(folder)) {}
  Result<> before_writing(size_t bytes);

 private:
  std::string folder_;
  size_t allowed_ = 0;
};

/// A nameless file in that folder, with all that `write` passes to its argument, and positioned at its end.
Result<Fd> spool(const std::string& folder, const std::function<Result<>(const PieceSink&)>& write);

/// A file that holds some blocks back. When the disk is full they pay for recording that work has ended or is removed.
class DiskReserve {
 public:
  explicit DiskReserve(std::string path) : path_(std::move(path)) {}

  /// Takes back what it has given, if the disk has room.
  void refill();
  /// Gives up a little at a time, for as long as `attempt` fails for want of space.
  auto spend_on(const auto& attempt) {
    auto outcome = attempt();
    while (!outcome && outcome.error().system_code == ENOSPC && give_way()) outcome = attempt();
    return outcome;
  }

 private:
  bool give_way();

  std::string path_;
  bool whole_ = false;
};

}  // namespace berth::store
