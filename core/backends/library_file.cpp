// SPDX-License-Identifier: Apache-2.0
#include "core/backends/library_file.hpp"

#include <sys/mman.h>

#include "core/base/digest.hpp"
#include "support/files.hpp"

namespace berth::backends {

Result<LibraryFile> LibraryFile::snapshot(const std::string& path) {
  constexpr size_t largest_library = size_t{1} << 30;
  const std::string content = BERTH_TRY(read_file(path, largest_library));
  LibraryFile library(path);
  library.digest = digest_of(content);
  // The loader would look for its other libraries beside the copy.
  if (content.find("$ORIGIN") != std::string::npos || content.find("${ORIGIN}") != std::string::npos) return library;
  Fd copy(::memfd_create(base_name(path).substr(0, 200).c_str(), MFD_CLOEXEC));
  if (!copy) return cannot("copy the library");
  BERTH_TRY(write_all(copy.get(), content));
  library.copy = std::move(copy);
  return library;
}

}  // namespace berth::backends
