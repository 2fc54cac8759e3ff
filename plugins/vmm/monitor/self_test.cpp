#include "plugins/vmm/monitor/self_test.hpp"

#include "plugins/vmm/monitor/layout.hpp"
#include "plugins/vmm/monitor/machine.hpp"

namespace berth::vmm {

Result<> test_kvm() {
  using namespace std::chrono_literals;
  constexpr std::array<uint8_t, 24> program{
      0xb9, 0x00, 0x00, 0x40, 0x00,  // mov ecx, 4194304
      0xff, 0xc9,                    // again: dec ecx
      0xf3, 0x0f, 0xb8, 0xc1,        // popcnt eax, ecx (which KVM's interpreter lacks)
      0x85, 0xc9,                    // test ecx, ecx
      0x75, 0xf6,                    // jnz again
      0x66, 0xba, 0xf8, 0x03,        // mov dx, the serial port
      0xb0, 'Y',                     // mov al, 'Y'
      0xee,                          // out dx, al
      0x0f, 0x0b,                    // ud2, which with no handlers stops the guest
  };
  Machine* machine = BERTH_TRY(Machine::create(int64_t{2} << 20, 1));
  machine->memory().store(layout::extended_start, program);
  BERTH_TRY(machine->prepare(layout::extended_start));
  machine->make_threads();
  machine->start();
  const bool stopped = static_cast<bool>(Deadline::in(5s).wait(machine->stopped()));
  if (machine->serial().last_lines() == "Y") return {};
  return fail(Status::unavailable, "/dev/kvm cannot run a guest's kernel, since ",
              stopped ? machine->why_stopped() : "it is far too slow");
}

}  // namespace berth::vmm
