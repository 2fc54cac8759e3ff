// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/kernel.hpp"

#include <openssl/evp.h>
#include <sys/mman.h>

#include "internal/file_identity.hpp"
#include "plugins/vmm/initramfs.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/text.hpp"

namespace berth::vmm {
namespace {

constexpr std::string_view elf_magic = "\177ELF";

/// Offsets in a bzImage, from the boot protocol.
enum : size_t {
  setup_sectors = 0x1f1,
  header_magic = 0x202,
  version_text = 0x20e,
  payload_offset = 0x248,
  payload_length = 0x24c,
  header_end = 0x250
};

class Mapped {
 public:
  explicit Mapped(int file)
      : size_(std::max<off_t>(::lseek(file, 0, SEEK_END), 0)),
        start_(::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0)) {}
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;
  ~Mapped() { ::munmap(start_, size_); }

  [[nodiscard]] std::string_view bytes() const {
    return start_ == MAP_FAILED ? std::string_view() : std::string_view(static_cast<char*>(start_), size_);
  }

 private:
  size_t size_;
  void* start_;
};

template <class Number>
size_t number_at(std::string_view bytes, size_t offset) {
  Number number{};
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

std::string release_at(std::string_view bytes, size_t offset) {
  const std::string_view word = cut(bytes.substr(std::min(offset, bytes.size()), 64), ' ').first;
  return consists_of(lower(word), "abcdefghijklmnopqrstuvwxyz0123456789.+-_~") ? std::string(word) : "unknown";
}

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ::EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, ::EVP_sha256(), nullptr);
  return hex({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

Result<std::string> newest_installed() {
  std::string newest;
  std::string path;
  for (const std::string& release : list_folder("/lib/modules").value_or({})) {
    const std::string modules = "/lib/modules/" + release;
    if (!exists(modules + "/modules.dep.bin")) continue;
    // Arch and Fedora keep it among its modules.
    for (const std::string& image : {"/boot/vmlinuz-" + release, modules + "/vmlinuz"}) {
      if (exists(image) && ::strverscmp(release.c_str(), newest.c_str()) > 0)
        std::tie(newest, path) = std::tie(release, image);
    }
  }
  if (newest.empty()) return fail(Status::unavailable, "there is no kernel in /boot with its modules");
  return path;
}

}  // namespace

Result<> Kernel::examine(Found& found) const {
  const Mapped file(found.file.get());
  const std::string_view bytes = file.bytes();
  if (!settings_.kernel_sha256.empty() && sha256(bytes) != lower(settings_.kernel_sha256))
    return invalid("the kernel's SHA-256 is ", sha256(bytes), ", and not that of kernel_sha256");
  if (bytes.starts_with(elf_magic)) {
    constexpr std::string_view banner = "Linux version ";
    const void* at = ::memmem(bytes.data(), bytes.size(), banner.data(), banner.size());
    if (at == nullptr) return invalid("the file is a program, and not a Linux kernel");
    found.release = release_at(bytes, static_cast<const char*>(at) - bytes.data() + banner.size());
    return {};
  }
  if (bytes.size() < header_end || bytes.substr(header_magic, 4) != "HdrS")
    return invalid("the file is neither a bzImage nor a vmlinux");
  found.release = release_at(bytes, number_at<uint16_t>(bytes, version_text) + 0x200);
  found.packed_start =
      (number_at<uint8_t>(bytes, setup_sectors) + 1) * 512 + number_at<uint32_t>(bytes, payload_offset);
  found.packed_bytes = number_at<uint32_t>(bytes, payload_length);
  if (found.packed_bytes < 8 || found.packed_start + found.packed_bytes > bytes.size())
    return invalid("the kernel is cut short");
  return {};
}

Result<Kernel::Found> Kernel::find() {
  Found found{settings_.kernel.empty() ? BERTH_TRY(newest_installed()) : settings_.kernel};
  found.file = BERTH_TRY(open_file(found.path, O_RDONLY).within("the guests' kernel"));
  found.identity = identity_of_file(cat("/proc/self/fd/", found.file.get()));
  const std::lock_guard lock(mutex_);
  if (found.identity == last_.identity) return last_;
  BERTH_TRY(examine(found).within("the kernel ", found.path));
  return last_ = found;
}

Result<BootFiles> Kernel::boot_files(const Deadline& deadline) {
  const Found found = BERTH_TRY(find());
  const std::string agent = BERTH_TRY(find_helper("berth-guest"));
  const std::string modules =
      settings_.kernel_modules.empty() ? "/lib/modules/" + found.release : settings_.kernel_modules;
  if (!settings_.kernel_modules.empty() && !exists(modules))
    return invalid("kernel_modules: there is no folder ", modules);
  const Strings names{"vmlinux-" + found.identity,
                      cat("initramfs-", identity_of_file(agent), '-', identity_of_file(modules + "/modules.dep.bin"))};
  const auto make_initramfs = [&](const std::string& path) {
    cache_.keep_only([&names](const std::string& name) { return contains(names, name); });
    return write_initramfs(path, agent, modules);
  };
  BootFiles files{found.file};
  files.initramfs = BERTH_TRY(cache_.open(names[1], deadline, make_initramfs));
  if (found.packed_bytes == 0 || settings_.kaslr) return files;

  // A kernel that unpacks itself spends longer on that than on the rest of its start.
  const auto make_vmlinux = [&found](const std::string& path) -> Result<> {
    const Mapped file(found.file.get());
    std::string_view packed = file.bytes().substr(found.packed_start, found.packed_bytes);
    if (!packed.starts_with("\x1f\x8b")) packed.remove_suffix(4);  // The unpacked size. Only gzip's format includes it.
    const Fd out = BERTH_TRY(open_file(path, O_RDWR | O_CREAT | O_EXCL));
    BERTH_TRY(unpack(packed, [&out](std::string_view piece) { return write_all(out.get(), piece); }));
    if (Mapped(out.get()).bytes().starts_with(elf_magic)) return {};
    return invalid("the kernel is damaged, or packed in a way that needs the setting kaslr");
  };
  files.kernel = BERTH_TRY(cache_.open(names[0], deadline, make_vmlinux).within("the kernel ", found.path));
  return files;
}

}  // namespace berth::vmm
