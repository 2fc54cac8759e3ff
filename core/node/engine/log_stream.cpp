#include "core/node/engine/log_stream.hpp"

#include <sys/inotify.h>

#include <list>

namespace berth::node {
namespace {

/// For sources that give no news, and for when the kernel's allowance of watches is used up.
constexpr int poll_interval_ms = 100;

/// Open logs, in the order in which to send them.
class OpenLogs {
 public:
  OpenLogs(Node& node, const keeper::LogStart& start) : node_(node), start_(start) {}

  void update(const LogSources& sources) {
    std::set<std::string> wanted;
    for (const Strings& history : sources.histories) {
      wanted.insert(history.begin(), history.end());
      open(history, sources.ended);
    }
    for (Log& log : logs_) log.last_round = !wanted.contains(log.id);
    start_.tail_lines.reset();  // Logs that appear from now on are sent whole.
  }

  Result<> send(engine::Client& client) {
    for (Log& log : logs_) {
      while (const auto record = log.reader.next()) {
        BERTH_TRY(client.write(record->stream == keeper::LogStream::errors ? Channel::errors : Channel::output,
                               record->data));
      }
    }
    if (!warning_.empty()) BERTH_TRY(client.write(Channel::errors, std::exchange(warning_, {})));
    logs_.remove_if([](const Log& log) { return log.last_round; });
    return {};
  }

  /// Negative unless every log is watched.
  [[nodiscard]] int watcher() const { return all_watched_ ? watcher_.get() : -1; }

 private:
  struct Log {
    std::string id;
    EventLoop::Ticket mirroring;
    keeper::LogReader reader;
    bool last_round = false;
  };

  /// From the newest back, so that a tail reaches into earlier instances only as far as it must.
  void open(const Strings& history, bool ended) {
    keeper::LogStart start = start_;
    auto place = logs_.end();
    for (auto id = history.rbegin(); id != history.rend(); ++id) {
      if (!seen_.insert(*id).second) continue;
      const std::string folder = cat(node_.parts().log_root, '/', *id);
      if (!ended) watch(folder);
      place = logs_.insert(place, {*id, fetch(*id, !ended), keeper::LogReader(folder, start)});
      if (start.tail_lines) *start.tail_lines -= place->reader.tail_lines();
    }
  }

  /// Brings the folder up to date, where it is the backend that keeps the log.
  EventLoop::Ticket fetch(const std::string& id, bool follow) {
    EventLoop::Ticket mirroring;
    const auto fetched = node_.await<Result<>>([&](const auto& done) {
      const auto mirror = node_.instances().log_mirror(id);
      if (!mirror) return done({});
      if (follow) mirroring = mirror->follow();
      mirror->catch_up(done);
    });
    if (!fetched && !follow && fetched.error().status != Status::not_found) {
      warning_ = cat("berth: the newest lines may be missing: ", fetched.error().message, '\n');
    }
    return mirroring;
  }

  void watch(const std::string& folder) {
    if (!watcher_) watcher_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    all_watched_ &=
        make_folders(folder) && ::inotify_add_watch(watcher_.get(), folder.c_str(), IN_MODIFY | IN_CREATE) >= 0;
  }

  Node& node_;
  keeper::LogStart start_;
  std::string warning_;
  std::list<Log> logs_;
  std::set<std::string> seen_;
  Fd watcher_;
  bool all_watched_ = true;
};

}  // namespace

Result<> send_logs(Node& node, engine::Client& client, const keeper::LogStart& start, int news,
                   const std::function<LogSources()>& sources) {
  for (OpenLogs logs(node, start);;) {
    const LogSources now = sources();
    logs.update(now);
    BERTH_TRY(logs.send(client));
    if (now.ended) return {};
    std::array<pollfd, 3> watched{
        {{client.connection.fd(), POLLRDHUP, 0}, {news, POLLIN, 0}, {logs.watcher(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), logs.watcher() >= 0 && news >= 0 ? -1 : poll_interval_ms);
    if (watched[0].revents != 0) return engine::Client::gone();
    if (watched[2].revents != 0) (void)read_all(logs.watcher(), size_t{1} << 20);
  }
}

}  // namespace berth::node
