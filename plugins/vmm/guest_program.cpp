// SPDX-License-Identifier: Apache-2.0
#include "plugins/vmm/guest_program.hpp"

#include "internal/tar/tar_stream.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::vmm {

Result<ProgramEnding> follow_program(const SharedFd& input, const std::function<Result<>(Streams)>& begin,
                                     const PieceSink& output, const Deadline& deadline,
                                     const std::function<Result<>()>& check) {
  Pipe printed = BERTH_TRY(make_pipe());
  Pipe errors = BERTH_TRY(make_pipe());
  SocketPair control = BERTH_TRY(make_socket_pair(SOCK_SEQPACKET));
  BERTH_TRY(begin({input, std::move(printed.write), std::move(errors.write), std::move(control.far)}));
  BERTH_TRY(TarStream(printed.read.get(), deadline, check).drain(output));
  std::array<char, 4096> message{};
  const size_t size = BERTH_TRY(TarStream(errors.read.get(), deadline, check).fill(message));
  berth_control exit{};
  const auto heard = TarStream(control.near.get(), deadline, check).read({reinterpret_cast<char*>(&exit), sizeof exit});
  const bool has_code = heard && *heard == sizeof exit;
  return ProgramEnding{has_code ? exit.first : exit_launch_failed, printable(trim({message.data(), size}))};
}

}  // namespace berth::vmm
