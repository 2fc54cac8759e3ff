#include "plugins/docker/instance_files.hpp"

#include "plugins/docker/init/protocol.hpp"
#include "support/base64.hpp"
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

}  // namespace

Result<std::vector<Bind>> InstanceFiles::provide(const StartRequest& request, const std::string& init_program) const {
  const std::string sockets = sockets_of(request.id);
  BERTH_TRY(make_folders(sockets));
  if (::chmod(sockets.c_str(), 0711) != 0) return cannot("set the mode of ", sockets);
  std::vector<Bind> mounts{{init_program, init_path}, {sockets, sockets_path}};

  const std::string secrets = secrets_prefix_ + request.id;
  if (!request.files.empty()) BERTH_TRY(make_private_folder(secrets));
  for (const PlacedFile& file : request.files) {
    const std::string path = cat(secrets, '/', mounts.size());
    BERTH_TRY(place(path, BERTH_TRY(base64_decode(file.content_b64)), file.mode & 0777));
    if (::chown(path.c_str(), file.uid, file.gid) != 0) return cannot("set the owner of ", printable(file.target));
    mounts.push_back({path, file.target});
  }
  for (const auto& [name, text] : StringMap{{"hosts", request.hosts_file},
                                            {"resolv.conf", request.resolv_conf},
                                            {"hostname", request.hostname.empty() ? "" : request.hostname + '\n'}}) {
    if (text.empty()) continue;
    mounts.push_back({cat(folder_of(request.id), '/', name), "/etc/" + name});
    BERTH_TRY(place(mounts.back().source, text, 0644));
  }
  for (const auto* binds : {&request.binds, &request.read_only_binds}) {
    for (const Bind& bind : *binds) {
      if (bind.create && !exists(bind.source)) BERTH_TRY(make_folders(bind.source, 0755));
    }
  }
  return mounts;
}

Result<Fd> InstanceFiles::open_reports(const std::string& id) const {
  return open_file(folder_of(id) + "/reports", O_WRONLY | O_CREAT | O_APPEND);
}

Result<> InstanceFiles::report(const std::string& id, std::string_view line) const {
  return write_all(BERTH_TRY(open_reports(id)).get(), cat(line, '\n'));
}

StartReports InstanceFiles::reports_of(const std::string& id) const {
  const auto text = read_file(folder_of(id) + "/reports");
  return text ? StartReports::parse(*text, boot_id()) : StartReports{};
}

Result<> InstanceFiles::remove_all(const std::string& id) {
  BERTH_TRY(remove_tree(secrets_prefix_ + id));
  return remove(id);
}

}  // namespace berth::docker
