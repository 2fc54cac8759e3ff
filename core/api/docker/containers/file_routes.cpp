// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/containers/facts.hpp"
#include "core/api/docker/images/images.hpp"
#include "core/api/docker/routes.hpp"
#include "core/api/docker/times.hpp"
#include "internal/base64.hpp"
#include "support/rooted.hpp"

namespace berth::api::docker {
namespace {

/// In the bits of Go's os.FileMode.
uint32_t go_mode_of(uint32_t mode) {
  constexpr uint32_t device = 1U << 26;
  const std::map<uint32_t, uint32_t> types{{S_IFDIR, 1U << 31},          {S_IFLNK, 1U << 27}, {S_IFBLK, device},
                                           {S_IFCHR, device | 1U << 21}, {S_IFIFO, 1U << 25}, {S_IFSOCK, 1U << 24}};
  uint32_t bits = (mode & 0777) | (types.contains(mode & S_IFMT) ? types.at(mode & S_IFMT) : 0);
  for (const auto& [ours, theirs] : {std::pair(S_ISUID, 23), std::pair(S_ISGID, 22), std::pair(S_ISVTX, 20)})
    bits |= (mode & ours) != 0 ? 1U << theirs : 0;
  return bits;
}

/// A path that a request names. An end of `/` or `/.` asks for a folder, and so follows a link.
struct ArchivePath {
  std::string container;
  std::string path;
  std::string name;  ///< Its last part, or "." if only a folder's content is meant.
  FileStatus status;
};

Result<ArchivePath> find_archive_path(const Request& request) {
  const std::string asked = request.parameter("path");
  if (asked.empty() || contains(asked, '\0'))
    return invalid("bad parameter: path cannot be empty, or hold a zero byte");
  const engine::Container container = BERTH_TRY(request.container());
  ArchivePath found{container.id, '/' + clean_path(asked)};
  const bool content_only = asked == "." || asked.ends_with("/.");
  found.name = content_only ? "." : found.path == "/" ? "/" : base_name(found.path);
  const auto look = [&]() -> Result<FileStatus> {
    auto status = request.engine.container_files->stat(container.id, found.path);
    if (status || status.error().status != Status::not_found) return status;
    return fail(Status::not_found, "Could not find the file ", printable(asked), " in container ",
                printable(request.subject));
  };
  found.status = BERTH_TRY(look());
  if (!content_only && !asked.ends_with('/')) return found;
  if (S_ISLNK(found.status.mode)) {
    found.path = found.status.link_target;
    found.status = BERTH_TRY(look());
  }
  if (!S_ISDIR(found.status.mode)) return invalid(printable(asked), " is not a directory");
  return found;
}

Headers stat_headers_of(const ArchivePath& found) {
  const FileStatus& status = found.status;
  const Json stat = Json::object({{"name", found.name},
                                  {"size", status.bytes},
                                  {"mode", go_mode_of(status.mode)},
                                  {"mtime", format_moment(std::max<int64_t>(status.modified_ns, 1))},
                                  {"linkTarget", status.link_target}});
  return {{"X-Docker-Container-Path-Stat", base64_encode(stat.text())}};
}

/// The reply begins with its first piece, so that an early failure still has its status.
Result<> send_container_tar(const Request& request, const std::string& id, RootRead what, const Headers& headers = {}) {
  const auto send = [&](std::string_view piece) -> Result<> {
    if (!request.http.answered()) BERTH_TRY(request.http.begin_stream("application/x-tar", headers));
    return request.http.send_piece(piece);
  };
  BERTH_TRY(request.engine.container_files->read(id, std::move(what), send));
  return send({});
}

Result<> stat_archive(const Request& request) {
  return request.http.send_head(200, stat_headers_of(BERTH_TRY(find_archive_path(request))));
}

Result<> get_archive(const Request& request) {
  const ArchivePath found = BERTH_TRY(find_archive_path(request));
  RootRead what{{.path = found.path}};
  what.name = found.name == "/" ? "." : found.name;
  return send_container_tar(request, found.container, std::move(what), stat_headers_of(found));
}

Result<> put_archive(const Request& request) {
  const ArchivePath found = BERTH_TRY(find_archive_path(request));
  RootWrite where{{.path = S_ISLNK(found.status.mode) ? found.status.link_target : found.path}};
  if (Inventory inventory(request); request.flag("copyUIDGID"))
    where.as_user = !config_of(BERTH_TRY(request.container()), inventory)["User"].string().empty();
  where.keep_types = request.flag("noOverwriteDirNonDir");
  return request.acknowledge(
      request.engine.container_files->write(found.container, std::move(where), request.http.upload()), 200);
}

Result<> export_container(const Request& request) {
  RootRead what{{.path = "/"}};
  what.without_mounts = true;
  return send_container_tar(request, BERTH_TRY(request.container()).id, std::move(what));
}

Result<> list_changes(const Request& request) {
  Json rows = Json::array();
  for (const RootChange& change : BERTH_TRY(request.engine.container_files->changes(BERTH_TRY(request.container()).id)))
    rows.append(Json::object({{"Path", change.path}, {"Kind", static_cast<int>(change.kind)}}));
  return request.reply(rows);
}

Result<> commit_container(const Request& request) {
  engine::Engine& engine = request.engine;
  const engine::Container container = BERTH_TRY(engine.containers->find(request.parameter("container")));
  const auto base = BERTH_TRY(engine.image_store.find(container.version.image)).second;
  Inventory inventory(request);
  const bool wants_pause = request.parameter("pause").empty() || request.flag("pause");
  const auto runs = [&] {
    return engine.containers->find(container.id).value_or({}).state == engine::ContainerState::running;
  };
  return commit_image(request, *base, config_of(container, inventory), [&](const PieceSink& layer) -> Result<> {
    const bool pauses = wants_pause && runs();
    const auto paused = pauses ? engine.containers->pause(container.id, true) : Result<>();
    // One that has just ended is as still as a paused one.
    if (!paused && paused.error().status != Status::conflict) return paused.error();
    const auto written = engine.container_files->diff(container.id, layer);
    const auto resumed = pauses && paused ? engine.containers->pause(container.id, false) : Result<>();
    return written && !resumed && resumed.error().status != Status::conflict ? resumed : written;
  });
}

}  // namespace

Routes file_routes() {
  return {{"HEAD", "/containers/*/archive", stat_archive}, {"GET", "/containers/*/archive", get_archive},
          {"PUT", "/containers/*/archive", put_archive},   {"GET", "/containers/*/export", export_container},
          {"GET", "/containers/*/changes", list_changes},  {"POST", "/commit", commit_container}};
}

}  // namespace berth::api::docker
