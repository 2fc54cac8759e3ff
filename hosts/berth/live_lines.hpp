// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <condition_variable>
#include <functional>
#include <thread>

namespace berth {

/// Lines at the bottom of a terminal, on standard error, that are drawn again ten times a second.
class LiveLines {
 public:
  /// Whether standard error is a terminal that can do that.
  static bool can_be_shown();

  /// `lines` is given the terminal's width, and is called with `mutex` held.
  LiveLines(std::mutex& mutex, std::function<Strings(size_t width)> lines);
  LiveLines(const LiveLines&) = delete;
  LiveLines& operator=(const LiveLines&) = delete;
  /// Erases them.
  ~LiveLines();

  /// Puts whole lines above them, for good. Hold the mutex.
  void keep(const std::string& text) { draw(text); }
  [[nodiscard]] static size_t width();

 private:
  void draw(const std::string& kept);

  std::mutex& mutex_;
  std::function<Strings(size_t)> lines_;
  size_t drawn_ = 0;
  bool is_over_ = false;
  std::condition_variable ended_;
  std::thread ticker_;
};

/// Printable, and cut or padded to that many characters.
std::string fit_to(std::string_view text, size_t width);
/// Such as 0.4s or 12.3s.
std::string format_seconds(int64_t ms);

}  // namespace berth
