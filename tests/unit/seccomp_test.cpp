#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/seccomp.h>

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
  for (int each = 0; each < 42; ++each)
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
    const auto filter = compile_seccomp(capabilities);
    ASSERT_TRUE(filter) << filter.error().message;
    EXPECT_LT(filter->merged.size(), filter->plain.size() / 2);
    for (const seccomp_data& call : calls) {
      ASSERT_EQ(verdict_of(filter->merged, call), verdict_of(filter->plain, call))
          << "call " << call.nr << " of " << call.arch << " with " << call.args[0];
    }
  }
}

TEST(Seccomp, AProgramWithAnUnknownInstructionIsLeftAsItIs) {
  SeccompProgram program(50, {BPF_ALU | BPF_NEG, 0, 0, 0});
  program.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  EXPECT_EQ(merge_call_ranges(program, std::array{uint32_t{AUDIT_ARCH_X86_64}}, 0).size(), program.size());
}

}  // namespace
}  // namespace berth::container
