// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/checker/instance.hpp"
#include "support/attributes.hpp"

namespace berth::checker {

struct TarItem {
  std::string path;
  std::string content;  ///< Or a link's target.
  Attributes attributes{.mode = S_IFREG | 0644};
  bool is_hard_link = false;

  static TarItem folder(std::string path) { return {std::move(path), {}, {.mode = S_IFDIR | 0755}}; }
  static TarItem link(std::string path, std::string target) {
    return {std::move(path), std::move(target), {.mode = S_IFLNK | 0777}};
  }
};
using TarItems = std::vector<TarItem>;

Result<Fd> tar_of(const TarItems& items);
Result<TarItems> items_in(int tar);
/// Each one's path, with "/" after a folder, and "=" and the content after anything else. Sorted.
std::string outline(const TarItems& items);

/// The operations on the files of an instance's lasting root, whatever has become of that instance.
class ContainerFiles {
 public:
  ContainerFiles(Rig& rig, Instance& instance) : rig_(rig), instance_(instance) {}

  Result<RootAccess> access();
  Result<FileStatus> stat(const std::string& path);
  Result<TarItems> read(const std::string& path, const std::string& name = {}, bool without_mounts = false);
  Result<> write(const std::string& folder, const TarItems& items, const std::function<void(RootWrite&)>& change = {});
  /// Each path after A, C or D, as `docker diff` has them. Sorted by path.
  Result<std::string> changes();
  Result<TarItems> diff();

 private:
  Rig& rig_;
  Instance& instance_;
};

}  // namespace berth::checker
