// SPDX-License-Identifier: Apache-2.0
#include "core/network/helper_start.hpp"

#include "internal/refuges.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace berth::network {

Result<> start_helper(EventLoop& loop, const Strings& argv, const std::string& folder, const std::vector<int>& more) {
  BERTH_TRY(make_folders(folder));
  BERTH_TRY(remove_tree(folder + "/socket"));
  const Fd listener = BERTH_TRY(listen_unix(folder + "/socket", 0600));
  const Fd opened = BERTH_TRY(open_file(folder, O_PATH | O_DIRECTORY));
  std::vector<int> descriptors{-1, -1, -1, listener.get(), opened.get()};
  descriptors.insert(descriptors.end(), more.begin(), more.end());
  Child helper = BERTH_TRY(Child::spawn(argv, descriptors, false));
  BERTH_TRY(move_to_refuges(helper.pid()));
  const SharedFd ended = helper.release();
  loop.while_readable(ended, [ended] {
    Child::reap(ended.get());
    return false;
  });
  return {};
}

}  // namespace berth::network
