// SPDX-License-Identifier: Apache-2.0
// What runs at the end allocates nothing, since the heap may be what the backend broke.
#include "core/backends/last_words.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

constexpr std::array fatal_signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

struct Suspect {
  std::string backend;
  std::string digest;
  std::string record;
  const void* base = nullptr;
  const Suspect* earlier = nullptr;
};

std::atomic<const Suspect*> newest_suspect = nullptr;
thread_local const InsideBackend* inside_backend = nullptr;
std::array<struct sigaction, NSIG> earlier_actions{};
pid_t watched_process = 0;

const void* base_of(const void* address) {
  Dl_info library{};
  return ::dladdr(address, &library) != 0 ? library.dli_fbase : nullptr;
}

/// The one that this thread has called, or else one whose code is on its stack.
const Suspect* find_culprit() {
  std::array<void*, 64> frames{};
  const int depth = inside_backend == nullptr ? ::backtrace(frames.data(), frames.size()) : 0;
  for (const Suspect* suspect = newest_suspect; suspect != nullptr; suspect = suspect->earlier) {
    if (inside_backend != nullptr && inside_backend->backend == suspect->backend) return suspect;
    for (int frame = 0; frame < depth; ++frame) {
      if (base_of(frames.at(frame)) == suspect->base) return suspect;
    }
  }
  return nullptr;
}

void write_line(int fd, std::initializer_list<std::string_view> parts) {
  std::array<char, 512> line{};
  size_t size = 0;
  for (const std::string_view part : parts) size += part.copy(line.data() + size, line.size() - 1 - size);
  line.at(size++) = '\n';
  [[maybe_unused]] const ssize_t written = ::write(fd, line.data(), size);
}

/// Returns whether a backend is to blame.
bool say_last_words(std::string_view prefix, std::string_view how) {
  if (::getpid() != watched_process) return false;  // A child that a backend forked.
  ::alarm(5);                                       // The loader's lock may be held for good.
  const Suspect* culprit = find_culprit();
  ::alarm(0);
  if (culprit == nullptr) return false;
  const char* call = inside_backend != nullptr ? inside_backend->operation : "a thread of its own";
  write_line(STDERR_FILENO, {program_invocation_short_name, ": backend ", culprit->backend, " ended this process with ",
                             prefix, how, " in ", call});
  for (const Suspect* suspect = newest_suspect; suspect != nullptr; suspect = suspect->earlier) {
    if (suspect->base != culprit->base) continue;
    const Fd record(::open(suspect->record.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    write_line(record.get(), {suspect->digest, " ", prefix, how, " in ", call});
  }
  return true;
}

void on_fatal_signal(int signal, siginfo_t* origin, void* /*context*/) {
  ::sigaction(signal, &earlier_actions.at(signal), nullptr);
  const bool is_from_outside = origin->si_code <= 0 && origin->si_pid != ::getpid();
  if (!is_from_outside) say_last_words("SIG", ::sigabbrev_np(signal));
  // A fault comes again by itself, with its details, when this returns.
  if (origin->si_code <= 0 || signal == SIGTRAP || signal == SIGSYS) (void)::raise(signal);
}

void on_exit_call() {
  // Never with 0, which would tell a service manager that all is well.
  if (say_last_words("", "a call to exit")) ::_exit(1);
}

void install_handlers() {
  watched_process = ::getpid();
  void* frame = nullptr;
  ::backtrace(&frame, 1);  // Its first call loads a library.
  struct sigaction action {};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : fatal_signals) ::sigaction(signal, &action, &earlier_actions.at(signal));
  (void)std::atexit(on_exit_call);
  (void)std::at_quick_exit(on_exit_call);
}

}  // namespace

void expect_crashes() {
  static std::once_flag installed;
  std::call_once(installed, install_handlers);
}

void watch_library(const std::string& backend, const LibraryFile& library, const void* address,
                   const std::string& record) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  newest_suspect = new Suspect{backend, library.digest, record, base_of(address), newest_suspect};
}

std::optional<std::string> recorded_crash(const std::string& record, const LibraryFile& library) {
  const std::string text = read_file(record).value_or("");
  const auto [digest, how] = cut(trim(text), ' ');
  return how && digest == library.digest ? std::optional(std::string(*how)) : std::nullopt;
}

// NOLINTNEXTLINE(*-member-init): the stack is for the kernel to write.
InsideBackend::InsideBackend(const std::string& its_backend, const char* its_operation)
    : backend(its_backend), operation(its_operation) {
  const stack_t stack{.ss_sp = signal_stack_.data(), .ss_flags = 0, .ss_size = signal_stack_.size()};
  ::sigaltstack(&stack, &earlier_stack_);
  inside_backend = this;
}

InsideBackend::~InsideBackend() {
  inside_backend = nullptr;
  ::sigaltstack(&earlier_stack_, nullptr);
}

}  // namespace berth::backends
