// SPDX-License-Identifier: Apache-2.0
#include "internal/container/view_files.hpp"

#include "internal/container/root_view.hpp"
#include "internal/tar/tree_packer.hpp"
#include "internal/tar/tree_unpacker.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

struct FoundFile {
  Fd folder;
  std::string name;
  struct stat status {};
};

Result<> check_path(const std::string& path) {
  return path.starts_with('/') && !contains(path, '\0') ? Result<>() : invalid(quote(path), " is not an absolute path");
}

/// A link at the end is followed only if a slash comes after it.
Result<FoundFile> find_file(int root, const std::string& path) {
  BERTH_TRY(check_path(path));
  const std::string name = base_name(path);
  const bool is_folder = name.empty() || name == "." || name == "..";
  FoundFile found{.name = is_folder ? "." : name};
  auto folder = open_in_root(root, is_folder ? path : parent_of(path), O_PATH | O_DIRECTORY);
  if (folder && ::fstatat(folder->get(), found.name.c_str(), &found.status, AT_SYMLINK_NOFOLLOW) != 0)
    folder = cannot("examine ", printable(path));
  if (folder ? is_kernel_file(folder->get()) && !is_folder
             : contains(std::array{ENOENT, ENOTDIR, ELOOP, ENAMETOOLONG}, folder.error().system_code))
    return fail(Status::not_found, "the container has no file ", quote(path));
  found.folder = BERTH_TRY(std::move(folder));
  return found;
}

}  // namespace

Result<FileStatus> stat_in_view(int root, const std::string& path) {
  const struct stat status = BERTH_TRY(find_file(root, path)).status;
  FileStatus reply{status.st_mode, status.st_size};
  // A workload can give a file a time that is centuries away.
  constexpr int64_t second_ns = 1'000'000'000;
  constexpr int64_t furthest = INT64_MAX / second_ns - 1;
  reply.modified_ns =
      std::clamp<int64_t>(status.st_mtim.tv_sec, -furthest, furthest) * second_ns + status.st_mtim.tv_nsec;
  if (S_ISLNK(status.st_mode)) reply.link_target = follow_links(path, std::bind_front(link_in_root, root));
  return reply;
}

Result<> read_from_view(int root, const RootRead& request, const PieceSink& send) {
  const FoundFile found = BERTH_TRY(find_file(root, request.path));
  TarWriter tar(send);
  const bool keeps_name = request.name.empty() && !S_ISDIR(found.status.st_mode);
  BERTH_TRY(TreePacker(tar).add(found.folder.get(), found.name, keeps_name ? found.name : request.name));
  return tar.finish();
}

Result<> write_to_view(int root, const RootWrite& request, Reader& tar) {
  BERTH_TRY(check_path(request.path));
  if (request.container.read_only_root) BERTH_TRY(make_view_read_only(root));
  UnpackOptions options{.keep_types = request.keep_types};
  if (request.as_user) options.owner = BERTH_TRY(resolve_user_in(root, request.container.user));
  BERTH_TRY(unpack_over(tar, root, request.path, options));
  return tar.drain([](std::string_view /*padding*/) { return Result<>(); });
}

Result<> write_layer(const std::function<Result<>(const ChangeSink&)>& find, const PieceSink& send) {
  TarWriter tar(send);
  TreePacker packer(tar);
  BERTH_TRY(find([&](const RootChange& change, int folder) -> Result<> {
    if (change.kind == ChangeKind::deleted) return tar.add(whiteout_of(change.path), {.mode = S_IFREG | 0600});
    BERTH_TRY(packer.add_alone(folder, base_name(change.path), change.path.substr(1)));
    return {};
  }));
  return tar.finish();
}

}  // namespace berth::container
