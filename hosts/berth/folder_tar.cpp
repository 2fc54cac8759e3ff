#include "hosts/berth/folder_tar.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "support/files.hpp"
#include "support/reader.hpp"

namespace berth {
namespace {

using Send = std::function<Result<>(std::string_view)>;

class TarWriter {
 public:
  explicit TarWriter(Send send) : send_(std::move(send)) {
    ::archive_write_set_format_gnutar(archive_.get());
    ::archive_write_set_bytes_per_block(archive_.get(), 0);
    ::archive_write_open(archive_.get(), this, nullptr, write_piece, nullptr);
  }

  Result<> add(const std::string& folder, const std::string& name) {
    const Fd file = BERTH_TRY(open_file(cat(folder, '/', name), O_RDONLY));
    const std::unique_ptr<archive_entry, decltype(&::archive_entry_free)> entry(::archive_entry_new(),
                                                                                ::archive_entry_free);
    ::archive_entry_copy_pathname(entry.get(), name.c_str());
    ::archive_entry_set_mode(entry.get(), S_IFREG | 0644);
    const off_t size = ::lseek(file.get(), 0, SEEK_END);
    ::archive_entry_set_size(entry.get(), size);
    BERTH_TRY(check(::archive_write_header(archive_.get(), entry.get())));
    return FileReader(file.get(), 0, size).drain([this](std::string_view piece) {
      return check(::archive_write_data(archive_.get(), piece.data(), piece.size()));
    });
  }

  Result<> finish() { return check(::archive_write_close(archive_.get())); }

 private:
  static la_ssize_t write_piece(archive* /*writer*/, void* context, const void* data, size_t size) {
    auto& self = *static_cast<TarWriter*>(context);
    if (self.sent_) self.sent_ = self.send_({static_cast<const char*>(data), size});
    return self.sent_ ? static_cast<la_ssize_t>(size) : -1;
  }

  Result<> check(la_ssize_t status) {
    if (status >= 0 || !sent_) return sent_;
    const char* cause = ::archive_error_string(archive_.get());
    return fail(Status::failed, "cannot pack the folder: ", cause != nullptr ? cause : "");
  }

  Send send_;
  Result<> sent_;
  std::unique_ptr<archive, decltype(&::archive_write_free)> archive_{::archive_write_new(), ::archive_write_free};
};

}  // namespace

Result<> tar_oci_folder(const std::string& folder, const Send& send) {
  if (!exists(folder + "/index.json")) {
    return invalid(
        "it has no index.json, so it is not an OCI folder; for a root folder, pipe in `tar -C FOLDER -c .` as -");
  }
  TarWriter tar(send);
  BERTH_TRY(tar.add(folder, "index.json"));
  const auto blobs = BERTH_TRY(list_folder(folder + "/blobs/sha256"));
  for (const std::string& blob : blobs) BERTH_TRY(tar.add(folder, "blobs/sha256/" + blob));
  return tar.finish();
}

}  // namespace berth
