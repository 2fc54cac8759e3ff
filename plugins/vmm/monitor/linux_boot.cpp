// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/monitor/linux_boot.hpp"

#include <asm/bootparam.h>
#include <asm/e820.h>
#include <elf.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>

#include "plugins/vmm/monitor/layout.hpp"
#include "support/reader.hpp"

namespace berth::vmm {
namespace {

constexpr uint32_t header_magic = 0x53726448;  // "HdrS"
constexpr uint16_t first_protocol_with_64_bit_entry = 0x020c;
constexpr uint64_t entry_offset = 0x200;
constexpr size_t longest_command_line = 2047;

struct Loaded {
  uint64_t entry = 0;
  uint64_t end = 0;
};

Result<> read_at(int file, uint64_t offset, void* out, uint64_t size) {
  FileReader reader(file, static_cast<int64_t>(offset & INT64_MAX), static_cast<int64_t>(size));
  if (reader.fill({static_cast<char*>(out), size}).value_or(0) != size)
    return invalid("the kernel's file is cut short");
  return {};
}

Result<char*> room_for_kernel(const GuestMemory& memory, uint64_t address, uint64_t size) {
  if (address < layout::extended_start || address >= GuestMemory::low_limit)
    return invalid("the kernel asks for an address that it cannot have");
  if (char* room = memory.find(address, size)) return room;
  return invalid("the kernel does not fit the guest's memory");
}

Result<Loaded> load_elf(const GuestMemory& memory, int kernel, const Elf64_Ehdr& head) {
  if (head.e_machine != EM_X86_64 || head.e_phentsize != sizeof(Elf64_Phdr))
    return invalid("the kernel is not for x86-64");
  Loaded loaded{head.e_entry};
  for (size_t index = 0; index < head.e_phnum; ++index) {
    Elf64_Phdr segment{};
    BERTH_TRY(read_at(kernel, head.e_phoff + index * sizeof segment, &segment, sizeof segment));
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t size = std::max(segment.p_memsz, segment.p_filesz);
    BERTH_TRY(
        read_at(kernel, segment.p_offset, BERTH_TRY(room_for_kernel(memory, segment.p_paddr, size)), segment.p_filesz));
    loaded.end = std::max(loaded.end, segment.p_paddr + size);
  }
  if (loaded.entry >= loaded.end) return invalid("the kernel's entry point is outside it");
  return loaded;
}

Result<Loaded> load_bzimage(const GuestMemory& memory, int kernel, setup_header& header) {
  BERTH_TRY(read_at(kernel, offsetof(boot_params, hdr), &header, sizeof header));
  if (header.header != header_magic) return invalid("the kernel is neither a bzImage nor a vmlinux");
  if (header.version < first_protocol_with_64_bit_entry || (header.xloadflags & XLF_KERNEL_64) == 0)
    return invalid("the kernel is not for x86-64");
  const uint64_t start = (uint64_t{header.setup_sects} + 1) * 512;
  const uint64_t size = std::min<uint64_t>(uint64_t{header.syssize} * 16, ::lseek(kernel, 0, SEEK_END) - start);
  if (size < uint64_t{header.payload_offset} + header.payload_length) return invalid("the kernel's file is cut short");
  const uint64_t needed = std::max<uint64_t>(size, header.init_size);
  BERTH_TRY(read_at(kernel, start, BERTH_TRY(room_for_kernel(memory, header.pref_address, needed)), size));
  return Loaded{header.pref_address + entry_offset, header.pref_address + needed};
}

/// So that the kernel has entropy before it has any driver.
void leave_seed(const GuestMemory& memory) {
  constexpr uint32_t seed_type = 9;
  struct {
    uint64_t next = 0;
    uint32_t type = seed_type;
    uint32_t length = 32;
    std::array<char, 32> bytes{};
  } seed;
  if (::getrandom(seed.bytes.data(), seed.bytes.size(), 0) != std::ssize(seed.bytes)) seed.length = 0;
  memory.store(layout::random_seed, seed);
}

void describe_ram(const GuestMemory& memory, boot_params& parameters) {
  const auto add = [&parameters](uint64_t address, uint64_t size, uint32_t type) {
    if (size > 0) parameters.e820_table[parameters.e820_entries++] = {address, size, type};
  };
  add(0, layout::conventional_end, E820_RAM);
  add(layout::acpi, layout::extended_start - layout::acpi, E820_RESERVED);
  add(layout::extended_start, memory.low().size() - layout::extended_start, E820_RAM);
  add(GuestMemory::high_start, memory.high().size(), E820_RAM);
}

}  // namespace

Result<uint64_t> load_linux(const GuestMemory& memory, int kernel, int initramfs, const std::string& arguments) {
  if (arguments.size() > longest_command_line) return invalid("the kernel's arguments are too long");
  boot_params parameters{};
  setup_header& header = parameters.hdr;
  header.header = header_magic;
  header.version = first_protocol_with_64_bit_entry;
  Elf64_Ehdr elf{};
  BERTH_TRY(read_at(kernel, 0, &elf, sizeof elf));
  const Loaded loaded =
      BERTH_TRY(std::memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0 ? load_elf(memory, kernel, elf)
                                                               : load_bzimage(memory, kernel, header));

  const uint64_t size = ::lseek(initramfs, 0, SEEK_END);
  const uint64_t top = std::min<uint64_t>(memory.low().size(), uint64_t{2} << 30);
  if (loaded.end + size + 4096 > top) return invalid("the kernel does not fit the guest's memory");
  const uint64_t address = (top - size) / 4096 * 4096;
  BERTH_TRY(read_at(initramfs, 0, memory.find(address, size), size));

  header.type_of_loader = 0xff;
  header.ramdisk_image = address;
  header.ramdisk_size = size;
  header.cmd_line_ptr = layout::command_line;
  header.setup_data = layout::random_seed;
  parameters.acpi_rsdp_addr = layout::acpi;
  arguments.copy(memory.find(layout::command_line, arguments.size()), arguments.size());
  leave_seed(memory);
  describe_ram(memory, parameters);
  memory.store(layout::boot_parameters, parameters);
  return loaded.entry;
}

}  // namespace berth::vmm
