// SPDX-License-Identifier: Apache-2.0
#include "core/store/durable_file.hpp"

#include "core/model/syntax/names.hpp"
#include "support/files.hpp"

namespace berth::store {
namespace {

Result<> write_and_sync(const std::string& path, std::string_view data) {
  const Fd file = BERTH_TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  BERTH_TRY(write_all(file.get(), data).within(path));
  return ::fsync(file.get()) == 0 ? Result<>() : cannot("sync ", path);
}

}  // namespace

Result<> create_file_once(const std::string& path, std::string_view data) {
  const std::string temporary = cat(path, '.', new_id());
  auto saved = write_and_sync(temporary, data);
  if (saved && ::link(temporary.c_str(), path.c_str()) != 0 && errno != EEXIST) saved = cannot("write ", path);
  ::unlink(temporary.c_str());
  return saved ? sync_folder(parent_of(path)) : saved;
}

Result<> replace_file(const std::string& path, std::string_view data) {
  const std::string temporary = path + ".new";
  auto saved = write_and_sync(temporary, data);
  if (saved) saved = rename_file(temporary, path);
  ::unlink(temporary.c_str());
  return saved ? sync_folder(parent_of(path)) : saved;
}

}  // namespace berth::store
