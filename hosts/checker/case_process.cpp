// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/case_process.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "hosts/checker/backtrace.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

/// What a case leaves for the checker. It is a mapped file, which outlasts any crash and passes through a debugger.
struct CaseRecord {
  struct Call {
    std::atomic<bool> is_running;
    std::array<char, 64> name;
  };
  std::array<Call, 32> calls;
  std::atomic<size_t> outcome_bytes;
  std::array<char, 1 << 20> outcome;
};

CaseRecord* case_record = nullptr;
int user_fd = STDERR_FILENO;
bool is_under_command = false;

Result<> map_record(const BackendUnderTest& backend) {
  if (case_record != nullptr) return {};
  const std::string path = backend.folder + "/case";
  const Fd file = BERTH_TRY(open_file(path, O_RDWR | O_CREAT));
  // Its blocks are taken now, since a write to a mapping cannot fail gently.
  errno = ::posix_fallocate(file.get(), 0, sizeof(CaseRecord));
  if (errno != 0) return cannot("make room for ", path);
  void* mapped = ::mmap(nullptr, sizeof(CaseRecord), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) return cannot("map ", path);
  case_record = static_cast<CaseRecord*>(mapped);
  return {};
}

/// Returns 0 in the child, where no signal is blocked.
Result<pid_t> fork_for_a_case(const BackendUnderTest& backend) {
  if (const auto mapped = map_record(backend); !mapped) return skip(mapped.error().message);
  for (CaseRecord::Call& call : case_record->calls) call.is_running = false;
  case_record->outcome_bytes = 0;
  const pid_t child = ::fork();
  if (child < 0) return skip(cannot("start a process").message);
  sigset_t none;
  ::sigemptyset(&none);
  if (child == 0) ::sigprocmask(SIG_SETMASK, &none, nullptr);
  return child;
}

int reap_case(pid_t child) {
  int status = 0;
  ::waitpid(child, &status, 0);
  while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;
  return status;
}

/// `otherwise` is what happened instead, if the case left no outcome.
Result<Json> recorded_outcome(const std::string& otherwise) {
  if (case_record->outcome_bytes == 0) {
    Strings names;
    for (const CaseRecord::Call& call : case_record->calls) {
      if (call.is_running && !contains(names, call.name.data())) names.emplace_back(call.name.data());
    }
    return broken(otherwise, names.empty() ? ", with no call in progress" : " during " + join(names, " or "));
  }
  const Json message = BERTH_TRY(Json::parse({case_record->outcome.data(), case_record->outcome_bytes}));
  if (const Json* error = message.find("error"))
    return Error{Status::failed, error->string(), static_cast<int>(message["code"].integer())};
  return message["value"];
}

/// The end, since that is where a crash shows.
std::string last_of(int file) {
  constexpr off_t most_bytes = 64 << 10;
  std::string text(most_bytes, '\0');
  const off_t from = std::max<off_t>(::lseek(file, 0, SEEK_END) - most_bytes, 0);
  text.resize(std::max<ssize_t>(::pread(file, text.data(), text.size(), from), 0));
  return text;
}

}  // namespace

Result<Json> in_own_process(const BackendUnderTest& backend, const Work& work, const Deadline& deadline,
                            std::string& noise) {
  const Fd written = BERTH_TRY(memory_file({}));
  const pid_t child = BERTH_TRY(fork_for_a_case(backend));
  if (child == 0) {
    // An interrupt is for the parent, which lets this case end and then cleans up.
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    user_fd = Fd::duplicate(STDERR_FILENO).value_or({}).release();
    ::dup2(written.get(), STDOUT_FILENO);
    ::dup2(written.get(), STDERR_FILENO);
    print_backtrace_at_a_crash();
    end_case(work());
  }
  const bool ended = static_cast<bool>(deadline.wait(open_pidfd(child).get()));
  ::kill(child, SIGKILL);
  const int status = reap_case(child);
  noise += with_source_lines(last_of(written.get()), backend.library);
  return recorded_outcome(ended ? "the host " + describe_wait_status(status) : "the case ran out of time");
}

Result<Json> under_command(const BackendUnderTest& backend, const std::string& command, int output,
                           const Strings& arguments) {
  const std::string program = BERTH_TRY(real_path("/proc/self/exe"));
  // Ctrl-C is for the debugger, so the trap keeps it from ending the shell.
  Strings argv{"/bin/sh", "-c", cat("trap : INT; ", command, R"( "$@")"), "--under", program};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  const pid_t child = BERTH_TRY(fork_for_a_case(backend));
  if (child == 0) {
    ::dup2(output, STDOUT_FILENO);
    ::execv(argv[0].c_str(), exec_list(argv).data());
    ::_exit(1);
  }
  const int status = reap_case(child);
  return recorded_outcome(cat(quote(command), ' ', describe_wait_status(status), " and left the case unfinished"));
}

void run_under_command(const BackendUnderTest& backend, const Work& work) {
  if (const auto mapped = map_record(backend); !mapped) {
    tell_user(mapped.error().message);
    ::_exit(1);
  }
  is_under_command = true;
  case_record->outcome_bytes = 0;  // A debugger may run it again.
  end_case(work());
}

void end_case(const Result<Json>& outcome) {
  static std::mutex first;
  first.lock();
  const auto as_text = [](const Result<Json>& it) {
    return it ? Json::object({{"value", *it}}).text()
              : Json::object({{"error", it.error().message}, {"code", it.error().system_code}}).text();
  };
  std::string text = as_text(outcome);
  if (text.size() > case_record->outcome.size()) text = as_text(broken("the backend gave over a megabyte of text"));
  std::ranges::copy(text, case_record->outcome.begin());
  case_record->outcome_bytes = text.size();
  // A tool such as valgrind reports only at an exit. This one runs no handler, and so closes nothing either.
  if (is_under_command) ::_exit(0);
  for (;;) ::kill(::getpid(), SIGKILL);
}

void tell_user(const std::string& line) { (void)write_all(user_fd, printable(line) + '\n'); }

RunningCall::RunningCall(std::string_view name) {
  while (slot_ < case_record->calls.size() && case_record->calls[slot_].is_running.exchange(true)) ++slot_;
  if (slot_ == case_record->calls.size()) return;
  auto& text = case_record->calls[slot_].name;
  text[name.copy(text.data(), text.size() - 1)] = '\0';
}

RunningCall::~RunningCall() {
  if (slot_ < case_record->calls.size()) case_record->calls[slot_].is_running = false;
}

}  // namespace berth::checker
