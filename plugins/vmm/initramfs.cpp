#include "plugins/vmm/initramfs.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <libkmod.h>

#include "plugins/vmm/channel/protocol.hpp"
#include "plugins/vmm/unpack.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::vmm {
namespace {

/// ext4 asks for the first by name when it mounts, so it is not among its dependencies.
constexpr std::string_view needed_modules =
    "crc32c_generic virtio_mmio virtio_console virtio_rng virtio_blk virtio_net ext4 overlay";
constexpr size_t max_file_bytes = size_t{64} << 20;

/// Each after those that it needs.
void add_with_dependencies(kmod_module* module, Strings& paths) {
  const char* path = ::kmod_module_get_path(module);
  if (path == nullptr || contains(paths, path)) return;
  const std::unique_ptr<kmod_list, decltype(&::kmod_module_unref_list)> needs(::kmod_module_get_dependencies(module),
                                                                              ::kmod_module_unref_list);
  for (kmod_list* item = needs.get(); item != nullptr; item = ::kmod_list_next(needs.get(), item)) {
    const std::unique_ptr<kmod_module, decltype(&::kmod_module_unref)> needed(::kmod_module_get_module(item),
                                                                              ::kmod_module_unref);
    add_with_dependencies(needed.get(), paths);
  }
  paths.emplace_back(path);
}

Result<Strings> module_files(const std::string& folder) {
  Strings paths;
  if (!exists(folder)) return paths;
  const char* no_configuration = nullptr;
  const std::unique_ptr<kmod_ctx, decltype(&::kmod_unref)> index(::kmod_new(folder.c_str(), &no_configuration),
                                                                 ::kmod_unref);
  if (!index || !exists(folder + "/modules.dep.bin"))
    return invalid(folder, " has no index of its modules; run depmod");
  for (const std::string& name : words(needed_modules)) {
    kmod_module* module = nullptr;
    if (::kmod_module_new_from_name(index.get(), name.c_str(), &module) != 0)
      return cannot("look up the module ", name);
    add_with_dependencies(module, paths);
    ::kmod_module_unref(module);
  }
  return paths;
}

Result<> add(archive* cpio, const std::string& name, mode_t mode, std::string_view content = {}) {
  const std::unique_ptr<archive_entry, decltype(&::archive_entry_free)> entry(::archive_entry_new(),
                                                                              ::archive_entry_free);
  ::archive_entry_copy_pathname(entry.get(), name.c_str());
  ::archive_entry_set_mode(entry.get(), mode);
  ::archive_entry_set_nlink(entry.get(), 1);
  ::archive_entry_set_size(entry.get(), std::ssize(content));
  if (::archive_write_header(cpio, entry.get()) != ARCHIVE_OK ||
      ::archive_write_data(cpio, content.data(), content.size()) < 0) {
    return cannot("write the initramfs");
  }
  return {};
}

}  // namespace

Result<> write_initramfs(const std::string& path, const std::string& agent, const std::string& modules) {
  const Fd file = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  const std::unique_ptr<archive, decltype(&::archive_write_free)> cpio(::archive_write_new(), ::archive_write_free);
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
