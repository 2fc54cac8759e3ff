// SPDX-License-Identifier: Apache-2.0
#include <linux/virtio_blk.h>
#include <linux/virtio_console.h>
#include <linux/virtio_mmio.h>

#include "core/policy/services/status.hpp"
#include "plugins/vmm/channel/multiplexer.hpp"
#include "plugins/vmm/devices/block.hpp"
#include "plugins/vmm/devices/entropy.hpp"
#include "plugins/vmm/devices/net.hpp"
#include "plugins/vmm/devices/port.hpp"
#include "plugins/vmm/devices/serial.hpp"
#include "plugins/vmm/devices/transport.hpp"
#include "plugins/vmm/ext4.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "tests/fuzz/hostile_guest.hpp"
#include "tests/unit/testing.hpp"

namespace berth::vmm {
namespace {

/// A guest's driver, with a page of rings for each queue.
class Driver {
 public:
  struct Descriptor {
    uint64_t address;
    uint32_t length;
    uint16_t flags;
    uint16_t next;
  };
  static constexpr uint16_t more = 1;
  static constexpr uint16_t writable = 2;
  static constexpr uint64_t data = 0x8000;
  static constexpr uint64_t ram_bytes = 0x10000;

  explicit Driver(std::unique_ptr<Device> device)
      : transport_(std::make_unique<Transport>(memory_, std::move(device))) {
    for (uint32_t queue = 0; queue < 4; ++queue) {
      const std::map<uint64_t, uint32_t> layout{{VIRTIO_MMIO_QUEUE_SEL, queue},
                                                {VIRTIO_MMIO_QUEUE_NUM, 8},
                                                {VIRTIO_MMIO_QUEUE_DESC_LOW, queue << 12},
                                                {VIRTIO_MMIO_QUEUE_AVAIL_LOW, queue << 12 | 0x400},
                                                {VIRTIO_MMIO_QUEUE_USED_LOW, queue << 12 | 0x800}};
      for (const auto& [offset, value] : layout) transport_->write(offset, value);
      transport_->write(VIRTIO_MMIO_QUEUE_READY, 1);
    }
  }

  bool offer(uint64_t queue, const std::vector<Descriptor>& chain) {
    std::memcpy(&ram_[queue << 12], chain.data(), chain.size() * sizeof(Descriptor));
    ++ram_[queue << 12 | 0x402];
    return serve();
  }
  /// Whether anything was finished.
  bool serve() { return transport_->serve().interrupt; }

  /// Whether a request is finished that reads `request`, and can write `room` bytes, which answer() then gives.
  bool ask(uint64_t queue, std::string_view request, uint32_t room) {
    request.copy(&ram_[data], request.size());
    return offer(queue, {{data, static_cast<uint32_t>(request.size()), more, 1}, {data + 0x4000, room, writable, 0}});
  }
  [[nodiscard]] std::string answer(size_t size) const { return {&ram_[data + 0x4000], size}; }

 private:
  std::vector<char> ram_ = std::vector<char>(ram_bytes);
  GuestMemory memory_{ram_};
  std::unique_ptr<Transport> transport_;
};

TEST(Virtqueue, AChainThatBreaksARuleStopsItsQueue) {
  using Chain = std::vector<Driver::Descriptor>;
  const Chain sound{{Driver::data, 16, Driver::writable, 0}};
  for (const Chain& broken : {Chain{{Driver::data, 16, Driver::more, 0}}, Chain{{Driver::data, 16, Driver::more, 8}},
                              Chain{{Driver::ram_bytes - 1, 2, Driver::writable, 0}},
                              Chain{{UINT64_MAX, 2, Driver::writable, 0}}, Chain{{Driver::data, 16, 4, 0}},
                              Chain{{Driver::data, 1, Driver::writable | Driver::more, 1}, {Driver::data, 1, 0, 0}}}) {
    Driver driver(std::make_unique<Entropy>());
    EXPECT_TRUE(driver.offer(0, sound));
    EXPECT_FALSE(driver.offer(0, broken));
    EXPECT_FALSE(driver.offer(0, sound));
  }
}

TEST(Virtqueue, RandomGuestsDoNoHarm) {
  Dice dice;
  int finished = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string script(200, '\0');
    for (char& byte : script) byte = static_cast<char>(dice.below(256));
    finished += play_hostile_guest(script);
  }
  EXPECT_GT(finished, 1000);
}

std::string disk_request(uint32_t type, uint64_t sector, std::string_view payload = {}) {
  return cat(bytes_of(virtio_blk_outhdr{.type = type, .sector = sector}), payload);
}

char status_of(Driver& driver, const std::string& request) {
  return driver.ask(0, request, 1) ? driver.answer(1)[0] : '?';
}

TEST(Block, ReadsAndWritesWithinTheDiskAlone) {
  const TemporaryFolder folder;
  ok(write_file(folder / "disk", std::string(1024, 'a')));
  const std::string sector(512, 'b');
  Driver driver(std::make_unique<Block>(ok(open_file(folder / "disk", O_RDWR)), true));
  EXPECT_EQ(status_of(driver, disk_request(VIRTIO_BLK_T_OUT, 1, sector)), VIRTIO_BLK_S_OK);
  EXPECT_EQ(status_of(driver, disk_request(VIRTIO_BLK_T_FLUSH, 0)), VIRTIO_BLK_S_OK);
  for (const uint64_t outside : {uint64_t{2}, uint64_t{1} << 55, UINT64_MAX}) {
    EXPECT_EQ(status_of(driver, disk_request(VIRTIO_BLK_T_OUT, outside, sector)), VIRTIO_BLK_S_IOERR);
  }
  ASSERT_TRUE(driver.ask(0, disk_request(VIRTIO_BLK_T_IN, 0), 1025));
  EXPECT_EQ(driver.answer(1025), cat(std::string(512, 'a'), sector, '\0'));
  Driver reader(std::make_unique<Block>(ok(open_file(folder / "disk", O_RDONLY)), true));
  EXPECT_EQ(status_of(reader, disk_request(VIRTIO_BLK_T_OUT, 0, sector)), VIRTIO_BLK_S_IOERR);
  EXPECT_EQ(ok(read_file(folder / "disk")), std::string(512, 'a') + sector);
}

TEST(Block, AFlushIsAcknowledgedOnlyOnceTheFileIsSynced) {
  // A pipe cannot be synced.
  for (const bool durable : {true, false}) {
    Driver driver(std::make_unique<Block>(ok(make_pipe()).write, durable));
    EXPECT_EQ(status_of(driver, disk_request(VIRTIO_BLK_T_FLUSH, 0)), durable ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
  }
}

TEST(Net, CarriesFramesBothWaysAndWaitsForOne) {
  SocketPair tap = ok(make_socket_pair(SOCK_DGRAM | SOCK_NONBLOCK));
  Driver driver(std::make_unique<Net>(std::move(tap.far), "123456"));
  const std::string header(Net::header_bytes, '\0');
  EXPECT_TRUE(driver.ask(1, header + "out", 0));
  std::array<char, 64> sent{};
  EXPECT_EQ(std::string(sent.data(), ::read(tap.near.get(), sent.data(), sent.size())), header + "out");
  EXPECT_FALSE(driver.ask(0, {}, 100));
  ok(write_all(tap.near.get(), header + "in"));
  EXPECT_TRUE(driver.serve());
  EXPECT_EQ(driver.answer(14), cat(header.substr(2), '\1', '\0', "in"));
}

TEST(Port, HoldsInputBackUntilTheGuestOpensIt) {
  SocketPair line = ok(make_socket_pair());
  Driver driver(std::make_unique<Port>(std::move(line.far)));
  ok(write_all(line.near.get(), "early"));
  EXPECT_FALSE(driver.ask(0, {}, 100));
  EXPECT_TRUE(driver.ask(3, bytes_of(virtio_console_control{0, VIRTIO_CONSOLE_PORT_OPEN, 1}), 0));
  EXPECT_EQ(driver.answer(5), "early");
}

TEST(Serial, ShowsTheCauseOfAPanicAndNoControlCharacters) {
  Serial serial;
  for (const char byte : std::string("1\n2\n3\n4\n\x1b[2J\r\nKernel panic - why\r\nbacktrace\n")) serial.write(0, byte);
  const std::string shown = serial.last_lines();
  EXPECT_TRUE(shown.starts_with("2 | 3") && shown.ends_with("| Kernel panic - why")) << shown;
  EXPECT_EQ(shown.find('\x1b'), std::string::npos);
}

TEST(Multiplexer, AStreamThatIsNotReadHoldsUpNoOther) {
  SocketPair line = ok(make_socket_pair());
  Multiplexer host(std::move(line.near), 1024);
  Multiplexer guest(std::move(line.far), 1024);
  const TemporaryFolder folder;
  const std::string text(1 << 20, 'x');
  ok(write_file(folder / "in", text));
  Pipe unread = ok(make_pipe());
  guest.add_source(stream_of(0, 1), ok(open_file("/dev/zero", O_RDONLY)));
  host.open_sink(stream_of(0, 1), std::move(unread.write));
  guest.add_source(stream_of(1, 1), ok(open_file(folder / "in", O_RDONLY)));
  host.open_sink(stream_of(1, 1), ok(open_file(folder / "out", O_WRONLY | O_CREAT)));
  std::vector<pollfd> nothing;
  for (int steps = 0; steps < 1000 && host.has_output(1); ++steps) {
    ok(guest.step(nothing, 0));
    ok(host.step(nothing, 0));
  }
  EXPECT_TRUE(ok(read_file(folder / "out")) == text);
  EXPECT_EQ(std::pair(host.has_output(0), host.has_output(1)), std::pair(true, false));
}

TEST(Multiplexer, InputThatArrivesWithTheMessageThatOpensItsStreamIsKept) {
  SocketPair line = ok(make_socket_pair());
  Multiplexer host(std::move(line.near), 1024);
  Multiplexer guest(std::move(line.far), 1024);
  const TemporaryFolder folder;
  host.send({.release = true});
  host.add_source(stream_of(0, 0), ok(memory_file("typed early")));
  std::vector<pollfd> nothing;
  for (int steps = 0; steps < 4; ++steps) ok(host.step(nothing, 0));
  ASSERT_EQ(ok(guest.step(nothing, 0)).size(), 1U);
  guest.open_sink(stream_of(0, 0), ok(open_file(folder / "in", O_WRONLY | O_CREAT)));
  ok(guest.step(nothing, 1000));
  EXPECT_EQ(ok(read_file(folder / "in")), "typed early");
}

TEST(Ext4, ADiskOfAnyTreePassesTheFileSystemsOwnCheck) {
  const TemporaryFolder folder;
  ok(make_folders(folder / "tree/a/b"));
  for (int i = 0; i < 400; ++i)
    ok(write_file(folder / cat("tree/a/", std::string(i % 100, 'n'), i), std::string(size_t{100} * i, 'x')));
  ASSERT_EQ(::link((folder / "tree/a/0").c_str(), (folder / "tree/twin").c_str()), 0);
  ASSERT_EQ(::symlink(std::string(200, 'l').c_str(), (folder / "tree/long").c_str()), 0);
  ASSERT_EQ(::mkfifo((folder / "tree/pipe").c_str(), 0600), 0);
  for (const bool durable : {true, false}) {
    const std::string disk = folder / cat("disk", durable ? 1 : 0);
    ok(write_ext4(disk, {durable ? int64_t{1} << 30 : 0, durable, {{"data", folder / "tree"}, {"empty", ""}}}, {}));
    ok(run_trial({"/sbin/e2fsck", "-fn", disk}, {}));
  }
}

}  // namespace
}  // namespace berth::vmm
