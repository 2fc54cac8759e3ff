#include "core/api/routes.hpp"
#include "core/model/identity.hpp"
#include "core/node/volumes.hpp"

namespace berth {
namespace {

Result<> list(Node& node, Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(list_volumes(node, exchange.parameter("project"), true))));
}

Result<> remove(Node& node, Exchange& exchange) {
  BERTH_TRY(remove_volume(node, {exchange.parameter("project"), exchange.subject}, BERTH_TRY(exchange.flag("force"))));
  return exchange.reply_empty();
}

// The upload is spooled first. Through a pipe, a client that broke off could look like the end of the tar.
Result<> import_tar(Node& node, Exchange& exchange) {
  const std::string path = cat(node.images().scratch(), '/', new_id());
  Fd spool = BERTH_TRY(open_file(path, O_RDWR | O_CREAT | O_EXCL));
  ::unlink(path.c_str());
  BERTH_TRY(
      BERTH_TRY(exchange.body())->drain([&spool](std::string_view piece) { return write_all(spool.get(), piece); }));
  if (::lseek(spool.get(), 0, SEEK_CUR) == 0) return invalid("the tar is empty");
  ::lseek(spool.get(), 0, SEEK_SET);
  const auto existing = find_volume(node, {exchange.parameter("project"), exchange.subject});
  if (!existing && existing.error().status != Status::not_found) return existing.error();
  const VolumeRef volume{existing ? existing->project : exchange.project_or_default(), exchange.subject};
  BERTH_TRY(import_volume(node, {volume, std::move(spool)}, exchange.parameter("backend")));
  return exchange.reply_empty();
}

// A failure midway closes the connection without the last chunk, which every client sees as an error.
Result<> export_tar(Node& node, Exchange& exchange) {
  const VolumeStatus volume = BERTH_TRY(find_volume(node, {exchange.parameter("project"), exchange.subject}));
  Pipe pipe = BERTH_TRY(make_pipe());
  auto packing = std::async(std::launch::async, [&, tar = std::move(pipe.write)]() mutable {
    return call_backend(node, volume.backend, operations::volume_export, volume_key(volume),
                        {{volume.project, volume.name}, std::move(tar)}, volume_transfer_time);
  });
  auto sent = FileReader(pipe.read.get()).drain([&exchange](std::string_view piece) -> Result<> {
    if (!exchange.answered()) BERTH_TRY(exchange.begin_stream("application/x-tar"));
    return exchange.send_piece(piece);
  });
  pipe.read.reset();
  BERTH_TRY(packing.get());
  return sent ? exchange.send_piece({}) : sent;
}

}  // namespace

HttpRoutes volume_routes(Node& node) {
  return {{"GET", "/api/compute/volumes", Access::admin, {}, on(node, list)},
          {"GET", "/api/compute/volumes/*", Access::admin, {}, on(node, export_tar)},
          {"PUT", "/api/compute/volumes/*", Access::admin, {"backend"}, on(node, import_tar)},
          {"DELETE", "/api/compute/volumes/*", Access::admin, {"force"}, on(node, remove)}};
}

}  // namespace berth
