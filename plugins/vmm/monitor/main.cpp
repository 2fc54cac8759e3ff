// SPDX-License-Identifier: Apache-2.0
// berth-vmm: the monitor of one virtual machine. A keeper starts it in new namespaces, as a launcher.
#include <linux/if_tun.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "plugins/vmm/devices/block.hpp"
#include "plugins/vmm/devices/entropy.hpp"
#include "plugins/vmm/devices/net.hpp"
#include "plugins/vmm/devices/port.hpp"
#include "plugins/vmm/monitor/jail.hpp"
#include "plugins/vmm/monitor/layout.hpp"
#include "plugins/vmm/monitor/linux_boot.hpp"
#include "plugins/vmm/monitor/sessions.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth::vmm {
namespace {

constexpr int plugin_fd = first_passed_fd;

/// Raw, since the guest has a terminal of its own. This one carries bytes and changes of size.
Result<SharedFd> hand_over_terminal(const TerminalSize& size) {
  Terminal terminal = BERTH_TRY(open_terminal(size));
  termios modes{};
  ::tcgetattr(terminal.slave.get(), &modes);
  ::cfmakeraw(&modes);
  ::tcsetattr(terminal.slave.get(), TCSANOW, &modes);
  BERTH_TRY(take_terminal(terminal.slave.get()));
  BERTH_TRY(send_with_descriptors(start_report_fd, "terminal", std::array{terminal.master.get()}));
  return std::move(terminal.slave);
}

Result<> add_devices(Machine& machine, const MonitorOrder& order, Fd channel) {
  BERTH_TRY(machine.add(std::make_unique<Port>(std::move(channel))));
  BERTH_TRY(machine.add(std::make_unique<Entropy>()));
  for (const Disk& disk : order.disks) BERTH_TRY(machine.add(std::make_unique<Block>(disk.file, disk.durable)));
  if (!order.tap) return {};
  if (::ioctl(order.tap.get(), TUNSETVNETHDRSZ, &Net::header_bytes) != 0) return cannot("set up the tap");
  set_nonblocking(order.tap.get());
  return machine.add(std::make_unique<Net>(order.tap, parse_mac(order.mac)));
}

Result<std::unique_ptr<Sessions>> boot(Fd signals) {
  const auto order = BERTH_TRY(receive_as<MonitorOrder>(plugin_fd).within("the instance's start was interrupted"));
  for (const SharedFd& tasks : order.cgroup_tasks) BERTH_TRY(write_all(tasks.get(), "0").within("joining a cgroup"));
  SocketPair channel = BERTH_TRY(make_socket_pair());
  Machine* machine = BERTH_TRY(Machine::create(order.memory_bytes, order.cpus));
  BERTH_TRY(add_devices(*machine, order, std::move(channel.far)));
  const SharedFd terminal = order.guest.start.tty ? BERTH_TRY(hand_over_terminal(*order.guest.start.tty)) : SharedFd();
  BERTH_TRY(give_up_privileges(order.user));
  BERTH_TRY(machine->prepare(
      BERTH_TRY(load_linux(machine->memory(), order.kernel.get(), order.initramfs.get(), order.kernel_arguments))));
  machine->make_threads();
  BERTH_TRY(restrict_system_calls());
  machine->start();
  return std::make_unique<Sessions>(*machine, std::move(channel.near), order, terminal, std::move(signals));
}

/// Runs a few instructions as a kernel would. A /dev/kvm that only interprets privileged code opens like any other, and
/// then takes most of a minute to fail at booting one.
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
              stopped ? machine->why_stopped() : "the guest is far too slow");
}

int run(std::string_view argument) {
  if (argument == "--version") return write_all(STDOUT_FILENO, "berth-vmm " BERTH_VERSION "\n") ? 0 : 1;
  if (argument == self_test_command) {
    const auto tested = test_kvm();
    if (!tested) (void)write_all(STDOUT_FILENO, tested.error().message);
    ::_exit(tested ? 0 : 1);
  }
  // Outside a fresh PID namespace there is no fresh mount namespace either.
  if (::getpid() != 1) return write_all(STDERR_FILENO, "berth-vmm is started by berth's microVM backend\n") ? 2 : 1;
  // Making another arena would read files, which the filter forbids.
  ::mallopt(M_ARENA_MAX, 1);
  const sigset_t all = block_signals();
  const auto sessions = boot(Fd(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)));
  if (!sessions) fail_launch(exit_launch_failed, sessions.error().message, plugin_fd);
  (*sessions)->run();
}

}  // namespace
}  // namespace berth::vmm

// Its argument is otherwise only for people who read `ps`.
int main(int argc, char** argv) { return berth::vmm::run(argc == 2 ? argv[1] : ""); }
