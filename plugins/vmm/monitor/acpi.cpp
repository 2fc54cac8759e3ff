// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/acpi.hpp"

#include <berth/result.hpp>
#include <numeric>

#include "plugins/vmm/monitor/layout.hpp"

namespace berth::vmm {
namespace {

constexpr std::string_view maker = "BERTH ";
constexpr size_t header_bytes = 36;

/// Little-endian.
std::string number(uint64_t value, size_t bytes) {
  std::string text;
  for (size_t i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

char checksum(std::string_view bytes) { return static_cast<char>(-std::accumulate(bytes.begin(), bytes.end(), 0)); }

std::string table(std::string_view signature, int revision, const std::string& body) {
  std::string whole = cat(signature, number(header_bytes + body.size(), 4), number(revision, 2), maker, "BERTHVMM",
                          number(1, 4), "BRTH", number(1, 4), body);
  whole[9] = checksum(whole);
  return whole;
}

/// An AML object with a length, which counts its own three bytes.
std::string package(std::string_view opcode, const std::string& content) {
  const size_t length = content.size() + 3;
  return cat(opcode, number(0x80 | (length & 0xf), 1), number(length >> 4, 2), content);
}

std::string virtio_device(size_t index) {
  constexpr char name_op = 0x08;
  constexpr char byte_prefix = 0x0a;
  constexpr char string_prefix = 0x0d;
  constexpr int edge_triggered_shared_consumer = 0x0b;
  const std::string memory =
      cat("\x86", number(9, 2), number(1, 1), number(layout::address_of_device(index), 4), number(4096, 4));
  const std::string interrupt = cat("\x89", number(6, 2), number(edge_triggered_shared_consumer, 1), number(1, 1),
                                    number(layout::interrupt_of_device(index), 4));
  const std::string resources = cat(memory, interrupt, number(0x79, 2));
  return package("\x5b\x82", cat('V', 100 + index, name_op, "_HID", string_prefix, "LNRO0005", '\0', name_op, "_UID",
                                 byte_prefix, number(index, 1), name_op, "_CRS",
                                 package("\x11", cat(byte_prefix, number(resources.size(), 1), resources))));
}

std::string devices_table(size_t devices) {
  std::string scope = "\\_SB_";
  for (size_t index = 0; index < devices; ++index) scope += virtio_device(index);
  return table("DSDT", 2, package("\x10", scope));
}

std::string fixed_table(uint64_t devices_address) {
  constexpr uint16_t no_vga_msi_or_clock = 1 << 2 | 1 << 3 | 1 << 5;
  constexpr uint32_t reduced_hardware_with_no_buttons = 1 << 20 | 1 << 4 | 1 << 5;
  std::string whole(276, '\0');
  whole.replace(109, 2, number(no_vga_msi_or_clock, 2));
  whole.replace(112, 4, number(reduced_hardware_with_no_buttons, 4));
  whole.replace(140, 8, number(devices_address, 8));
  return table("FACP", 6, whole.substr(header_bytes));
}

std::string interrupts_table(int cpus) {
  std::string body = number(layout::local_apic, 8);
  for (int cpu = 0; cpu < cpus; ++cpu)
    body += cat(number(0, 1), number(8, 1), number(cpu, 1), number(cpu, 1), number(1, 4));
  return table("APIC", 5, cat(body, number(1, 1), number(12, 1), number(0, 2), number(layout::io_apic, 8)));
}

std::string root_pointer(uint64_t root_table) {
  std::string pointer = cat("RSD PTR ", '\0', maker, number(2, 5), number(36, 4), number(root_table, 8), number(0, 4));
  pointer[8] = checksum(std::string_view(pointer).substr(0, 20));
  pointer[32] = checksum(pointer);
  return pointer;
}

}  // namespace

std::string acpi_tables(int cpus, size_t devices) {
  std::string all = root_pointer(0);
  const auto place = [&all](const std::string& one) {
    all.resize((all.size() + 15) / 16 * 16);
    all += one;
    return layout::acpi + all.size() - one.size();
  };
  const uint64_t fixed = place(fixed_table(place(devices_table(devices))));
  const uint64_t interrupts = place(interrupts_table(cpus));
  const std::string pointer = root_pointer(place(table("XSDT", 1, number(fixed, 8) + number(interrupts, 8))));
  return all.replace(0, pointer.size(), pointer);
}

}  // namespace berth::vmm
