// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/files/root_files.hpp"

#include "internal/container/mount_options.hpp"
#include "internal/tar/tar_stream.hpp"
#include "support/binds.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "support/users.hpp"

namespace berth::docker {
namespace {

enum class Reach { writable, read_only, unseen };

/// What the engine can do at each place in a container. It would take the folder beneath a mount that it does not see
/// for that mount, and its refusals do not say what is read-only.
class MountTable {
 public:
  MountTable(const StartRequest& container, ContainerArchive& archive) : archive_(archive) {
    std::vector<std::pair<std::string, Reach>> mounts;
    for (const Bind& bind : container.binds) mounts.emplace_back(bind.target, Reach::writable);
    for (const Bind& bind : container.read_only_binds) mounts.emplace_back(bind.target, Reach::read_only);
    for (const PlacedFile& file : container.files) mounts.emplace_back(file.target, Reach::read_only);
    for (const Tmpfs& tmpfs : container.tmpfs) mounts.emplace_back(tmpfs.target, Reach::unseen);
    for (const VolumeMount& volume : container.volumes)
      mounts.emplace_back(volume.target, !volume.subpath.empty() ? Reach::unseen
                                         : volume.read_only      ? Reach::read_only
                                                                 : Reach::writable);
    mounts.emplace_back("/", container.read_only_root ? Reach::read_only : Reach::writable);
    if (std::ranges::all_of(mounts, [](const auto& it) { return it.second == Reach::writable; })) return;
    for (const auto& [target, reach] : mounts) places_[archive.resolve(target)] = reach;
  }

  std::string resolve(const std::string& path) { return places_.empty() ? path : archive_.resolve(path); }

  /// `path` has no link in it.
  [[nodiscard]] Result<> check(const std::string& path, bool to_write) const {
    if (places_.empty()) return {};
    std::string place = '/' + clean_path(path);
    while (!places_.contains(place)) place = parent_of(place);
    if (places_.at(place) == Reach::unseen)
      return fail(Status::unsupported, "the Docker engine cannot reach ", quote(path),
                  ", which is in a tmpfs or a volume's subpath");
    return to_write && places_.at(place) == Reach::read_only ? invalid(quote(path), " is read-only") : Result<>();
  }

 private:
  ContainerArchive& archive_;
  std::map<std::string, Reach> places_;  ///< Empty if all is writable.
};

Result<> check_reachable(const StartRequest& container, ContainerArchive& archive, const std::string& path) {
  if (container.tmpfs.empty() && !has_subpaths(container)) return {};
  MountTable mounts(container, archive);
  return mounts.check(cat(mounts.resolve(parent_of(path)), '/', base_name(path)), false);
}

/// From the engine's tar of the whole root, the entries at and below `path`, as ContainerArchive::read() gives them.
Result<> read_part_of_root(ContainerArchive& archive, const std::string& path, const EntrySink& take) {
  const std::string top = clean_path(path).empty() ? "" : clean_path(path) + '/';
  const auto relative = [&top](const std::string& name) { return name.substr(std::min(top.size(), name.size())); };
  bool is_found = top.empty();
  BERTH_TRY(archive.read_without_mounts([&](TarEntry& entry, Reader& content) -> Result<bool> {
    if (!(entry.path + '/').starts_with(top)) return true;
    if (entry.hardlink && !entry.hardlink->starts_with(top))
      return fail(Status::unsupported, quote(entry.path), " is a hard link to a file outside ", quote(path));
    is_found = true;
    entry.path = relative(entry.path);
    if (entry.hardlink) entry.hardlink = relative(*entry.hardlink);
    return take(entry, content);
  }));
  return is_found ? Result<>() : fail(Status::not_found, "the container has no file ", quote(path));
}

Result<> read_into(TarWriter& tar, ContainerArchive& archive, const RootRead& request) {
  const auto named = [&request](const std::string& path) {
    return cat(request.name, request.name.empty() || path.empty() ? "" : "/", path);
  };
  const auto add = [&](TarEntry& entry, Reader& content) -> Result<bool> {
    entry.path = named(entry.path);
    if (entry.path.empty() && S_ISDIR(entry.attributes.mode)) return true;
    if (entry.path.empty()) entry.path = base_name(request.path);
    if (entry.hardlink) entry.hardlink = named(*entry.hardlink);
    BERTH_TRY(add_entry(tar, entry, content));
    return true;
  };
  if (request.without_mounts) return read_part_of_root(archive, request.path, add);
  BERTH_TRY(check_reachable(request.container, archive, request.path));
  return archive.read(request.path, add);
}

Result<> write_from(int file, ContainerArchive& archive, const RootWrite& request) {
  FileStatus destination = BERTH_TRY(archive.stat(request.path));
  if (S_ISLNK(destination.mode)) destination = BERTH_TRY(archive.stat(destination.link_target));
  if (!S_ISDIR(destination.mode)) return invalid(quote(request.path), " is not a folder");
  MountTable mounts(request.container, archive);
  const std::string folder = mounts.resolve(request.path);
  BERTH_TRY(mounts.check(folder, true));
  // The engine would look the user up among its own machine's.
  std::optional<User> user;
  if (request.as_user) {
    const std::string passwd = BERTH_TRY(archive.text_of("/etc/passwd"));
    user = BERTH_TRY(resolve_user(request.container.user, passwd, BERTH_TRY(archive.text_of("/etc/group"))));
  }
  FileReader source(file);
  return archive.write(folder, request.keep_types, [&](TarWriter& tar) {
    return each_entry(source, [&](TarEntry& entry, Reader& content) -> Result<bool> {
      BERTH_TRY(mounts.check('/' + clean_path(cat(folder, '/', entry.path)), true));
      if (user) std::tie(entry.attributes.uid, entry.attributes.gid) = std::tie(user->uid, user->gid);
      if (!entry.path.empty()) BERTH_TRY(add_entry(tar, entry, content));
      return true;
    });
  });
}

}  // namespace

Result<std::string> RootFiles::make_draft(const Call& call, const StartRequest& container, const std::string& name) {
  const std::string image = BERTH_TRY(images.find(call, container.image.digest)).id;
  for (const Bind& bind : local ? container::all_binds(container) : std::vector<Bind>()) {
    BERTH_TRY(make_bind_source(bind));
    if (const auto names = list_folder(bind.source); bind.seed && names && names->empty())
      return fail(Status::unsupported, "the Docker backend fills ", quote(bind.target),
                  " only at a start; start the container first");
  }
  const auto seeding = BERTH_TRY(volumes.ensure(container.volumes, call.deadline()));
  const Ask create{"POST", "/containers/create", {{"name", name}}, draft_config(owner, container, image)};
  return BERTH_TRY(engine.call(create, call.deadline()))["Id"].string();
}

Result<> RootFiles::visit(const Call& call, const StartRequest& container, IfAbsent if_absent, const Use& use) {
  const std::string& root = container.lasting_root;
  const auto hold = BERTH_TRY(roots.holds.take(root, container::RootUse::visit, call.deadline()));
  const Json found = BERTH_TRY(roots.container_of(root, call.deadline()));
  if (found.is_null() && if_absent == IfAbsent::skip) return {};
  if (!found.is_null()) BERTH_TRY(files.stand_in_for_instance(root, found["Mounts"]));
  const bool borrows = found.is_null() && if_absent == IfAbsent::borrow_draft;
  const std::string id = !found.is_null()
                             ? found["Id"].string()
                             : BERTH_TRY(make_draft(call, container, owner.draft_of(borrows ? container.id : root)));
  ContainerArchive archive(engine, id, call.deadline());
  auto used = use(archive);
  if (borrows) (void)remove_container(engine, id, Deadline::in(std::chrono::seconds(1)));
  return used;
}

Result<FileStatus> RootFiles::stat(const Call& call, const RootPath& request) {
  FileStatus status;
  BERTH_TRY(visit(call, request.container, IfAbsent::borrow_draft, [&](ContainerArchive& archive) -> Result<> {
    BERTH_TRY(check_reachable(request.container, archive, request.path));
    status = BERTH_TRY(archive.stat(request.path));
    return {};
  }));
  return status;
}

Result<> RootFiles::send_tar(const Call& call, int to, const std::function<Result<>(TarWriter&)>& fill) const {
  const Fd spool = BERTH_TRY(open_file(scratch, O_TMPFILE | O_RDWR));
  TarWriter tar([&spool](std::string_view piece) { return write_all(spool.get(), piece); });
  BERTH_TRY(fill(tar));
  BERTH_TRY(tar.finish());
  ::lseek(spool.get(), 0, SEEK_SET);
  TarStream stream(to, call.deadline());
  return FileReader(spool.get()).drain(stream.sink());
}

Result<SharedFd> RootFiles::receive_tar(const Call& call, const SharedFd& from) const {
  if (::lseek(from.get(), 0, SEEK_CUR) >= 0) return from;
  Fd spool = BERTH_TRY(open_file(scratch, O_TMPFILE | O_RDWR));
  BERTH_TRY(TarStream(from.get(), call.deadline()).drain([&spool](std::string_view piece) {
    return write_all(spool.get(), piece);
  }));
  ::lseek(spool.get(), 0, SEEK_SET);
  return spool;
}

Result<> RootFiles::read(const Call& call, const RootRead& request) {
  return send_tar(call, request.tar.get(), [&](TarWriter& tar) {
    return visit(call, request.container, IfAbsent::borrow_draft,
                 [&](ContainerArchive& archive) { return read_into(tar, archive, request); });
  });
}

Result<> RootFiles::write(const Call& call, const RootWrite& request) {
  const SharedFd tar = BERTH_TRY(receive_tar(call, request.tar));
  return visit(call, request.container, IfAbsent::make_draft,
               [&](ContainerArchive& archive) { return write_from(tar.get(), archive, request); });
}

Result<RootChangesReply> RootFiles::changes(const Call& call, const RootAccess& request) {
  RootChangesReply reply;
  BERTH_TRY(visit(call, request.container, IfAbsent::skip, [&](ContainerArchive& archive) -> Result<> {
    reply.changes = BERTH_TRY(archive.changes(request.container));
    return {};
  }));
  return reply;
}

Result<> RootFiles::diff(const Call& call, const RootDiff& request) {
  return send_tar(call, request.tar.get(), [&](TarWriter& tar) {
    return visit(call, request.container, IfAbsent::skip, [&](ContainerArchive& archive) -> Result<> {
      return archive.pack(BERTH_TRY(archive.changes(request.container)), tar);
    });
  });
}

Result<bool> RootFiles::carry_draft_over(const StartRequest& request, const std::string& container,
                                         const Deadline& deadline) {
  const std::string name = owner.draft_of(request.lasting_root);
  const auto found = engine.call({"GET", cat("/containers/", name, "/json")}, deadline);
  BERTH_TRY(forgiving(Status::not_found, found));
  if (!found || !owner.owns((*found)["Config"]["Labels"])) return false;
  if (request.read_only_root) return true;  // Only its mounts can have been written to.
  ContainerArchive draft(engine, name, deadline);
  auto changes = BERTH_TRY(draft.changes(request));
  // Only a folder's replacement by a file deletes anything, and the file does that again.
  std::erase_if(changes, [](const RootChange& it) { return it.kind == ChangeKind::deleted; });
  if (changes.empty()) return true;
  const auto fill = [&](TarWriter& tar) { return draft.pack(changes, tar); };
  BERTH_TRY(ContainerArchive(engine, container, deadline)
                .write("/", false, fill)
                .within("cannot copy the files that were written before the start"));
  return true;
}

}  // namespace berth::docker
