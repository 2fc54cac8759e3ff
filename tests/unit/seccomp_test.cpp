// SPDX-License-Identifier: Apache-2.0
#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstring>

#include "support/container/seccomp_filter.hpp"

namespace berth::container {
namespace {

/// As the kernel would run it.
uint32_t verdict_of(const SeccompProgram& program, const seccomp_data& call) {
  uint32_t value = 0;
  for (size_t at = 0;; ++at) {
    const sock_filter& step = program.at(at);
    switch (step.code) {
      case BPF_RET | BPF_K: return step.k;
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&value, reinterpret_cast<const char*>(&call) + step.k, sizeof value);
        break;
      case BPF_ALU | BPF_AND | BPF_K: value &= step.k; break;
      case BPF_JMP | BPF_JA: at += step.k; break;
      case BPF_JMP | BPF_JEQ | BPF_K: at += value == step.k ? step.jt : step.jf; break;
      case BPF_JMP | BPF_JGT | BPF_K: at += value > step.k ? step.jt : step.jf; break;
      case BPF_JMP | BPF_JGE | BPF_K: at += value >= step.k ? step.jt : step.jf; break;
      default: throw std::runtime_error("an instruction that libseccomp does not write");
    }
  }
}

bool allows(uint64_t capabilities, bool rare_sockets, int call, uint64_t argument = 0) {
#ifdef __x86_64__
  constexpr uint32_t architecture = AUDIT_ARCH_X86_64;
#else
  constexpr uint32_t architecture = AUDIT_ARCH_AARCH64;
#endif
  const auto filter = compile_seccomp(capabilities, rare_sockets);
  return verdict_of(*filter, {call, architecture, 0, {argument}}) == SECCOMP_RET_ALLOW;
}

TEST(Seccomp, EachCapabilityAllowsTheCallsThatItDoesOnDocker) {
  constexpr int lsm_list_modules = 461;
  for (const auto& [capability, call] : std::vector<std::pair<int, int>>{{CAP_SYS_ADMIN, SYS_bpf},
                                                                         {CAP_BPF, SYS_bpf},
                                                                         {CAP_SYS_ADMIN, SYS_perf_event_open},
                                                                         {CAP_SYS_ADMIN, SYS_syslog},
                                                                         {CAP_SYS_ADMIN, lsm_list_modules},
                                                                         {CAP_SYS_PACCT, SYS_acct},
                                                                         {CAP_SYS_TTY_CONFIG, SYS_vhangup}}) {
    EXPECT_TRUE(allows(uint64_t{1} << capability, false, call)) << call;
    EXPECT_FALSE(allows(uint64_t{1} << CAP_CHOWN, false, call)) << call;
  }
}

TEST(Seccomp, CallsThatAreNewerThanLibseccompAreAllowedByNumber) {
  constexpr int statmount = 457;
  constexpr int removexattrat = 466;
  EXPECT_TRUE(allows(0, false, statmount));
  EXPECT_TRUE(allows(0, false, removexattrat));
  EXPECT_FALSE(allows(0, false, removexattrat + 1));
}

#ifdef __x86_64__
TEST(Seccomp, EveryCallIsJudgedByItsNameOnBothArchitecturesAndNoneOfX32IsAllowed) {
  const SeccompProgram filter = *compile_seccomp(0, false);
  int allowed = 0;
  for (int call = 0; call < 424; ++call) {
    const std::unique_ptr<char, void (*)(void*)> name(::seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, call),
                                                      ::free);
    const uint32_t verdict = verdict_of(filter, {call, AUDIT_ARCH_X86_64});
    allowed += verdict == SECCOMP_RET_ALLOW ? 1 : 0;
    EXPECT_NE(verdict_of(filter, {call | __X32_SYSCALL_BIT, AUDIT_ARCH_X86_64}), SECCOMP_RET_ALLOW);
    if (const int narrow = name ? ::seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86, name.get()) : -1; narrow >= 0) {
      EXPECT_EQ(verdict_of(filter, {narrow, AUDIT_ARCH_I386}), verdict) << name.get();
    }
  }
  EXPECT_GT(allowed, 250);
  for (const int call : {SYS_mount, SYS_kexec_load, SYS_keyctl, SYS_userfaultfd, SYS_swapon, SYS_io_uring_setup})
    EXPECT_NE(verdict_of(filter, {call, AUDIT_ARCH_X86_64}), SECCOMP_RET_ALLOW) << call;
}
#endif

TEST(Seccomp, RareSocketFamiliesAreOptionalAndThoseThatLeaveTheNamespaceAreNeverAllowed) {
  for (const uint64_t family : {AF_KEY, AF_CAN, AF_BLUETOOTH, AF_XDP}) {
    EXPECT_TRUE(allows(0, true, SYS_socket, family));
    EXPECT_FALSE(allows(0, false, SYS_socket, family));
  }
  // The kernel reads only the low half of the argument.
  for (const uint64_t family : {uint64_t{AF_VSOCK}, uint64_t{AF_ALG}, (uint64_t{1} << 32) + AF_VSOCK})
    EXPECT_FALSE(allows(~uint64_t{0}, true, SYS_socket, family));
}

}  // namespace
}  // namespace berth::container
