// SPDX-License-Identifier: Apache-2.0
#include "gvisor.hpp"

#include <sys/statvfs.h>

#include <charconv>

#include "support/files.hpp"

namespace berth::oci {
namespace {

/// runsc mounts memory over an empty /tmp, which would then be writable in a read-only root, and lost from a lasting
/// one.
Result<> keep_tmp_in_root(Json& config, const container::MountedRoot& root) {
  if (std::ranges::count(root.mounts, "/tmp", &container::StagedMount::target) != 0) return {};
  const std::string folder = root.bundle + "/rootfs/tmp";
  if (::mkdir(folder.c_str(), 0) == 0 && ::chmod(folder.c_str(), 01777) != 0) return cannot("make /tmp");
  if (struct stat status{}; ::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return {};
  Json options = Json::array();
  for (const char* option : {"bind", config["root"]["readonly"].boolean() ? "ro" : "rw"}) options.append(option);
  Json mounts = Json::array();
  mounts.append(Json::object({{"destination", "/tmp"}, {"type", "bind"}, {"source", folder}, {"options", options}}));
  for (const Json& mount : config["mounts"]) mounts.append(mount);
  config.put("mounts", std::move(mounts));
  return {};
}

/// One of the sandbox's own, since each use of the node's would pass through runsc's file server.
Result<Json> own_tmpfs(const Json& bind) {
  struct stat top {};
  struct statvfs size {};
  const std::string& source = bind["source"].string();
  if (::stat(source.c_str(), &top) != 0 || ::statvfs(source.c_str(), &size) != 0) return cannot("examine ", source);
  std::array<char, 8> mode{};
  std::to_chars(mode.begin(), mode.end(), top.st_mode & 07777, 8);
  Json options = Json::array();
  for (const Json& option : bind["options"]) {
    if (option.string() == "ro" || option.string() == "noexec") options.append(option);
  }
  for (const std::string& option : {cat("mode=", mode.data()), cat("uid=", top.st_uid), cat("gid=", top.st_gid),
                                    cat("size=", size.f_blocks * size.f_frsize)}) {
    options.append(option);
  }
  return Json::object(
      {{"destination", bind["destination"]}, {"type", "tmpfs"}, {"source", "tmpfs"}, {"options", options}});
}

}  // namespace

Result<> adapt_to_gvisor(Json& config, const container::MountedRoot& root) {
  // Its devices, /proc and system calls are its own, and not the node's.
  config.put("linux", Json::object({{"namespaces", config["linux"]["namespaces"]}}));
  Json mounts = Json::array();
  for (const Json& mount : config["mounts"]) {
    const auto staged = std::ranges::find(root.mounts, mount["source"].string(), &container::StagedMount::source);
    mounts.append(staged != root.mounts.end() && staged->is_tmpfs ? BERTH_TRY(own_tmpfs(mount)) : mount);
  }
  config.put("mounts", std::move(mounts));
  return keep_tmp_in_root(config, root);
}

}  // namespace berth::oci
