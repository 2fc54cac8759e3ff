// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

#include "plugins/vmm/devices/guest_memory.hpp"

struct kvm_run;

namespace berth::vmm {

/// What a processor's accesses reach, when KVM does not handle them itself.
class Bus {
 public:
  virtual ~Bus() = default;
  virtual void write_port(uint16_t port, uint8_t value) = 0;
  virtual uint8_t read_port(uint16_t port) = 0;
  virtual void write_register(uint64_t address, uint32_t value) = 0;
};

class Processor {
 public:
  static Result<Processor> create(int kvm, int vm, int index);

  /// For the first one: in 64-bit mode, with the first 4 GiB mapped one to one. The kernel starts the others.
  Result<> start_at(const GuestMemory& memory, uint64_t entry) const;
  /// Runs until the guest stops, and says why.
  std::string run(Bus& bus) const;

 private:
  Fd fd_;
  kvm_run* state_ = nullptr;
};

}  // namespace berth::vmm
