#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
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

std::vector<seccomp_data> calls_of_every_kind() {
  std::vector<uint32_t> numbers{8191, 8192, 0x40000000, 0x40000001, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
  for (uint32_t number = 0; number < 600; ++number) numbers.push_back(number);
  std::vector<uint64_t> arguments{0x20008, 0xFFFFFFFF, 0x100000001};
  for (int each = 0; each < 47; ++each)
    arguments.insert(arguments.end(), {uint64_t{1} << each, static_cast<uint64_t>(each)});
  std::vector<seccomp_data> calls;
  for (const uint32_t architecture : std::array<uint32_t, 3>{AUDIT_ARCH_X86_64, AUDIT_ARCH_I386, AUDIT_ARCH_AARCH64}) {
    for (const uint32_t number : numbers) {
      for (const uint64_t first : arguments) calls.push_back({static_cast<int>(number), architecture, 0, {first}});
    }
  }
  return calls;
}

TEST(Seccomp, MergingRangesChangesNoVerdictAndMoreThanHalvesTheFilter) {
  const auto calls = calls_of_every_kind();
  for (const uint64_t capabilities :
       {uint64_t{0}, uint64_t{1} << CAP_SYS_CHROOT, uint64_t{1} << CAP_SYS_ADMIN, ~uint64_t{0}}) {
    const auto filter = compile_seccomp(capabilities, capabilities != 0);
    ASSERT_TRUE(filter) << filter.error().message;
    EXPECT_LT(filter->merged.size(), filter->plain.size() / 2);
    for (const seccomp_data& call : calls) {
      ASSERT_EQ(verdict_of(filter->merged, call), verdict_of(filter->plain, call))
          << "call " << call.nr << " of " << call.arch << " with " << call.args[0];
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
  return verdict_of(filter->merged, {call, architecture, 0, {argument}}) == SECCOMP_RET_ALLOW;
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

TEST(Seccomp, RareSocketFamiliesAreOptionalAndThoseThatLeaveTheNamespaceAreNeverAllowed) {
  for (const uint64_t family : {AF_KEY, AF_CAN, AF_BLUETOOTH, AF_XDP}) {
    EXPECT_TRUE(allows(0, true, SYS_socket, family));
    EXPECT_FALSE(allows(0, false, SYS_socket, family));
  }
  // The kernel reads only the low half of the argument.
  for (const uint64_t family : {uint64_t{AF_VSOCK}, uint64_t{AF_ALG}, (uint64_t{1} << 32) + AF_VSOCK})
    EXPECT_FALSE(allows(~uint64_t{0}, true, SYS_socket, family));
}

TEST(Seccomp, AProgramWithAnUnknownInstructionIsLeftAsItIs) {
  SeccompProgram program(50, {BPF_ALU | BPF_NEG, 0, 0, 0});
  program.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  EXPECT_EQ(merge_call_ranges(program, std::array{uint32_t{AUDIT_ARCH_X86_64}}, 0).size(), program.size());
}

}  // namespace
}  // namespace berth::container
