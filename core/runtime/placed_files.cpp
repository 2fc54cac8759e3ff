// SPDX-License-Identifier: Apache-2.0
#include "core/runtime/placed_files.hpp"

#include "internal/base64.hpp"
#include "support/files.hpp"

namespace berth::runtime {
namespace {

constexpr size_t largest_source_bytes = size_t{1} << 20;

struct SourceFile {
  std::string content_b64;
  bool is_public = false;
};

Result<SourceFile> read_source(const std::string& path) {
  const Fd file = BERTH_TRY(open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return invalid(path, " is not a file");
  return SourceFile{base64_encode(BERTH_TRY(read_all(file.get(), largest_source_bytes))),
                    (status.st_mode & S_IROTH) != 0};
}

}  // namespace

StringMap local_sources(const std::vector<PlacedFile>& files, StringMap sources) {
  std::erase_if(sources, [&files](const auto& entry) {
    const auto source = entry.second.starts_with('/') ? read_source(entry.second) : Error{};
    return !source || std::ranges::none_of(files, [&](const PlacedFile& file) {
      return file.target == entry.first && file.content_b64 == source->content_b64;
    });
  });
  return sources;
}

Result<> reread_files(Sandbox& sandbox, const StringMap& sources) {
  for (PlacedFile& file : sandbox.files) {
    const auto path = sources.find(file.target);
    if (path == sources.end()) continue;
    const auto source = read_source(path->second);
    if (!source) return invalid("the source of ", file.target, ": ", source.error().message);
    file.content_b64 = source->content_b64;
    // A bind shows the file's own mode and owner, so it will do only where those cannot matter.
    if (source->is_public && file.mode == PlacedFile{}.mode && file.uid == 0 && file.gid == 0)
      file.source = path->second;
  }
  return {};
}

}  // namespace berth::runtime
