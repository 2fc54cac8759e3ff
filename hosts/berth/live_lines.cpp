// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/live_lines.hpp"

#include <sys/ioctl.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

winsize terminal_size() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col >= 20 && size.ws_row > 1 ? size
                                                                                                : winsize{24, 80};
}

}  // namespace

bool LiveLines::can_be_shown() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

size_t LiveLines::width() { return terminal_size().ws_col - 1U; }

LiveLines::LiveLines(std::mutex& mutex, std::function<Strings(size_t)> lines)
    : mutex_(mutex), lines_(std::move(lines)), ticker_([this] {
        std::unique_lock lock(mutex_);
        while (!ended_.wait_for(lock, std::chrono::milliseconds(100), [this] { return is_over_; })) draw({});
      }) {}

LiveLines::~LiveLines() {
  std::unique_lock lock(mutex_);
  is_over_ = true;
  draw({});
  lock.unlock();
  ended_.notify_one();
  ticker_.join();
}

void LiveLines::draw(const std::string& kept) {
  Strings lines = is_over_ ? Strings{} : lines_(width());
  // One that has scrolled off could not be erased.
  lines.resize(std::min<size_t>(lines.size(), terminal_size().ws_row - 1U));
  std::string text = cat(drawn_ > 0 ? cat("\r\x1b[", drawn_, "A\x1b[J") : "", kept);
  for (const std::string& line : lines) text += line + '\n';
  drawn_ = lines.size();
  (void)write_all(STDERR_FILENO, text);
}

std::string fit_to(std::string_view text, size_t width) {
  std::string fitted;
  size_t count = 0;
  for (const char byte : printable(text)) {
    const bool begins_letter = (byte & 0xC0) != 0x80;
    if (begins_letter && count == width) break;
    count += begins_letter ? 1 : 0;
    fitted += byte;
  }
  return fitted.append(width - count, ' ');
}

std::string format_seconds(int64_t ms) { return cat((ms + 50) / 1000, '.', (ms + 50) % 1000 / 100, 's'); }

}  // namespace berth
