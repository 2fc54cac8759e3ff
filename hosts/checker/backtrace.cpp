// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/backtrace.hpp"

#include <execinfo.h>

#include <csignal>

#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

constexpr std::string_view backtrace_heading = "backtrace:\n";

void print_backtrace(int signal) {
  constexpr int own_frames = 2;  // This one, and the return from the handler.
  std::array<void*, 24> frames{};
  const int count = ::backtrace(frames.data(), frames.size());
  (void)!::write(STDERR_FILENO, backtrace_heading.data(), backtrace_heading.size());
  if (count > own_frames) ::backtrace_symbols_fd(frames.data() + own_frames, count - own_frames, STDERR_FILENO);
  (void)::raise(signal);
}

}  // namespace

void print_backtrace_at_a_crash() {
  void* frame = nullptr;
  ::backtrace(&frame, 1);  // The first call loads the unwinder, which a handler must not do.
  static std::array<char, 128 << 10> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = print_backtrace;
  action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    // A sanitizer's own handler says more.
    struct sigaction earlier {};
    if (::sigaction(signal, nullptr, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
      ::sigaction(signal, &action, nullptr);
  }
}

std::string with_source_lines(const std::string& output, const std::string& library) {
  const size_t start = output.rfind(backtrace_heading);
  if (start == std::string::npos) return output;
  const std::string in_library = library + "(+";
  std::vector<std::string> lines = split(output.substr(start + backtrace_heading.size()), '\n');
  for (size_t depth = 0; depth < lines.size(); ++depth) {
    if (!lines[depth].starts_with(in_library + "0x")) continue;
    const std::string rest = lines[depth].substr(in_library.size() + 2);
    // Each frame but the first has the address that follows its call.
    const uint64_t address = parse_integer<uint64_t>(cut(rest, ')').first, 16).value_or(0) - (depth > 0 ? 1 : 0);
    std::array<char, 16> digits{};
    const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), address, 16).ptr);
    const auto place = output_of({"addr2line", "-Cfpe", library, text}, Deadline::in(std::chrono::seconds(5)));
    if (place && !place->starts_with("??")) lines[depth] = trim(*place);
  }
  return output.substr(0, start + backtrace_heading.size()) + join(lines, "\n");
}

}  // namespace berth::checker
