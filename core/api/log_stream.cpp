#include "core/api/log_stream.hpp"

#include <sys/inotify.h>

#include "core/model/frames.hpp"
#include "support/files.hpp"

namespace berth {
namespace {

/// For when the kernel's allowance of watches is used up.
constexpr int poll_interval_ms = 200;

Fd watch_folder(const std::string& folder) {
  Fd watcher(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (!make_folders(folder) || ::inotify_add_watch(watcher.get(), folder.c_str(), IN_MODIFY | IN_CREATE) < 0) return {};
  return watcher;
}

}  // namespace

Result<LogStart> log_start_of(const Exchange& exchange) {
  LogStart start{.tail_lines = BERTH_TRY(exchange.count("tail"))};
  start.since_ms = BERTH_TRY(exchange.count("since_ms")).value_or(0);
  start.output_offset = BERTH_TRY(exchange.count("stdout_offset")).value_or(0);
  start.errors_offset = BERTH_TRY(exchange.count("stderr_offset")).value_or(0);
  return start;
}

Result<> send_log(Exchange& exchange, const std::string& folder, const LogStart& start, int news,
                  const std::function<bool()>& ended) {
  Connection& client = exchange.connection();
  const bool framed = exchange.wants_frames();
  LogReader reader(folder, start);
  const Fd watcher = ended() ? Fd() : watch_folder(folder);
  for (;;) {
    const bool last_round = ended();
    while (const auto record = reader.next()) {
      const Channel channel = record->stream == LogStream::errors ? Channel::errors : Channel::output;
      BERTH_TRY(framed ? client.write(encode_frame(channel, record->data)) : exchange.send_piece(record->data));
    }
    if (last_round) return {};
    std::array<pollfd, 3> watched{{{client.fd(), 0, 0}, {news, POLLIN, 0}, {watcher.get(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), watcher ? -1 : poll_interval_ms);
    if (watched[0].revents != 0) return fail(Status::cancelled, "the client has gone");
    if (watched[2].revents != 0) (void)read_all(watcher.get(), size_t{1} << 20);
  }
}

}  // namespace berth
