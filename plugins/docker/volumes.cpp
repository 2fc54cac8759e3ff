// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/volumes.hpp"

#include <future>

#include "internal/container/volume_folders.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

constexpr const char* mount_point = "/volume";
/// A folder's own entry and the end marker.
constexpr size_t empty_tar_bytes = 1536;
/// Any apply with a volume lists them all, and must not be held up by this engine.
constexpr auto listing_time = 1s;
/// For the container of an instance that has just ended.
constexpr auto release_time = 3s;

}  // namespace

Result<> Volumes::open() {
  BERTH_TRY(remove_tree(folder_ + "/staged"));
  BERTH_TRY(make_folders(folder_ + "/staged"));
  return make_folders(folder_ + "/notes");
}

std::string Volumes::note_of(const VolumeRef& volume) const {
  return cat(folder_, "/notes/", volume.project, ' ', volume.name);
}

bool Volumes::is_unfinished(const VolumeRef& volume) const { return !read_file(note_of(volume)).value_or("").empty(); }

VolumeListReply Volumes::noted() const {
  VolumeListReply reply;
  for (const std::string& note : list_folder(folder_ + "/notes").value_or({})) {
    const Strings parts = words(note);
    if (parts.size() == 2 && !is_unfinished({parts[0], parts[1]})) reply.volumes.push_back({{parts[0], parts[1]}});
  }
  return reply;
}

Result<std::string> Volumes::find(const VolumeRef& volume, const Deadline& deadline) {
  const Json found = BERTH_TRY(engine_.call({"GET", "/volumes/" + percent_encode(name_of(volume))}, deadline));
  if (!owner_.owns(found["Labels"]))
    return fail(Status::conflict, "the engine's volume ", name_of(volume), " is not this node's");
  const std::string& folder = found["Mountpoint"].string();
  return local_ && exists(folder) ? folder : "";
}

Result<> Volumes::create(const VolumeRef& volume, const Deadline& deadline) {
  const Json labels = owner_.labels({{project_label, volume.project}, {volume_label, volume.name}});
  BERTH_TRY(engine_.call({"POST", "/volumes/create", {}, Json::object({{"Name", name_of(volume)}, {"Labels", labels}})},
                         deadline));
  BERTH_TRY(open_file(note_of(volume), O_WRONLY | O_CREAT));
  BERTH_TRY(find(volume, deadline));  // One of that name may have been there already.
  return {};
}

Result<> Volumes::undo_unfinished(const VolumeRef& volume, const Deadline& deadline) {
  if (!is_unfinished(volume)) return {};
  auto removed = remove(volume, deadline);
  return !removed && removed.error().status == Status::not_found ? Result<>() : removed;
}

Result<Turn> Volumes::ensure(const std::vector<VolumeMount>& mounts, const Deadline& deadline) {
  Turn seeding = mounts.empty() ? Turn() : BERTH_TRY(lock_within(seeding_, deadline));
  for (const VolumeMount& mount : mounts) {
    const VolumeRef volume{mount.project, mount.name};
    if (const std::lock_guard lock(mutex_); importing_.contains(name_of(volume)))
      return fail(Status::conflict, "volume ", volume.name, " is being imported");
    BERTH_TRY(undo_unfinished(volume, deadline));
    BERTH_TRY(create(volume, deadline));
  }
  return seeding;
}

Result<VolumeListReply> Volumes::list(bool sizes, const Deadline& deadline) {
  const VolumeListReply before = noted();
  if (before.volumes.empty() && !sizes) return before;
  const auto answer = engine_.call({"GET", "/volumes", {{"filters", filters({{"label", {owner_.label_filter()}}})}}},
                                   Deadline::in(listing_time, deadline.cancel_fd));
  if (!answer) return before;
  VolumeListReply reply;
  for (const Json& volume : (*answer)["Volumes"]) {
    const VolumeRef named{volume["Labels"][project_label].string(), volume["Labels"][volume_label].string()};
    if (volume["Name"].string() == name_of(named) && !is_unfinished(named)) reply.volumes.push_back({named});
  }
  std::ranges::sort(reply.volumes, {}, [](const VolumeRef& it) { return std::tie(it.project, it.name); });
  if (!sizes || reply.volumes.empty()) return reply;
  const Json usage = engine_.call({"GET", "/system/df", {{"type", "volume"}}}, deadline).value_or({});
  for (ListedVolume& volume : reply.volumes) {
    for (const Json& used : usage["Volumes"]) {
      const int64_t bytes = used["UsageData"]["Size"].integer();
      if (used["Name"].string() == name_of(volume) && bytes >= 0) volume.bytes = bytes;
    }
  }
  return reply;
}

Result<> Volumes::remove_container(const VolumeRef& volume, const Deadline& deadline) {
  const auto found = engine_.call({"GET", cat("/containers/", percent_encode(name_of(volume)), "/json")}, deadline);
  if (!found || !owner_.owns((*found)["Config"]["Labels"])) return forgiving(Status::not_found, found);
  return forgiving(Status::not_found, engine_.call({"DELETE", "/containers/" + (*found)["Id"].string()}, deadline));
}

Result<> Volumes::remove_idle_roots(const VolumeRef& volume, const Deadline& deadline) {
  const Strings labels{owner_.label_filter(), root_label};
  const Json users = BERTH_TRY(engine_.containers({{"label", labels}, {"volume", {name_of(volume)}}}, deadline));
  for (const Json& user : users) {
    if (!owner_.instance_in(user).empty()) return {};  // The volume stays anyway.
  }
  for (const Json& user : users) {
    // By name, so that one which an instance has just taken is missed.
    const std::string name = base_name(user["Names"].at(0).string());
    BERTH_TRY(forgiving(Status::not_found, engine_.call({"DELETE", "/containers/" + name, {{"v", "1"}}}, deadline)));
    host_.log(LogLevel::warning, cat("the files of root ", user["Labels"][root_label].string(), " go with volume ",
                                     volume.name, ", since the engine removes no volume that a container has"));
  }
  return {};
}

Result<> Volumes::remove(const VolumeRef& volume, const Deadline& deadline) {
  const auto found = find(volume, deadline);
  if (!found && found.error().status != Status::not_found) return found.error();
  BERTH_TRY(remove_container(volume, deadline));
  for (const Deadline timeout = Deadline::in(release_time); found;) {
    auto removed = forgiving(Status::not_found, engine_.call({"DELETE", "/volumes/" + name_of(volume)}, deadline));
    if (removed) break;
    if (removed.error().status != Status::conflict) return removed;
    BERTH_TRY(remove_idle_roots(volume, deadline));
    if (!timeout.pause(50ms))
      return removed.error().within("the engine keeps a volume that is mounted; stop its service");
  }
  // Before the note goes, or a power cut could bring back an unfinished volume as a whole one.
  BERTH_TRY(engine_.flush("volumes", deadline));
  BERTH_TRY(remove_tree(note_of(volume)));
  return found ? Result<>() : found.error();
}

Result<> Volumes::through_container(const VolumeRef& volume, const Deadline& deadline,
                                    const std::function<Result<>(const std::string&)>& use) {
  BERTH_TRY(remove_container(volume, deadline));
  Json mounts = Json::array();
  mounts.append(Json::object({{"Type", "volume"}, {"Source", name_of(volume)}, {"Target", mount_point}}))
      .put("VolumeOptions", Json::object({{"NoCopy", true}}));
  const std::string image = BERTH_TRY(images_.empty(deadline));
  const Json config = Json::object({{"Image", image},
                                    {"Cmd", to_json(Strings{"/never"})},
                                    {"NetworkDisabled", true},
                                    {"Labels", owner_.labels()},
                                    {"HostConfig", Json::object({{"Mounts", mounts}})}});
  const Json made =
      BERTH_TRY(engine_.call({"POST", "/containers/create", {{"name", name_of(volume)}}, config}, deadline));
  auto used = use(cat("/containers/", made["Id"].string(), "/archive"));
  (void)remove_container(volume, Deadline::in(release_time));
  return used;
}

Result<> Volumes::export_tar(const Call& call, const VolumeTransfer& transfer) {
  const Deadline deadline = call.deadline();
  if (const std::string folder = BERTH_TRY(find(transfer, deadline)); !folder.empty()) {
    BERTH_TRY(host_.call(services::archive_pack, {folder, transfer.tar}, call));
    return {};
  }
  return through_container(transfer, deadline, [&](const std::string& archive) -> Result<> {
    const Answer answer = BERTH_TRY(engine_.open({"GET", archive, {{"path", cat(mount_point, "/.")}}}, deadline));
    return answer.body->drain([&](std::string_view piece) { return write_all(transfer.tar.get(), piece, deadline); });
  });
}

Result<> Volumes::with_tar_of(const Call& call, const std::string& folder,
                              const std::function<Result<>(SharedFd)>& read) const {
  Pipe pipe = BERTH_TRY(make_pipe());
  auto packed = std::async(std::launch::async, [&, tar = SharedFd(std::move(pipe.write))]() mutable {
    return host_.call(services::archive_pack, {folder, std::exchange(tar, {})}, call);
  });
  const auto taken = read(std::move(pipe.read));
  const auto whole = packed.get();
  return !taken || whole ? taken : whole.error();
}

Result<> Volumes::while_unfinished(const VolumeRef& volume, const Deadline& deadline,
                                   const std::function<Result<>()>& write) {
  BERTH_TRY(write_file(note_of(volume), "unfinished"));
  BERTH_TRY(sync_file_system(note_of(volume)));
  BERTH_TRY(write());
  BERTH_TRY(engine_.flush("volumes", deadline));
  BERTH_TRY(write_file(note_of(volume), {}));
  // If the mark came back after a power cut, the volume would be thrown away.
  if (::fsync(BERTH_TRY(open_file(note_of(volume), O_RDONLY)).get()) != 0) return cannot("sync ", note_of(volume));
  return {};
}

Result<> Volumes::fill(const Call& call, const VolumeRef& volume, const std::string& staged) {
  const Deadline deadline = call.deadline();
  if (const std::string folder = BERTH_TRY(find(volume, deadline)); !folder.empty()) {
    if (!BERTH_TRY(list_folder(folder)).empty()) return occupied(volume);
    const auto unpack = [&](SharedFd tar) -> Result<> {
      BERTH_TRY(host_.call(services::archive_unpack, {folder, std::move(tar)}, call));
      return {};
    };
    return while_unfinished(volume, deadline, [&] { return with_tar_of(call, staged + mount_point, unpack); });
  }
  const auto upload = [&](const PieceSink& send) {
    return with_tar_of(call, staged, [&send](const SharedFd& tar) { return FileReader(tar.get()).drain(send); });
  };
  return through_container(volume, deadline, [&](const std::string& archive) -> Result<> {
    {
      const Answer present = BERTH_TRY(engine_.open({"GET", archive, {{"path", mount_point}}}, deadline));
      std::array<char, empty_tar_bytes + 1> start;
      if (BERTH_TRY(present.body->fill(start)) > empty_tar_bytes) return occupied(volume);
    }
    return while_unfinished(volume, deadline, [&]() -> Result<> {
      // From the folder above, since the engine leaves the owner and mode of the target itself alone.
      BERTH_TRY(engine_.call({.method = "PUT", .path = archive, .query = {{"path", "/"}}, .upload = upload}, deadline));
      return {};
    });
  });
}

// The host unpacks it first, so that the engine sees only a tar that is whole and stays inside its folder.
Result<> Volumes::import_tar(const Call& call, const VolumeTransfer& transfer) {
  const std::string staged = cat(folder_, "/staged/", name_of(transfer));
  const auto import = [&]() -> Result<> {
    BERTH_TRY(make_folders(staged + mount_point, 0755));
    BERTH_TRY(host_.call(services::archive_unpack, {staged + mount_point, transfer.tar}, call));
    BERTH_TRY(undo_unfinished(transfer, call.deadline()));
    BERTH_TRY(create(transfer, call.deadline()));
    return fill(call, transfer, staged);
  };
  std::unique_lock lock(mutex_);
  importing_.insert(name_of(transfer));
  lock.unlock();
  auto imported = import();
  (void)undo_unfinished(transfer, Deadline::in(2 * release_time));
  (void)remove_tree(staged);
  lock.lock();
  importing_.erase(name_of(transfer));
  return imported;
}

}  // namespace berth::docker
