// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <latch>

#include "plugins/vmm/devices/serial.hpp"
#include "plugins/vmm/devices/transport.hpp"
#include "plugins/vmm/monitor/processor.hpp"
#include "support/files.hpp"

namespace berth::vmm {

/// A virtual machine. Its threads never end, so neither may it: the process exits instead.
class Machine : Bus {
 public:
  static Result<Machine*> create(int64_t memory_bytes, int cpus);

  [[nodiscard]] const GuestMemory& memory() const { return memory_; }
  [[nodiscard]] const Serial& serial() const { return serial_; }
  Result<> add(std::unique_ptr<Device> device);
  /// Describes the devices to the guest, and readies its first processor.
  Result<> prepare(uint64_t entry);

  /// Makes a thread for each processor and device, and waits until all are idle.
  void make_threads();
  void start() { go_.count_down(); }

  /// Readable once the guest has stopped.
  [[nodiscard]] int stopped() const { return stopped_.fd(); }
  [[nodiscard]] std::string why_stopped() const;

 private:
  struct Slot {
    std::unique_ptr<Transport> transport;
    Flag notified;
    Flag interrupt;
  };

  Machine(Fd vm, std::span<char> ram, Flag stopped, Flag unheard)
      : vm_(std::move(vm)), memory_(ram), stopped_(std::move(stopped)), unheard_(std::move(unheard)) {}
  Result<> map(uint64_t address, const void* start, size_t size, uint32_t flags = 0);
  Result<> catch_writes(uint64_t address, const Flag& flag) const;
  [[noreturn]] static void serve(const Slot& slot);
  void run(const Processor& processor);

  void write_port(uint16_t port, uint8_t value) override;
  uint8_t read_port(uint16_t port) override;
  void write_register(uint64_t address, uint32_t value) override;

  Fd vm_;
  GuestMemory memory_;
  uint32_t regions_ = 0;
  Serial serial_;
  std::vector<Slot> slots_;
  std::vector<Processor> processors_;
  std::latch go_{1};
  Flag stopped_;
  Flag unheard_;
  mutable std::mutex mutex_;
  std::string why_stopped_;
};

}  // namespace berth::vmm
