// SPDX-License-Identifier: Apache-2.0
#include "tests/fuzz/hostile_guest.hpp"

#include <linux/virtio_mmio.h>
#include <sys/mman.h>

#include "plugins/vmm/channel/multiplexer.hpp"
#include "plugins/vmm/devices/block.hpp"
#include "plugins/vmm/devices/entropy.hpp"
#include "plugins/vmm/devices/net.hpp"
#include "plugins/vmm/devices/port.hpp"
#include "plugins/vmm/devices/serial.hpp"
#include "plugins/vmm/devices/transport.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::vmm {
namespace {

constexpr size_t ram_bytes = 8192;
constexpr off_t disk_bytes = 4096;
constexpr uint32_t queue_size = 8;
constexpr uint64_t bytes_per_queue = 256;

/// Reads as zeros once it has run out.
class Script {
 public:
  explicit Script(std::string_view bytes) : left_(bytes) {}
  [[nodiscard]] bool over() const { return left_.empty(); }

  std::string_view bytes(size_t count) {
    const std::string_view taken = left_.substr(0, count);
    left_.remove_prefix(taken.size());
    return taken;
  }
  template <class Number>
  Number next() {
    Number number{};
    bytes(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

 private:
  std::string_view left_;
};

void set_up_queue(Transport& transport, uint32_t queue) {
  const uint32_t start = queue * bytes_per_queue;
  transport.write(VIRTIO_MMIO_QUEUE_SEL, queue);
  transport.write(VIRTIO_MMIO_QUEUE_NUM, queue_size);
  transport.write(VIRTIO_MMIO_QUEUE_DESC_LOW, start);
  transport.write(VIRTIO_MMIO_QUEUE_AVAIL_LOW, start + 128);
  transport.write(VIRTIO_MMIO_QUEUE_USED_LOW, start + 160);
  transport.write(VIRTIO_MMIO_QUEUE_READY, 1);
}

/// A chain that is mostly sound, since blind writes would seldom get past the queue's checks.
void offer_chain(Script& script, const GuestMemory& memory) {
  const uint64_t start = script.next<uint8_t>() % 4 * bytes_per_queue;
  const unsigned count = script.next<uint8_t>() % 4 + 1;
  const unsigned readable = script.next<uint8_t>() % 4;
  for (unsigned index = 0; index < count; ++index) {
    const uint64_t flags = (index + 1 < count ? 1 : 0) | (index >= readable ? 2 : 0);
    const uint64_t address = script.next<uint16_t>() % (ram_bytes + 16);
    const uint64_t length = script.next<uint16_t>() % 1100;
    memory.store(start + uint64_t{16} * index,
                 std::array<uint64_t, 2>{address, length | flags << 32 | uint64_t{index + 1} << 48});
  }
  ++*memory.find(start + 130, 1);
}

int attack_device(Script& script, uint8_t kind) {
  std::vector<char> ram(ram_bytes);
  const GuestMemory memory(ram);
  const SharedFd disk = Fd(::memfd_create("disk", MFD_CLOEXEC));
  SocketPair wire = make_socket_pair((kind == 1 ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK).take();
  if (::ftruncate(disk.get(), disk_bytes) != 0) std::abort();
  std::unique_ptr<Device> device = std::make_unique<Entropy>();
  if (kind == 0) device = std::make_unique<Block>(disk, true);
  if (kind == 1) device = std::make_unique<Net>(std::move(wire.far), "123456");
  if (kind == 2) device = std::make_unique<Port>(std::move(wire.far));
  const auto transport = std::make_unique<Transport>(memory, std::move(device));
  for (uint32_t queue = 0; queue < 4; ++queue) set_up_queue(*transport, queue);

  int finished = 0;
  while (!script.over()) {
    const auto step = script.next<uint8_t>() % 6;
    if (step == 0) {
      const uint64_t offset = script.next<uint8_t>();
      transport->write(offset, script.next<uint32_t>());
    }
    if (step == 1) {
      const size_t at = script.next<uint16_t>() % ram_bytes;
      script.bytes(script.next<uint8_t>() % 32).copy(ram.data() + at, ram_bytes - at);
    }
    if (step == 2) ::send(wire.near.get(), ram.data(), script.next<uint8_t>(), MSG_NOSIGNAL);
    if (step > 3) offer_chain(script, memory);
    if (step > 2 && transport->serve().interrupt) ++finished;
  }
  if (::lseek(disk.get(), 0, SEEK_END) != disk_bytes) std::abort();
  return finished;
}

void attack_serial(Script& script) {
  Serial serial;
  while (!script.over()) {
    const unsigned offset = script.next<uint8_t>() % Serial::ports;
    serial.write(offset, script.next<uint8_t>());
  }
  if (serial.last_lines().size() > 1000) std::abort();
}

void attack_channel(Script& script) {
  SocketPair line = make_socket_pair().take();
  Multiplexer channel(std::move(line.near), 1024);
  channel.add_source(0, open_file("/dev/zero", O_RDONLY).take());
  channel.open_sink(1, {});
  channel.add_waiting_sink(2, "end");
  std::vector<pollfd> nothing;
  while (!script.over() && write_all(line.far.get(), script.bytes(script.next<uint8_t>())) && channel.step(nothing, 0))
    continue;
}

}  // namespace

int play_hostile_guest(std::string_view script_bytes) {
  Script script(script_bytes);
  const uint8_t kind = script.next<uint8_t>() % 6;
  if (kind == 4) attack_serial(script);
  if (kind == 5) attack_channel(script);
  return kind < 4 ? attack_device(script, kind) : 0;
}

}  // namespace berth::vmm

namespace berth::fuzz {
namespace {

/// Frames of the channel, each with a message that a guest's agent or its monitor sends.
Strings guest_seeds() {
  Strings seeds{"", "\1", "\2", "\3", "\4"};
  for (const vmm::Message& message :
       {vmm::Message{.exit = ExitRecord{}}, vmm::Message{.resize = TerminalSize{}}, vmm::Message{.exec = ExecRequest{}},
        vmm::Message{.usage = StatsReply{}}, vmm::Message{.order = vmm::GuestOrder{}}}) {
    const std::string text = to_json(message).text();
    const std::array<uint32_t, 3> head{0, 0, static_cast<uint32_t>(text.size())};
    const std::string frame = std::string(reinterpret_cast<const char*>(head.data()), sizeof head) + text;
    std::string& seed = seeds.emplace_back("\5");
    for (size_t at = 0; at < frame.size(); at += UINT8_MAX) seed += with_choice(UINT8_MAX, frame.substr(at, UINT8_MAX));
  }
  return seeds;
}

}  // namespace

const Target guest{"guest", [](std::string_view input) { vmm::play_hostile_guest(input); }, guest_seeds};

}  // namespace berth::fuzz
