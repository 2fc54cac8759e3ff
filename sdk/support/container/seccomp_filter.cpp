// SPDX-License-Identifier: Apache-2.0
#include "support/container/seccomp_filter.hpp"

#include <seccomp.h>
#include <sys/mman.h>

#include <set>

#include "internal/container/seccomp_rules.hpp"
#include "support/files.hpp"

namespace berth::container {
namespace {

/// The kernel makes this call on behalf of a traced program, on x86-64 alone.
constexpr uint32_t uretprobe_call = 335;

/// Puts a binary search before `program`, which ends by allowing the call. That is where it leads if an odd number of
/// `edges` are not above the call. Returns how far from the program's end it begins.
size_t add_search(SeccompProgram& program, const std::vector<uint32_t>& edges, size_t low, size_t high) {
  if (low == high) return low % 2;
  const size_t middle = (low + high) / 2;
  const size_t above = add_search(program, edges, middle + 1, high);
  const size_t below = add_search(program, edges, low, middle);
  const auto jump = [&program](size_t to) { return static_cast<uint8_t>(program.size() - to); };
  program.insert(program.begin(), {BPF_JMP | BPF_JGE | BPF_K, jump(above), jump(below), edges[middle]});
  return program.size();
}

/// Instructions that allow these calls, and otherwise go on to whatever follows them. The kernel compiles the filter at
/// each start, and libseccomp gives each call a test of its own, which would cost 5% of a job and 11% of an exec.
Result<SeccompProgram> allow_in_ranges(uint32_t architecture, const std::set<uint32_t>& calls) {
  std::vector<uint32_t> edges;
  for (uint32_t call = 0; call <= *calls.rbegin() + 1; ++call)
    if (calls.contains(call) != calls.contains(call - 1)) edges.push_back(call);
  if (edges.size() + 2 > UINT8_MAX) return fail(Status::failed, "the seccomp filter has too many ranges of calls");
  SeccompProgram program{{BPF_RET | BPF_K, 0, 0, SCMP_ACT_ALLOW}};
  const auto past_it = static_cast<uint8_t>(add_search(program, edges, 0, edges.size()) + 1);
  program.insert(program.begin(), {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, arch)},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 0, past_it, architecture},
                                   {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}});
  return program;
}

constexpr uint32_t unknown_call = SCMP_ACT_ERRNO(ENOSYS);

class Compiler {
 public:
  Result<SeccompProgram> compile(uint64_t capabilities, bool rare_sockets) {
    if (!context_) return fail(Status::failed, "cannot set up libseccomp");
    if (allowed_.contains(SCMP_ARCH_X86_64)) {
      allowed_ = {{SCMP_ARCH_X86_64, {uretprobe_call}}, {SCMP_ARCH_X86, {}}};
      note(::seccomp_arch_add(context_.get(), SCMP_ARCH_X86));
    } else if (allowed_.contains(SCMP_ARCH_AARCH64)) {
      allowed_[SCMP_ARCH_ARM];
      note(::seccomp_arch_add(context_.get(), SCMP_ARCH_ARM));
    }
    note(::seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, unknown_call));
    note(::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
    for (const SeccompRule& rule : seccomp_rules(capabilities, rare_sockets)) {
      for (const std::string& name : rule.calls) add(name, rule);
    }
    Fd program(::memfd_create("berth-seccomp", MFD_CLOEXEC));
    note(program ? ::seccomp_export_bpf(context_.get(), program.get()) : -errno);
    errno = error_;
    if (error_ != 0) return cannot("compile the seccomp filter");
    ::lseek(program.get(), 0, SEEK_SET);
    const std::string bytes = BERTH_TRY(read_all(program.get(), BPF_MAXINSNS * sizeof(sock_filter)));
    SeccompProgram filter(bytes.size() / sizeof(sock_filter));
    std::memcpy(filter.data(), bytes.data(), filter.size() * sizeof(sock_filter));
    for (const auto& [architecture, calls] : allowed_) {
      const SeccompProgram ranges = BERTH_TRY(allow_in_ranges(architecture, calls));
      filter.insert(filter.begin(), ranges.begin(), ranges.end());
    }
    return filter;
  }

 private:
  void note(int status) { error_ = status < 0 ? -status : error_; }

  void add(const std::string& name, const SeccompRule& rule) {
    const uint32_t action = rule.allowed ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM);
    const int number = ::seccomp_syscall_resolve_name(name.c_str());
    if (const auto& first = rule.only_if) {
      const scmp_arg_cmp condition = first->mask != 0 ? scmp_arg_cmp{0, SCMP_CMP_MASKED_EQ, first->mask, first->value}
                                                      : scmp_arg_cmp{0, SCMP_CMP_EQ, first->value, 0};
      return note(::seccomp_rule_add_array(context_.get(), action, number, 1, &condition));
    }
    if (const auto recent = recent_call_number(name)) {
      for (auto& [architecture, allowed] : allowed_) allowed.insert(*recent);
      return;
    }
    // One that this libseccomp has not heard of gets the default. One that x86 also has under socketcall() or ipc() is
    // given another number by the last function, and needs libseccomp's rules.
    bool needs_rule = !rule.allowed;
    for (auto& [architecture, allowed] : allowed_) {
      const int own = ::seccomp_syscall_resolve_name_arch(architecture, name.c_str());
      needs_rule = needs_rule || own != ::seccomp_syscall_resolve_name_rewrite(architecture, name.c_str());
      if (rule.allowed && own >= 0) allowed.insert(own);
    }
    if (needs_rule && number != __NR_SCMP_ERROR)
      note(::seccomp_rule_add_array(context_.get(), action, number, 0, nullptr));
  }

  std::unique_ptr<void, decltype(&::seccomp_release)> context_{::seccomp_init(unknown_call), ::seccomp_release};
  std::map<uint32_t, std::set<uint32_t>> allowed_{
      {::seccomp_arch_native(), {}}};  ///< By architecture, whatever the arguments.
  int error_ = 0;
};

}  // namespace

Result<SeccompProgram> compile_seccomp(uint64_t capabilities, bool rare_sockets) {
  return Compiler().compile(capabilities, rare_sockets);
}

Result<SharedFd> SeccompFilters::for_capabilities(uint64_t capabilities, bool rare_sockets) {
  const uint64_t relevant = seccomp_capabilities(capabilities);
  const std::lock_guard lock(mutex_);
  SharedFd& program = compiled_[{relevant, rare_sockets}];
  if (program) return program;
  const SeccompProgram filter = BERTH_TRY(compile_seccomp(relevant, rare_sockets));
  program = BERTH_TRY(memory_file({reinterpret_cast<const char*>(filter.data()), filter.size() * sizeof(sock_filter)}));
  return program;
}

}  // namespace berth::container
