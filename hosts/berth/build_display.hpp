// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <deque>

#include "core/model/protocol/build.hpp"
#include "hosts/berth/live_lines.hpp"

namespace berth {

/// Shows a build's steps on standard error.
class BuildDisplay {
 public:
  enum class Style {
    live,   ///< A line for each step, with the end of its output while it runs.
    plain,  ///< All the output, with the step's number before each line.
    quiet,  ///< Only a step that fails.
  };

  explicit BuildDisplay(Style style);
  void show(const BuildProgress& progress);

 private:
  struct ShownStep {
    std::string title;
    std::chrono::steady_clock::time_point begun = std::chrono::steady_clock::now();
    std::deque<std::string> lines;  ///< The last of its output.
    std::array<std::string, 2> unfinished;
  };

  void add_line(int number, std::string line);
  void add_output(const BuildProgress& progress);
  void end_step(const BuildProgress& progress);
  [[nodiscard]] Strings running_lines(size_t width) const;

  Style style_;
  std::mutex mutex_;
  std::map<int, ShownStep> steps_;
  std::optional<LiveLines> live_;
};

}  // namespace berth
