// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/processor.hpp"

#include <asm/processor-flags.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "plugins/vmm/monitor/layout.hpp"

namespace berth::vmm {
namespace {

constexpr uint64_t page = 4096;

/// KVM's lists are a count, padding, and then entries.
template <class Entry, size_t capacity>
struct List {
  uint32_t count = capacity;
  uint32_t padding = 0;
  std::array<Entry, capacity> entries{};
};

// In C++ some releases of the kernel's headers give those lists the wrong size, and so these requests the wrong number.
constexpr unsigned long get_supported_features = _IOWR(KVMIO, 0x05, uint64_t);
constexpr unsigned long set_model_registers = _IOW(KVMIO, 0x89, uint64_t);
constexpr unsigned long set_feature_leaves = _IOW(KVMIO, 0x90, uint64_t);

/// Each processor is a package of its own, and none offers virtualisation.
void tailor(kvm_cpuid_entry2& leaf, uint32_t index, bool has_deadline_timer) {
  constexpr uint32_t vmx = 1U << 5;
  constexpr uint32_t deadline_timer = 1U << 24;
  constexpr uint32_t hypervisor = 1U << 31;
  constexpr uint32_t hyperthreading = 1U << 28;
  constexpr uint32_t amd_svm_and_topology = 1U << 1 | 1U << 2 | 1U << 22;
  switch (leaf.function) {
    case 1:
      leaf.ebx = (leaf.ebx & 0xffff) | 1U << 16 | index << 24;
      leaf.ecx = (leaf.ecx & ~vmx) | hypervisor | (has_deadline_timer ? deadline_timer : 0);
      leaf.edx &= ~hyperthreading;
      break;
    case 4: leaf.eax &= 0x3fff; break;
    case 0xb:
    case 0x1f: leaf = {leaf.function, leaf.index, leaf.flags, 0, 0, leaf.index, index}; break;
    case 0x80000001: leaf.ecx &= ~amd_svm_and_topology; break;
    case 0x80000008: leaf.ecx = 0; break;
    default: break;
  }
}

Result<> set_features(int kvm, int processor, int index) {
  const auto leaves = std::make_unique<List<kvm_cpuid_entry2, 256>>();
  if (::ioctl(kvm, get_supported_features, leaves.get()) != 0) return cannot("ask KVM for the processor's features");
  const bool has_deadline_timer = ::ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_TSC_DEADLINE_TIMER) > 0;
  for (kvm_cpuid_entry2& leaf : leaves->entries) tailor(leaf, index, has_deadline_timer);
  if (::ioctl(processor, set_feature_leaves, leaves.get()) != 0) return cannot("set the processor's features");
  // What firmware would do: all memory is write-back, and fast string instructions are on.
  List<kvm_msr_entry, 2> registers{.entries = {{{.index = 0x2ff, .data = 0x806}, {.index = 0x1a0, .data = 1}}}};
  if (::ioctl(processor, set_model_registers, &registers) < 0) return cannot("set the processor's registers");
  return {};
}

void map_one_to_one(const GuestMemory& memory) {
  constexpr uint64_t present_writable = 3;
  constexpr uint64_t large = 0x80;
  constexpr uint64_t gigabytes = 4;
  memory.store(layout::page_tables, (layout::page_tables + page) | present_writable);
  for (uint64_t i = 0; i < gigabytes; ++i)
    memory.store(layout::page_tables + page + 8 * i, (layout::page_tables + (2 + i) * page) | present_writable);
  for (uint64_t i = 0; i < gigabytes * 512; ++i)
    memory.store(layout::page_tables + 2 * page + 8 * i, i << 21 | large | present_writable);
}

void serve_port(kvm_run& state, Bus& bus) {
  auto* data = reinterpret_cast<uint8_t*>(&state) + state.io.data_offset;
  for (size_t i = 0; i < size_t{state.io.size} * state.io.count; ++i) {
    const auto port = static_cast<uint16_t>(state.io.port + i % state.io.size);
    if (state.io.direction == KVM_EXIT_IO_OUT) bus.write_port(port, data[i]);
    if (state.io.direction == KVM_EXIT_IO_IN) data[i] = bus.read_port(port);
  }
}

void serve_memory(kvm_run& state, Bus& bus) {
  uint32_t value = 0;
  std::memcpy(&value, state.mmio.data, sizeof value);
  if (state.mmio.is_write != 0 && state.mmio.len == sizeof value) bus.write_register(state.mmio.phys_addr, value);
  if (state.mmio.is_write == 0) std::memset(state.mmio.data, 0xff, sizeof state.mmio.data);
}

}  // namespace

Result<Processor> Processor::create(int kvm, int vm, int index) {
  Processor processor;
  processor.fd_.reset(::ioctl(vm, KVM_CREATE_VCPU, index));
  if (!processor.fd_) return cannot("make a virtual processor");
  void* state = ::mmap(nullptr, ::ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), PROT_READ | PROT_WRITE, MAP_SHARED,
                       processor.fd_.get(), 0);
  if (state == MAP_FAILED) return cannot("map a virtual processor");
  processor.state_ = static_cast<kvm_run*>(state);
  BERTH_TRY(set_features(kvm, processor.fd_.get(), index));
  return processor;
}

Result<> Processor::start_at(const GuestMemory& memory, uint64_t entry) const {
  constexpr uint64_t long_mode_enabled_and_active = 0x500;
  // The boot protocol wants flat code at selector 0x10, and flat data at 0x18.
  constexpr std::array<uint64_t, 4> descriptors{0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff};
  memory.store(layout::gdt, descriptors);
  map_one_to_one(memory);

  kvm_sregs special{};
  if (::ioctl(fd_.get(), KVM_GET_SREGS, &special) != 0) return cannot("read the processor's registers");
  special.cs = {.limit = UINT32_MAX, .selector = 0x10, .type = 0xb, .present = 1, .s = 1, .l = 1, .g = 1};
  special.ds = special.es = special.ss = special.fs =
      special.gs = {.limit = UINT32_MAX, .selector = 0x18, .type = 3, .present = 1, .db = 1, .s = 1, .g = 1};
  special.gdt = {layout::gdt, sizeof descriptors - 1};
  special.idt = {};
  special.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_PG;
  special.cr3 = layout::page_tables;
  special.cr4 = X86_CR4_PAE;
  special.efer = long_mode_enabled_and_active;
  const kvm_regs general{
      .rsi = layout::boot_parameters, .rsp = layout::stack_top, .rip = entry, .rflags = X86_EFLAGS_FIXED};
  if (::ioctl(fd_.get(), KVM_SET_SREGS, &special) != 0 || ::ioctl(fd_.get(), KVM_SET_REGS, &general) != 0)
    return cannot("set the processor's registers");
  return {};
}

std::string Processor::run(Bus& bus) const {
  for (;;) {
    if (::ioctl(fd_.get(), KVM_RUN, 0) != 0) {
      if (errno == EINTR || errno == EAGAIN) continue;
      return cannot("run the guest").message;
    }
    switch (state_->exit_reason) {
      case KVM_EXIT_IO: serve_port(*state_, bus); break;
      case KVM_EXIT_MMIO: serve_memory(*state_, bus); break;
      case KVM_EXIT_SHUTDOWN: return "the guest crashed";
      case KVM_EXIT_INTERNAL_ERROR: return "KVM could not carry out one of the guest's instructions";
      default: return cat("KVM stopped the guest for reason ", state_->exit_reason);
    }
  }
}

}  // namespace berth::vmm
