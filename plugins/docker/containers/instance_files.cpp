// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/instance_files.hpp"

#include "internal/base64.hpp"
#include "plugins/docker/init/protocol.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

/// Whatever the umask.
Result<> place(const std::string& path, std::string_view content, mode_t mode) {
  BERTH_TRY(write_file(path, content));
  if (::chmod(path.c_str(), mode) != 0) return cannot("set the mode of ", path);
  return {};
}

/// Its parent may be open to all, so one that is there already is not to be trusted.
Result<> make_private_folder(const std::string& path) {
  BERTH_TRY(make_folders(parent_of(path)));
  if (::mkdir(path.c_str(), 0700) != 0) return cannot("make the folder ", path);
  return {};
}

Result<> make_link(const std::string& path, const std::string& target) {
  if (::symlink(target.c_str(), path.c_str()) != 0) return cannot("make the link ", path);
  return {};
}

/// The source is a hint, and may have been changed or removed since the host read it.
bool can_bind(const std::string& source, std::string_view content) {
  struct stat status {};
  if (!source.starts_with('/') || ::stat(source.c_str(), &status) != 0) return false;
  if (!S_ISREG(status.st_mode) || (status.st_mode & S_IROTH) == 0) return false;
  const auto found = read_file(source, content.size() + 1);
  return found && *found == content;
}

}  // namespace

Result<std::vector<OwnFile>> InstanceFiles::provide(const StartRequest& request,
                                                    const std::string& init_program) const {
  const std::string folder = folder_of(request.id);
  const bool lasting = !request.lasting_root.empty();
  std::vector<OwnFile> mounts;
  const auto add = [&](const std::string& name, OwnFile file) -> Result<> {
    if (lasting) {
      if (const std::string here = cat(folder, '/', name); file.source != here) BERTH_TRY(make_link(here, file.source));
      file.source = cat(roots_, '/', request.lasting_root, '/', name);
    }
    mounts.push_back(std::move(file));
    return {};
  };

  const std::string sockets = sockets_of(request.id);
  BERTH_TRY(make_folders(sockets));
  if (::chmod(sockets.c_str(), 0711) != 0) return cannot("set the mode of ", sockets);
  for (size_t index = 0; index < request.volumes.size(); ++index) {
    if (!request.volumes[index].subpath.empty()) BERTH_TRY(make_folders(cat(sockets, '/', whole_volume_name(index))));
  }
  BERTH_TRY(add("init", {init_program, init_path}));
  BERTH_TRY(add(base_name(sockets), {sockets, sockets_path}));

  const std::string secrets = secrets_prefix_ + request.id;
  if (!request.files.empty()) BERTH_TRY(make_private_folder(secrets));
  for (const PlacedFile& file : request.files) {
    const std::string name = cat("file-", mounts.size());
    const std::string content = BERTH_TRY(base64_decode(file.content_b64));
    const bool bound = can_bind(file.source, content);
    const std::string path = bound ? file.source : cat(secrets, '/', name);
    if (!bound) {
      BERTH_TRY(place(path, content, file.mode & 0777));
      if (::chown(path.c_str(), file.uid, file.gid) != 0) return cannot("set the owner of ", printable(file.target));
    }
    BERTH_TRY(add(name, {path, file.target}));
  }
  // Off its networks the engine leaves these empty. A later run may have a text for one, and could not add a mount.
  const bool even_empty = lasting && (request.network || request.network_none);
  for (const auto& [name, text] : StringMap{{"hosts", request.hosts_file},
                                            {"resolv.conf", request.resolv_conf},
                                            {"hostname", request.hostname.empty() ? "" : request.hostname + '\n'}}) {
    if (text.empty() && (!even_empty || name == "hostname")) continue;
    const std::string path = cat(folder, '/', name);
    BERTH_TRY(place(path, text, 0644));
    BERTH_TRY(add(name, {path, "/etc/" + name, !request.read_only_root}));
  }
  return mounts;
}

Result<Fd> InstanceFiles::open_reports(const std::string& id) const {
  return open_file(folder_of(id) + "/reports", O_WRONLY | O_CREAT | O_APPEND);
}

Result<> InstanceFiles::report(const std::string& id, std::string_view line) const {
  return write_all(BERTH_TRY(open_reports(id)).get(), cat(line, '\n'));
}

Result<> InstanceFiles::note_earlier_run(const std::string& id, const EarlierRun& run) const {
  BERTH_TRY(report(id, cat("follows ", run.log_end_ns, ' ', printable(run.started_at))));
  if (::fsync(BERTH_TRY(open_reports(id)).get()) != 0) return cannot("sync the notes of instance ", id);
  BERTH_TRY(sync_folder(folder_of(id)));
  return sync_folder(folder_of(""));
}

StartReports InstanceFiles::reports_of(const std::string& id) const {
  const auto text = read_file(folder_of(id) + "/reports");
  return text ? StartReports::parse(*text, boot_id()) : StartReports{};
}

Result<> InstanceFiles::remove_all(const std::string& id) {
  BERTH_TRY(remove_tree(secrets_prefix_ + id));
  return remove(id);
}

Result<> InstanceFiles::link_root(const std::string& root, const std::string& id) const {
  BERTH_TRY(make_folders(roots_));
  BERTH_TRY(unlink_root(root));
  return make_link(cat(roots_, '/', root), folder_of(id));
}

Result<> InstanceFiles::make_stand_ins(const std::string& root, const Json& mounts, const std::string& folder) const {
  for (const Json& mount : mounts) {
    const std::string path = cat(folder, '/', base_name(mount["Source"].string()));
    if (parent_of(mount["Source"].string()) != cat(roots_, '/', root) || exists(path)) continue;
    BERTH_TRY(make_folders(folder));
    BERTH_TRY(mount["Destination"].string() == sockets_path ? make_folders(path) : write_file(path, {}));
  }
  return {};
}

Result<> InstanceFiles::swap_in_stand_ins(const std::string& root, const std::string& id, const Json& mounts) const {
  const std::string stand_ins = folder_of(id) + "/stand-ins";
  BERTH_TRY(make_folders(stand_ins));
  BERTH_TRY(make_stand_ins(root, mounts, stand_ins));
  if (::renameat2(AT_FDCWD, stand_ins.c_str(), AT_FDCWD, cat(roots_, '/', root).c_str(), RENAME_EXCHANGE) != 0)
    return cannot("replace the link of root ", root);
  return {};
}

Result<> InstanceFiles::stand_in_for_instance(const std::string& root, const Json& mounts) const {
  const std::string folder = cat(roots_, '/', root);
  if (const auto instance = read_link(AT_FDCWD, folder)) {
    if (exists(*instance)) return {};
    ::unlink(folder.c_str());
  }
  return make_stand_ins(root, mounts, folder);
}

Result<> InstanceFiles::unlink_root(const std::string& root) const { return remove_tree(cat(roots_, '/', root)); }

std::string InstanceFiles::user_of_root(const std::string& root) const {
  const auto folder = read_link(AT_FDCWD, cat(roots_, '/', root));
  return folder ? base_name(*folder) : "";
}

Result<Strings> InstanceFiles::roots() const { return exists(roots_) ? list_folder(roots_) : Strings{}; }

}  // namespace berth::docker
