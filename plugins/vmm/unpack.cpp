#include "plugins/vmm/unpack.hpp"

#include <archive.h>

#include <memory>

namespace berth::vmm {

Result<> unpack(std::string_view packed, const PieceSink& take) {
  const std::unique_ptr<archive, decltype(&::archive_read_free)> reader(::archive_read_new(), ::archive_read_free);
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
  return invalid("it is damaged: ", cause != nullptr ? cause : "it is empty");
}

}  // namespace berth::vmm
