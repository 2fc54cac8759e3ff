#include "core/api/log_stream.hpp"

#include <sys/inotify.h>

#include <list>
#include <set>

#include "core/model/frames.hpp"
#include "support/files.hpp"

namespace berth {
namespace {

/// For sources that give no news, and for when the kernel's allowance of watches is used up.
constexpr int poll_interval_ms = 100;

/// Open logs, in the order in which to send them.
class OpenLogs {
 public:
  explicit OpenLogs(const LogStart& start) : start_(start) {}

  void update(const LogSources& sources) {
    std::set<std::string> wanted;
    for (const Strings& history : sources.histories) {
      wanted.insert(history.begin(), history.end());
      open(history, sources.ended);
    }
    for (Log& log : logs_) log.last_round = !wanted.contains(log.folder);
    start_.tail_lines.reset();  // Logs that appear from now on are sent whole.
  }

  Result<> send(Exchange& exchange) {
    for (Log& log : logs_) {
      while (const auto record = log.reader.next()) {
        const Channel channel = record->stream == LogStream::errors ? Channel::errors : Channel::output;
        BERTH_TRY(exchange.wants_frames() ? exchange.connection().write(encode_frame(channel, record->data))
                                          : exchange.send_piece(record->data));
      }
    }
    logs_.remove_if([](const Log& log) { return log.last_round; });
    return {};
  }

  /// Negative unless every log is watched.
  [[nodiscard]] int watcher() const { return all_watched_ ? watcher_.get() : -1; }

 private:
  struct Log {
    std::string folder;
    LogReader reader;
    bool last_round = false;
  };

  /// From the newest back, so that a tail reaches into earlier instances only as far as it must.
  void open(const Strings& history, bool ended) {
    LogStart start = start_;
    auto place = logs_.end();
    for (auto folder = history.rbegin(); folder != history.rend(); ++folder) {
      if (!seen_.insert(*folder).second) continue;
      if (!ended) watch(*folder);
      place = logs_.insert(place, {*folder, LogReader(*folder, start)});
      if (start.tail_lines) *start.tail_lines -= place->reader.tail_lines();
    }
  }

  void watch(const std::string& folder) {
    if (!watcher_) watcher_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    all_watched_ &=
        make_folders(folder) && ::inotify_add_watch(watcher_.get(), folder.c_str(), IN_MODIFY | IN_CREATE) >= 0;
  }

  LogStart start_;
  std::list<Log> logs_;
  std::set<std::string> seen_;
  Fd watcher_;
  bool all_watched_ = true;
};

}  // namespace

Result<LogStart> log_start_of(const Exchange& exchange) {
  LogStart start{.tail_lines = BERTH_TRY(exchange.count("tail"))};
  start.since_ms = BERTH_TRY(exchange.count("since_ms")).value_or(0);
  start.output_offset = BERTH_TRY(exchange.count("stdout_offset")).value_or(0);
  start.errors_offset = BERTH_TRY(exchange.count("stderr_offset")).value_or(0);
  return start;
}

Result<> send_logs(Exchange& exchange, const LogStart& start, int news, const std::function<LogSources()>& sources) {
  for (OpenLogs logs(start);;) {
    const LogSources now = sources();
    logs.update(now);
    BERTH_TRY(logs.send(exchange));
    if (now.ended) return {};
    std::array<pollfd, 3> watched{
        {{exchange.connection().fd(), POLLRDHUP, 0}, {news, POLLIN, 0}, {logs.watcher(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), logs.watcher() >= 0 && news >= 0 ? -1 : poll_interval_ms);
    if (watched[0].revents != 0) return fail(Status::cancelled, "the client has gone");
    if (watched[2].revents != 0) (void)read_all(logs.watcher(), size_t{1} << 20);
  }
}

}  // namespace berth
