#include "core/node/volumes.hpp"
#include "core/api/node/node_daemon.hpp"
#include "core/model/identity.hpp"
#include "core/node/resource_claim.hpp"
#include "core/store/disk.hpp"

namespace berth {

// So that a controller which asks next is told of the change.
void NodeDaemon::recount_volumes() {
  node_.await<bool>([this](const auto& done) {
    VolumeCensus& census = member_.runtime().volumes();
    census.begun() ? census.recount([done] { done(true); }) : done(true);
  });
}

Result<> NodeDaemon::with_catalog(const AuditEvent& /*event*/, const CatalogEdit& edit) {
  return node_.ask([&]() -> Result<> {
    Catalog next = node_.catalog();
    BERTH_TRY(edit(next, service_records(node_)));
    if (Changes changes = node_.catalog().changes_to(next); !changes.empty())
      BERTH_TRY(node_.parts().store.commit(std::move(changes)));
    node_.catalog() = std::move(next);
    return {};
  });
}

Result<std::vector<VolumeStatus>> NodeDaemon::held_volumes(const std::string& project, const std::string& node,
                                                           bool sizes) {
  if (!node.empty() && !node_.ask([&] { return selects(node, node_.name()); }))
    return invalid("this is node ", node_.id(), ", not ", quote(node));
  return list_volumes(node_, project, sizes);
}

Result<Strings> NodeDaemon::held_volume_keys() { return keys_of(BERTH_TRY(list_volumes(node_, {}, false))); }

Result<> NodeDaemon::remove_volume(const VolumeStatus& volume, bool /*force*/) {
  let_removals_finish();
  BERTH_TRY(node_.call_backend(volume.backend, operations::volume_remove, volume_key(volume),
                               {volume.project, volume.name}, std::chrono::hours(1)));
  recount_volumes();
  return {};
}

// The upload is spooled first. Through a pipe, a client that broke off could look like the end of the tar.
Result<> NodeDaemon::import_volume(Exchange& exchange, const VolumeStatus& volume) {
  Reader& upload = *BERTH_TRY(exchange.body());
  Fd tar = BERTH_TRY(spool(node_.images().scratch(), [&upload](const PieceSink& take) { return upload.drain(take); }));
  if (::lseek(tar.get(), 0, SEEK_CUR) == 0) return invalid("the tar is empty");
  ::lseek(tar.get(), 0, SEEK_SET);
  BERTH_TRY(
      berth::import_volume(node_, {{volume.project, volume.name}, std::move(tar)}, exchange.parameter("backend")));
  recount_volumes();
  return {};
}

// A failure midway closes the connection without the last chunk, which every client sees as an error.
Result<> NodeDaemon::serve_volume_export(Exchange& exchange, const VolumeStatus& volume) {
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
