#include "core/node/volumes.hpp"
#include "core/api/node/node_daemon.hpp"
#include "core/model/identity.hpp"
#include "core/store/disk.hpp"

namespace berth {

Result<> NodeDaemon::check_node_named(const Exchange& exchange) {
  const std::string named = exchange.parameter("node");
  if (named.empty() || node_.ask([&] { return selects(named, node_.name()); })) return {};
  return invalid("this is node ", node_.id(), ", not ", quote(named));
}

// So that a controller which asks next is told of the change.
void NodeDaemon::recount_volumes() {
  node_.await<bool>([this](const auto& done) {
    VolumeCensus& census = member_.runtime().volumes();
    census.begun() ? census.recount([done] { done(true); }) : done(true);
  });
}

Result<> NodeDaemon::serve_volumes(Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(list_volumes(node_, exchange.parameter("project"), true))));
}

Result<> NodeDaemon::serve_volume_removal(Exchange& exchange) {
  BERTH_TRY(check_node_named(exchange));
  BERTH_TRY(remove_volume(node_, {exchange.parameter("project"), exchange.subject}, BERTH_TRY(exchange.flag("force"))));
  recount_volumes();
  return exchange.reply_empty();
}

// The upload is spooled first. Through a pipe, a client that broke off could look like the end of the tar.
Result<> NodeDaemon::serve_volume_import(Exchange& exchange) {
  BERTH_TRY(check_node_named(exchange));
  Reader& upload = *BERTH_TRY(exchange.body());
  Fd tar = BERTH_TRY(spool(node_.images().scratch(), [&upload](const PieceSink& take) { return upload.drain(take); }));
  if (::lseek(tar.get(), 0, SEEK_CUR) == 0) return invalid("the tar is empty");
  ::lseek(tar.get(), 0, SEEK_SET);
  const auto existing = find_volume(node_, {exchange.parameter("project"), exchange.subject});
  if (!existing && existing.error().status != Status::not_found) return existing.error();
  const VolumeRef volume{existing ? existing->project : exchange.project_or_default(), exchange.subject};
  BERTH_TRY(import_volume(node_, {volume, std::move(tar)}, exchange.parameter("backend")));
  recount_volumes();
  return exchange.reply_empty();
}

// A failure midway closes the connection without the last chunk, which every client sees as an error.
Result<> NodeDaemon::serve_volume_export(Exchange& exchange) {
  BERTH_TRY(check_node_named(exchange));
  const VolumeStatus volume = BERTH_TRY(find_volume(node_, {exchange.parameter("project"), exchange.subject}));
  Pipe pipe = BERTH_TRY(make_pipe());
  auto packing = std::async(std::launch::async, [&, tar = std::move(pipe.write)]() mutable {
    return node_.call_backend(volume.backend, operations::volume_export, volume_key(volume),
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

}  // namespace berth
