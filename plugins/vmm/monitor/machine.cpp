// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/machine.hpp"

#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <thread>

#include "plugins/vmm/monitor/acpi.hpp"
#include "plugins/vmm/monitor/layout.hpp"

namespace berth::vmm {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

/// Aligned, so that the guest gets huge pages where the node allows them.
Result<std::span<char>> allocate_ram(size_t bytes) {
  bytes = (bytes + huge_page - 1) / huge_page * huge_page;
  size_t room = bytes + huge_page;
  void* start = ::mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return cannot("allocate the guest's memory");
  std::align(huge_page, bytes, start, room);
  ::madvise(start, bytes, MADV_HUGEPAGE);
  ::madvise(start, bytes, MADV_DONTDUMP);
  return std::span(static_cast<char*>(start), bytes);
}

}  // namespace

Result<Machine*> Machine::create(int64_t memory_bytes, int cpus) {
  const Fd kvm = BERTH_TRY(open_file("/dev/kvm", O_RDWR));
  Fd vm(static_cast<int>(TEMP_FAILURE_RETRY(::ioctl(kvm.get(), KVM_CREATE_VM, 0))));
  if (!vm) return cannot("make a virtual machine");
  std::unique_ptr<Machine> machine(new Machine(std::move(vm), BERTH_TRY(allocate_ram(memory_bytes)),
                                               BERTH_TRY(Flag::create()), BERTH_TRY(Flag::create())));
  const GuestMemory& memory = machine->memory_;
  BERTH_TRY(machine->map(0, memory.low().data(), memory.low().size()));
  if (!memory.high().empty())
    BERTH_TRY(machine->map(GuestMemory::high_start, memory.high().data(), memory.high().size()));
  if (::ioctl(machine->vm_.get(), KVM_SET_TSS_ADDR, layout::task_state) != 0 ||
      ::ioctl(machine->vm_.get(), KVM_CREATE_IRQCHIP, 0) != 0)
    return cannot("make the guest's interrupt controllers");
  for (int index = 0; index < cpus; ++index)
    machine->processors_.push_back(BERTH_TRY(Processor::create(kvm.get(), machine->vm_.get(), index)));
  return machine.release();
}

Result<> Machine::map(uint64_t address, const void* start, size_t size, uint32_t flags) {
  const kvm_userspace_memory_region region{regions_++, flags, address, size, reinterpret_cast<uint64_t>(start)};
  if (::ioctl(vm_.get(), KVM_SET_USER_MEMORY_REGION, &region) != 0) return cannot("give the guest its memory");
  return {};
}

Result<> Machine::catch_writes(uint64_t address, const Flag& flag) const {
  const kvm_ioeventfd event{.addr = address, .len = 4, .fd = flag.fd()};
  if (::ioctl(vm_.get(), KVM_IOEVENTFD, &event) != 0) return cannot("connect a device's register");
  return {};
}

Result<> Machine::add(std::unique_ptr<Device> device) {
  const uint64_t address = layout::address_of_device(slots_.size());
  const uint32_t pin = layout::interrupt_of_device(slots_.size());
  const Flag notified = BERTH_TRY(Flag::create());
  const Flag interrupt = BERTH_TRY(Flag::create());
  const Slot& slot =
      slots_.emplace_back(Slot{std::make_unique<Transport>(memory_, std::move(device)), notified, interrupt});
  BERTH_TRY(map(address, slot.transport->page(), Transport::page_bytes, KVM_MEM_READONLY));
  BERTH_TRY(catch_writes(address + Transport::notify_register, slot.notified));
  BERTH_TRY(catch_writes(address + Transport::acknowledge_register, unheard_));
  const kvm_irqfd line{.fd = static_cast<uint32_t>(slot.interrupt.fd()), .gsi = pin};
  if (::ioctl(vm_.get(), KVM_IRQFD, &line) != 0) return cannot("connect a device's interrupt");
  return {};
}

Result<> Machine::prepare(uint64_t entry) {
  const std::string tables = acpi_tables(static_cast<int>(processors_.size()), slots_.size());
  tables.copy(memory_.find(layout::acpi, tables.size()), tables.size());
  return processors_.front().start_at(memory_, entry);
}

void Machine::serve(const Slot& slot) {
  for (int awaited = -1;;) {
    std::array<pollfd, 2> watched{{{slot.notified.fd(), POLLIN, 0}, {awaited, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) slot.notified.lower();
    const Transport::Served served = slot.transport->serve();
    if (served.interrupt) slot.interrupt.raise();
    awaited = served.awaited;
  }
}

void Machine::run(const Processor& processor) {
  go_.wait();
  std::string why = processor.run(*this);
  {
    const std::lock_guard lock(mutex_);
    if (why_stopped_.empty()) why_stopped_ = std::move(why);
  }
  stopped_.raise();
  for (;;) ::poll(nullptr, 0, -1);
}

void Machine::make_threads() {
  const auto begun = std::make_shared<std::latch>(slots_.size() + processors_.size());
  const auto spawn = [&begun](auto work) {
    std::thread([begun, work] {
      begun->count_down();
      work();
    }).detach();
  };
  for (const Slot& slot : slots_) spawn([&slot] { serve(slot); });
  for (const Processor& processor : processors_) spawn([this, &processor] { run(processor); });
  begun->wait();
}

std::string Machine::why_stopped() const {
  const std::lock_guard lock(mutex_);
  return why_stopped_;
}

void Machine::write_port(uint16_t port, uint8_t value) {
  if (const unsigned offset = port - Serial::first_port; offset < Serial::ports) serial_.write(offset, value);
}

uint8_t Machine::read_port(uint16_t port) {
  const unsigned offset = port - Serial::first_port;
  return offset < Serial::ports ? Serial::read(offset) : 0xff;
}

void Machine::write_register(uint64_t address, uint32_t value) {
  const uint64_t index = (address - layout::devices) / Transport::page_bytes;
  if (index < slots_.size()) slots_[index].transport->write(address % Transport::page_bytes, value);
}

}  // namespace berth::vmm
