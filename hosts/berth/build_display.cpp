// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/build_display.hpp"

#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t lines_after_failure = 100;
constexpr size_t lines_while_running = 6;
constexpr size_t longest_line = size_t{64} << 10;

std::string title_of(const BuildProgress& progress) {
  std::string text = printable(join(words(progress.text), " "));
  if (progress.number == 0) return text;
  return cat('[', printable(progress.stage), progress.stage.empty() ? "" : " ", progress.number, '/', progress.total,
             "] ", text);
}

std::string row_of(std::string_view title, const std::string& state, size_t width) {
  return cat(fit_to(title, width - state.size() - 1), ' ', state);
}

/// What a terminal would be left showing of a line that was drawn over, without its colours.
std::string last_drawn(std::string_view line) {
  line = line.substr(0, line.find_last_not_of('\r') + 1);
  std::string shown;
  for (size_t at = line.rfind('\r') + 1; at < line.size(); ++at) {
    if (line.substr(at).starts_with("\x1b[")) {
      at = std::min(line.find_first_not_of("0123456789;?", at + 2), line.size());
    } else {
      shown += line[at] == '\t' ? ' ' : line[at];
    }
  }
  return shown;
}

void say(std::string_view text) { (void)write_all(STDERR_FILENO, text); }

}  // namespace

BuildDisplay::BuildDisplay(Style style) : style_(style) {
  if (style == Style::live) live_.emplace(mutex_, std::bind_front(&BuildDisplay::running_lines, this));
}

void BuildDisplay::show(const BuildProgress& progress) {
  const std::lock_guard lock(mutex_);
  if (progress.state == StepState::started) {
    steps_[progress.step].title = title_of(progress);
    if (style_ == Style::plain) say(cat('#', progress.step, ' ', title_of(progress), '\n'));
  } else if (progress.state == StepState::output || progress.state == StepState::errors) {
    add_output(progress);
  } else {
    end_step(progress);
  }
}

void BuildDisplay::add_line(int number, std::string line) {
  if (style_ == Style::plain) return say(cat('#', number, ' ', line, '\n'));
  std::deque<std::string>& lines = steps_[number].lines;
  lines.push_back(std::move(line));
  if (lines.size() > lines_after_failure) lines.pop_front();
}

void BuildDisplay::add_output(const BuildProgress& progress) {
  std::string& unfinished = steps_[progress.step].unfinished.at(progress.state == StepState::errors ? 1 : 0);
  for (const char byte : base64_decode(progress.data_b64).value_or("")) {
    if (byte != '\n') unfinished += byte;
    if (byte == '\n' || unfinished.size() >= longest_line) add_line(progress.step, std::exchange(unfinished, {}));
  }
}

void BuildDisplay::end_step(const BuildProgress& progress) {
  for (std::string& rest : steps_[progress.step].unfinished)
    if (!rest.empty()) add_line(progress.step, std::move(rest));
  const ShownStep step = std::move(steps_.extract(progress.step).mapped());
  const bool failed = progress.state == StepState::failed;
  const std::string state = cat(name_of(progress.state), ' ', format_seconds(progress.ms));
  if (style_ == Style::plain) return say(cat('#', progress.step, ' ', state, '\n'));
  std::string text = live_ ? row_of(step.title, state, LiveLines::width()) + '\n' : failed ? step.title + '\n' : "";
  for (const std::string& line : step.lines)
    if (failed || line.starts_with("warning: ")) text += cat("  ", printable(last_drawn(line)), '\n');
  live_ ? live_->keep(text) : say(failed ? text : "");
}

Strings BuildDisplay::running_lines(size_t width) const {
  Strings lines;
  for (const auto& [number, step] : steps_) {
    const auto time =
        std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - step.begun);
    lines.push_back(row_of(step.title, format_seconds(time.count()), width));
    for (size_t index = step.lines.size() - std::min(step.lines.size(), lines_while_running); index < step.lines.size();
         ++index)
      lines.push_back(cat("\x1b[2m  ", fit_to(last_drawn(step.lines[index]), width - 2), "\x1b[0m"));
  }
  return lines;
}

}  // namespace berth
