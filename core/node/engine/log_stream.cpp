// SPDX-License-Identifier: Apache-2.0
#include "core/node/engine/log_stream.hpp"

#include "core/keeper/log_hold.hpp"

#include <sys/inotify.h>

#include <list>

namespace berth::node {
namespace {

/// For sources that give no news, and for when the kernel's allowance of watches is used up.
constexpr int poll_interval_ms = 100;

/// Open logs, in the order in which to send them.
class OpenLogs {
 public:
  OpenLogs(Node& node, const keeper::LogStart& start, bool holds) : node_(node), start_(start), holds_(holds) {}

  void update(const LogSources& sources) {
    std::set<std::string> wanted;
    std::set<std::string> growing;
    for (const Strings& history : sources.histories) {
      wanted.insert(history.begin(), history.end());
      open(history, sources.ended);
      if (!history.empty() && sources.by_lines && !sources.ended) growing.insert(history.back());
    }
    for (Log& log : logs_) {
      log.last_round = !wanted.contains(log.id);
      log.by_lines = growing.contains(log.id);
    }
    start_.tail_lines.reset();  // Logs that appear from now on are sent whole.
  }

  Result<> send(engine::Client& client) {
    for (Log& log : logs_) {
      while (const auto record = log.reader.next()) {
        if (start_.resumes) BERTH_TRY(check_unbroken(log, record->missing_bytes));
        if (record->missing_bytes > 0) BERTH_TRY(announce_gap(client, log, record->missing_bytes));
        const Channel channel = record->stream == keeper::LogStream::errors ? Channel::errors : Channel::output;
        log.unsent[channel] += record->data;
        log.time_ns = record->time_ns;
        BERTH_TRY(pass_on(client, log, channel, log.by_lines));
        if (log.hold) log.hold->reached(log.reader.position().file);
      }
      for (const Channel channel : {Channel::output, Channel::errors})
        BERTH_TRY(pass_on(client, log, channel, log.by_lines));
      if (log.hold) log.hold->reached(log.reader.position().file);
    }
    logs_.remove_if([](const Log& log) { return log.last_round; });
    return {};
  }

  /// Once all has been sent.
  [[nodiscard]] Result<> check_whole() const {
    for (const Log& log : logs_) {
      const keeper::LogEnd& end = log.reader.position();
      const bool is_short = end.output_offset < start_.output_offset;
      if (start_.resumes) BERTH_TRY(check_unbroken(log, 0));
      if (start_.resumes && is_short)
        return fail(Status::failed, "the rest of the output is lost: the log ends before what was already delivered");
    }
    return unfetched_ ? Result<>(*unfetched_) : Result<>();
  }

  /// Negative unless every log is watched.
  [[nodiscard]] int watcher() const { return all_watched_ ? watcher_.get() : -1; }

 private:
  struct Log {
    std::string id;
    EventLoop::Ticket mirroring;
    keeper::LogReader reader;
    std::optional<keeper::LogHold> hold;
    std::map<Channel, std::string> unsent;
    int64_t time_ns = 0;  ///< Of the last record.
    bool by_lines = false;
    bool last_round = false;
  };

  [[nodiscard]] std::string folder_of(const std::string& id) const { return cat(node_.parts().log_root, '/', id); }

  [[nodiscard]] Result<> check_unbroken(const Log& log, int64_t missing_bytes) const {
    if (missing_bytes > 0)
      return fail(Status::failed, missing_bytes, " bytes of the output are lost: the log no longer has them");
    const std::string marker = cat(folder_of(log.id), '/', keeper::log_incomplete_file);
    if (!exists(marker)) return {};
    return fail(Status::failed, "some of the output may be lost: ", read_file(marker).value_or(""));
  }

  static Result<> pass_on(engine::Client& client, Log& log, Channel channel, bool by_lines) {
    constexpr size_t longest_held_line = size_t{64} << 10;
    std::string& text = log.unsent[channel];
    const size_t size = by_lines && text.size() < longest_held_line ? text.rfind('\n') + 1 : text.size();
    BERTH_TRY(client.write_logged(channel, std::string_view(text).substr(0, size), log.time_ns));
    text.erase(0, size);
    return {};
  }

  static Result<> announce_gap(engine::Client& client, Log& log, int64_t bytes) {
    for (const Channel channel : {Channel::output, Channel::errors}) BERTH_TRY(pass_on(client, log, channel, false));
    return client.write(Channel::errors,
                        cat("berth: ", bytes, " bytes are missing here: the log no longer has them\n"));
  }

  /// From the newest back, so that a tail reaches into earlier instances only as far as it must.
  void open(const Strings& history, bool ended) {
    keeper::LogStart start = start_;
    auto place = logs_.end();
    for (auto id = history.rbegin(); id != history.rend(); ++id) {
      if (!seen_.insert(*id).second) continue;
      const std::string folder = folder_of(*id);
      if (!ended) watch(folder);
      place = logs_.insert(place, {*id, fetch(*id, !ended), keeper::LogReader(folder, start)});
      if (holds_ && !ended) place->hold.emplace(folder);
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
      mirror->catch_up([done, backend = node_.instances().backend_of(id)](Result<> copied) {
        done(std::move(copied).within("backend ", backend));
      });
    });
    if (!fetched && !follow && fetched.error().status != Status::not_found) {
      unfetched_ = fail(Status::failed, "the newest lines may be missing: ", fetched.error().message);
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
  bool holds_;
  std::optional<Error> unfetched_;
  std::list<Log> logs_;
  std::set<std::string> seen_;
  Fd watcher_;
  bool all_watched_ = true;
};

}  // namespace

Result<> send_logs(Node& node, engine::Client& client, const keeper::LogStart& start, int news,
                   const std::function<LogSources()>& sources) {
  for (OpenLogs logs(node, start, start.resumes && client.caller.role != engine::Role::read_only);;) {
    const LogSources now = sources();
    logs.update(now);
    BERTH_TRY(logs.send(client));
    if (now.ended) return logs.check_whole();
    std::array<pollfd, 3> watched{
        {{client.connection.fd(), POLLRDHUP, 0}, {news, POLLIN, 0}, {logs.watcher(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), logs.watcher() >= 0 && news >= 0 ? -1 : poll_interval_ms);
    if (watched[0].revents != 0) return engine::Client::gone();
    if (watched[2].revents != 0) (void)read_all(logs.watcher(), size_t{1} << 20);
  }
}

}  // namespace berth::node
