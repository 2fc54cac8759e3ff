// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/agent/file_tasks.hpp"

#include "internal/container/root_view.hpp"
#include "internal/container/view_files.hpp"
#include "support/container/root.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"

namespace berth::vmm {
namespace {

Result<> print_piece(std::string_view piece) { return write_all(STDOUT_FILENO, piece); }

Result<> find_root_changes(const FileOrder& order, const container::ChangeSink& take) {
  const std::string layer = cat(order.plan.lasting_folder, '/', container::upper_folder);
  if (order.plan.lasting_folder.empty() || !exists(layer)) return {};
  const Fd upper = BERTH_TRY(open_file(layer, O_PATH | O_DIRECTORY));
  const Fd image = BERTH_TRY(open_file(order.plan.layers.at(0), O_PATH | O_DIRECTORY));
  const Strings ours = container::backend_paths(order.task.container, order.task.has_run, upper.get(), image.get());
  return container::find_changes(upper.get(), image.get(), ours, take);
}

Result<> perform(FileOrder order) {
  const FileTask& task = order.task;
  if (task.operation == FileOperation::diff)
    return container::write_layer(std::bind_front(find_root_changes, std::cref(order)), print_piece);
  if (task.operation == FileOperation::changes) {
    RootChangesReply reply;
    BERTH_TRY(find_root_changes(order, [&reply](const RootChange& change, int /*folder*/) {
      reply.changes.push_back(change);
      return Result<>();
    }));
    return print_piece(to_json(reply).text());
  }
  order.plan.folder = "/view";
  BERTH_TRY(make_folders(order.plan.folder));
  const Fd root = BERTH_TRY(order.process ? container::view_running(order.process.get(), "/", !task.without_mounts)
                                          : container::view_stopped(order.plan, !task.without_mounts));
  const RootPath place{{task.container}, task.path};
  if (task.operation == FileOperation::read)
    return container::read_from_view(root.get(), {place, {}, task.name}, print_piece);
  if (task.operation == FileOperation::stat)
    return print_piece(to_json(BERTH_TRY(container::stat_in_view(root.get(), task.path))).text());
  FileReader tar(STDIN_FILENO);
  return container::write_to_view(root.get(), {place, {}, task.as_user, task.keep_types}, tar);
}

}  // namespace

int perform_file_task() {
  auto order = receive_as<FileOrder>(first_passed_fd);
  const auto done = order ? perform(order.take()) : order.error();
  if (!done) (void)write_all(STDERR_FILENO, done.error().message);
  return done ? 0 : static_cast<int>(done.error().status);
}

}  // namespace berth::vmm
