// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/dispatcher.hpp"
#include "core/keeper/log_writer.hpp"

namespace berth::runtime {

/// Copies a log that a backend keeps into the node's own log folder, where it is read like a keeper's and outlasts its
/// instance. Copies may overlap and be repeated; each byte is stored once. Use it on the loop's thread.
class LogMirror : public std::enable_shared_from_this<LogMirror> {
 public:
  LogMirror(EventLoop& loop, backends::Dispatcher& backend, std::string id, const std::string& folder,
            const LogLimit& limit)
      : loop_(loop),
        backend_(backend),
        id_(std::move(id)),
        folder_(folder),
        writer_(folder, limit),
        surely_kept_(limit.files > 1 ? limit.file_bytes * (limit.files - 1) : 1) {}

  /// Copies all that has been written so far.
  void catch_up(std::function<void(Result<>)> done) { copy(false, std::move(done)); }
  /// Tells those who read the log that some of it may be missing.
  void mark_incomplete(const std::string& why) const;
  /// Keeps copying, through outages of the backend, until the ticket is dropped. That may be on any thread.
  [[nodiscard]] EventLoop::Ticket follow();

 private:
  /// A place in one stream. Several records may share a time.
  struct Place {
    int64_t time_ns = 0;
    int64_t bytes = 0;

    [[nodiscard]] Place after(int64_t time, size_t length) const {
      return {time, (time == time_ns ? bytes : 0) + static_cast<int64_t>(length)};
    }
    auto operator<=>(const Place&) const = default;
  };
  struct Pass;
  struct Follower;

  void find_end();
  SharedFd copy(bool follow, std::function<void(Result<>)> done);
  void keep_following(const std::weak_ptr<Follower>& follower);
  /// Returns whether the last record has come.
  Result<bool> store(Pass& pass);

  EventLoop& loop_;
  backends::Dispatcher& backend_;
  std::string id_;
  std::string folder_;
  keeper::LogWriter writer_;
  int64_t surely_kept_;  ///< A backend that rotates its log as we do has dropped nothing while it holds less.
  bool end_known_ = false;
  std::array<Place, 2> stored_;
};

}  // namespace berth::runtime
