// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/initramfs.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <libkmod.h>

#include "plugins/vmm/channel/protocol.hpp"
#include "support/files.hpp"

namespace berth::vmm {
namespace {

/// ext4 asks for the first by name when it mounts, so it is not among its dependencies.
constexpr std::string_view needed_modules =
    "crc32c_generic virtio_mmio virtio_console virtio_rng virtio_blk virtio_net ext4 overlay";
constexpr size_t max_file_bytes = size_t{64} << 20;

template <class Object, class Release>
std::unique_ptr<Object, Release> owned(Object* object, Release release) {
  return {object, release};
}

/// Each after those that it needs.
void add_with_dependencies(kmod_module* module, Strings& paths) {
  const char* path = ::kmod_module_get_path(module);
  if (path == nullptr || contains(paths, path)) return;
  const auto needs = owned(::kmod_module_get_dependencies(module), ::kmod_module_unref_list);
  for (kmod_list* item = needs.get(); item != nullptr; item = ::kmod_list_next(needs.get(), item))
    add_with_dependencies(owned(::kmod_module_get_module(item), ::kmod_module_unref).get(), paths);
  paths.emplace_back(path);
}

Result<Strings> module_files(const std::string& folder) {
  Strings paths;
  if (!exists(folder)) return paths;
  const char* no_configuration = nullptr;
  const auto index = owned(::kmod_new(folder.c_str(), &no_configuration), ::kmod_unref);
  if (!index || !exists(folder + "/modules.dep.bin"))
    return invalid(folder, " has no index of its modules; run depmod");
  for (const std::string& name : words(needed_modules)) {
    kmod_module* module = nullptr;
    if (::kmod_module_new_from_name(index.get(), name.c_str(), &module) != 0)
      return cannot("look up the module ", name);
    add_with_dependencies(owned(module, ::kmod_module_unref).get(), paths);
  }
  return paths;
}

Result<> add(archive* cpio, const std::string& name, mode_t mode, std::string_view content = {}) {
  const auto entry = owned(::archive_entry_new(), ::archive_entry_free);
  ::archive_entry_copy_pathname(entry.get(), name.c_str());
  ::archive_entry_set_mode(entry.get(), mode);
  ::archive_entry_set_nlink(entry.get(), 1);
  ::archive_entry_set_size(entry.get(), std::ssize(content));
  if (::archive_write_header(cpio, entry.get()) != ARCHIVE_OK ||
      ::archive_write_data(cpio, content.data(), content.size()) < 0)
    return cannot("write the initramfs");
  return {};
}

}  // namespace

Result<> unpack(std::string_view packed, const PieceSink& take) {
  const auto reader = owned(::archive_read_new(), ::archive_read_free);
  for (const auto support :
       {::archive_read_support_filter_gzip, ::archive_read_support_filter_xz, ::archive_read_support_filter_zstd,
        ::archive_read_support_filter_lz4, ::archive_read_support_format_raw}) {
    support(reader.get());
  }
  archive_entry* entry = nullptr;
  int status = ::archive_read_open_memory(reader.get(), packed.data(), packed.size());
  if (status == ARCHIVE_OK) status = ::archive_read_next_header(reader.get(), &entry);
  while (status == ARCHIVE_OK) {
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    status = ::archive_read_data_block(reader.get(), &block, &size, &offset);
    if (status == ARCHIVE_OK) BERTH_TRY(take({static_cast<const char*>(block), size}));
  }
  if (status == ARCHIVE_EOF && entry != nullptr) return {};
  const char* cause = ::archive_error_string(reader.get());
  return invalid("the file is damaged: ", cause != nullptr ? cause : "the file is empty");
}

Result<> write_initramfs(const std::string& path, const std::string& agent, const std::string& modules) {
  const Fd file = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  const auto cpio = owned(::archive_write_new(), ::archive_write_free);
  ::archive_write_set_format_cpio_newc(cpio.get());
  ::archive_write_open_fd(cpio.get(), file.get());
  BERTH_TRY(add(cpio.get(), "init", S_IFREG | 0755, BERTH_TRY(read_file(agent, max_file_bytes))));
  BERTH_TRY(add(cpio.get(), modules_folder, S_IFDIR | 0755));
  const Strings files = BERTH_TRY(module_files(modules));
  for (size_t i = 0; i < files.size(); ++i) {
    std::string module;
    BERTH_TRY(unpack(BERTH_TRY(read_file(files[i], max_file_bytes)), [&module](std::string_view piece) {
                module += piece;
                return Result<>();
              }).within(files[i]));
    BERTH_TRY(add(cpio.get(), cat(modules_folder, '/', 100 + i, '-', cut(base_name(files[i]), '.').first),
                  S_IFREG | 0644, module));
  }
  if (::archive_write_close(cpio.get()) != ARCHIVE_OK) return cannot("write the initramfs");
  return {};
}

}  // namespace berth::vmm
