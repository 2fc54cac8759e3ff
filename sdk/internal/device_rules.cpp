// SPDX-License-Identifier: Apache-2.0
#include "internal/device_rules.hpp"

#include <linux/bpf.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr int any = DeviceRule::any;

bpf_insn instruction(int code, uint8_t target, uint8_t source, size_t offset, int value) {
  bpf_insn made{.code = static_cast<uint8_t>(code), .off = static_cast<int16_t>(offset), .imm = value};
  made.dst_reg = target & 15U;
  made.src_reg = source & 15U;
  return made;
}

/// Returns 1 if the rule covers the request, and otherwise falls through.
void append_rule(std::vector<bpf_insn>& program, const DeviceRule& rule) {
  const int allowed = (contains(rule.access, 'r') ? BPF_DEVCG_ACC_READ : 0) |
                      (contains(rule.access, 'w') ? BPF_DEVCG_ACC_WRITE : 0) |
                      (contains(rule.access, 'm') ? BPF_DEVCG_ACC_MKNOD : 0);
  std::vector<size_t> jumps;
  const auto require = [&](size_t field, int mask, int value) {
    program.push_back(instruction(BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1, field, 0));
    program.push_back(instruction(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, mask));
    jumps.push_back(program.size());
    program.push_back(instruction(BPF_JMP | BPF_JNE | BPF_K, BPF_REG_2, 0, 0, value));
  };
  // access_type has the device's type in its low half, and the access asked for in its high half.
  require(offsetof(bpf_cgroup_dev_ctx, access_type), ~(allowed << 16),
          rule.block ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR);
  if (rule.major != any) require(offsetof(bpf_cgroup_dev_ctx, major), ~0, rule.major);
  if (rule.minor != any) require(offsetof(bpf_cgroup_dev_ctx, minor), ~0, rule.minor);
  program.push_back(instruction(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1));
  program.push_back(instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0));
  for (const size_t jump : jumps) program[jump].off = static_cast<int16_t>(program.size() - jump - 1);
}

/// The kernel requires every unused byte of the attributes to be zero.
int bpf(int command, const auto& fill) {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  fill(attributes);
  return static_cast<int>(::syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

}  // namespace

Result<std::vector<DeviceRule>> parse_device_rules(const Strings& texts) {
  const auto number = [](std::string_view text) -> std::optional<int> {
    if (text == "*") return any;
    return consists_of(text, "0123456789") ? parse_integer<int>(text) : std::nullopt;
  };
  std::vector<DeviceRule> rules;
  for (const std::string& text : texts) {
    Strings parts = split(text, ' ');
    const bool has_three = parts.size() == 3;
    parts.resize(3);
    const auto [first, second] = cut(parts[1], ':');
    const auto major_number = number(first);
    const auto minor_number = number(second.value_or(""));
    if (!has_three || !contains(words("a b c"), parts[0]) || !major_number || !minor_number || parts[2].size() > 3 ||
        !consists_of(parts[2], "rwm"))
      return invalid("the device rule ", quote(text), " is not of the form \"c 189:* rmw\"");
    if (parts[0] != "b") rules.push_back({false, *major_number, *minor_number, parts[2]});
    if (parts[0] != "c") rules.push_back({true, *major_number, *minor_number, parts[2]});
  }
  return rules;
}

Result<std::vector<DeviceRule>> device_rules_for(const std::vector<DeviceNode>& devices, const Strings& more) {
  std::vector<DeviceRule> rules = BERTH_TRY(parse_device_rules(more));
  // Any node may be made, as package scripts expect, but only the listed ones opened. Then ptmx and the terminals.
  rules.insert(rules.end(),
               {{false, any, any, "m"}, {true, any, any, "m"}, {false, 5, 2, "rwm"}, {false, 136, any, "rwm"}});
  for (const DeviceNode& device : devices) {
    rules.push_back({S_ISBLK(device.mode), static_cast<int>(major(device.number)),
                     static_cast<int>(minor(device.number)), device.access});
  }
  return rules;
}

Strings device_allow_lines(const std::vector<DeviceRule>& rules) {
  const auto number = [](int value) { return value == any ? "*" : cat(value); };
  Strings lines;
  for (const DeviceRule& rule : rules)
    lines.push_back(cat(rule.block ? "b " : "c ", number(rule.major), ':', number(rule.minor), ' ', rule.access));
  return lines;
}

Result<> attach_device_filter(int cgroup, const std::vector<DeviceRule>& rules) {
  std::vector<bpf_insn> program;
  for (const DeviceRule& rule : rules) append_rule(program, rule);
  program.push_back(instruction(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0));
  program.push_back(instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0));

  const Fd loaded(bpf(BPF_PROG_LOAD, [&program](bpf_attr& load) {
    load.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    load.insns = reinterpret_cast<uint64_t>(program.data());
    load.insn_cnt = static_cast<uint32_t>(program.size());
    load.license = reinterpret_cast<uint64_t>("Apache-2.0");
  }));
  if (!loaded) return cannot("load the device filter");
  const int attached = bpf(BPF_PROG_ATTACH, [&](bpf_attr& attach) {
    attach.target_fd = cgroup;
    attach.attach_bpf_fd = loaded.get();
    attach.attach_type = BPF_CGROUP_DEVICE;
    attach.attach_flags = BPF_F_ALLOW_MULTI;
  });
  if (attached != 0) return cannot("attach the device filter");
  return {};
}

}  // namespace berth::container
