// SPDX-License-Identifier: Apache-2.0
// Requests to a Docker engine.
#pragma once

#include <berth/start.hpp>
#include <mutex>

#include "internal/json_lines.hpp"
#include "support/dial.hpp"
#include "support/http.hpp"

namespace berth::docker {

struct EngineAddress {
  std::string text;
  std::string socket;  ///< Empty for TCP.
  Url url;
  TlsFiles tls;

  /// unix://PATH or tcp://HOST[:PORT]. TCP is plain only when `tls` is absent.
  static Result<EngineAddress> parse(const std::string& text, const std::optional<TlsFiles>& tls);
};

/// What answers is berth's own socket for Docker's API.
inline constexpr Cause engine_is_berth{"engine_is_berth"};

struct Ask {
  std::string_view method;
  std::string path;  ///< Without the version.
  StringMap query;
  Json body;
  Headers headers;
  std::function<Result<>(const PieceSink&)> upload;  ///< Writes a tar, in place of a body.
};

struct Answer {
  std::shared_ptr<Connection> connection;  ///< After an upgrade, the raw stream.
  std::shared_ptr<HttpMessage> body;
};

/// Any thread. A refusal is an error with the engine's own words, whose status follows the HTTP one. An engine that
/// cannot be reached gives Status::unavailable.
class Engine {
 public:
  Engine(EngineAddress address, bool local) : address_(std::move(address)), local_(local) {}

  [[nodiscard]] const EngineAddress& address() const { return address_; }
  /// Pings it, and agrees on a version of the API. Other requests do so when contact has been lost.
  Result<std::string> negotiate(const Deadline& deadline);

  /// The deadline also holds for reading the answer, until the caller changes it.
  Result<Answer> open(const Ask& ask, const Deadline& deadline);
  Result<Json> call(const Ask& ask, const Deadline& deadline);
  /// Those that match, running or not.
  Result<Json> containers(const std::map<std::string, Strings>& wanted, const Deadline& deadline);
  /// For attach and exec.
  Result<std::shared_ptr<Connection>> hijack(Ask ask, const Deadline& deadline);
  /// For an answer in lines of JSON. A line that reports an error ends it with that error.
  Result<> call_with_progress(const Ask& ask, const Deadline& deadline);
  /// The engine answers before its writes are on disk. This syncs the file system of `folder`, under its data root.
  /// Nothing can be done for one that is not local.
  Result<> flush(std::string_view folder, const Deadline& deadline);
  /// The folder in which it keeps everything.
  Result<std::string> data_root(const Deadline& deadline);

 private:
  Result<Answer> exchange(const Ask& ask, std::string_view prefix, const Deadline& deadline);
  Error lose_contact(Error cause);

  const EngineAddress address_;
  const bool local_;
  std::mutex mutex_;
  std::string version_;
  std::string refused_version_;
  std::string data_root_;
};

/// The `filters` parameter.
std::string filters(const std::map<std::string, Strings>& wanted);

/// Success, if the only trouble is this status.
Result<> forgiving(Status status, const Result<Json>& outcome);

/// Even one that runs. Succeeds when there is none.
Result<> remove_container(Engine& engine, const std::string& container, const Deadline& deadline);

using Turn = std::unique_lock<std::timed_mutex>;

/// A lock that is not waited for past the deadline.
template <class Lock = Turn, class Mutex>
Result<Lock> lock_within(Mutex& mutex, const Deadline& deadline) {
  for (Lock lock(mutex, std::defer_lock);;) {
    if (lock.try_lock_for(std::chrono::milliseconds(20))) return lock;
    BERTH_TRY(deadline.pause({}));
  }
}

}  // namespace berth::docker
