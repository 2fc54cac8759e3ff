// SPDX-License-Identifier: Apache-2.0
#include "core/rpc/splice.hpp"

#include <sys/socket.h>

#include <thread>

#include "support/files.hpp"

namespace berth::rpc {

Result<> carry_both_ways(Connection& client, Connection& far, const std::function<void()>& carry_input,
                         const std::function<Result<>()>& carry_back) {
  const Flag done = BERTH_TRY(Flag::create());
  client.set_deadline({.cancel_fd = done.fd()});
  std::thread carrier([&] {
    carry_input();
    ::shutdown(far.fd(), SHUT_RDWR);
  });
  auto carried = carry_back();
  done.raise();
  ::shutdown(far.fd(), SHUT_RDWR);
  carrier.join();
  client.set_deadline({});
  return carried;
}

Result<> splice(Connection& client, Connection& far) {
  // What the far end no longer takes is dropped, since it may still have output to give.
  const auto drop_on_failure = [&far](std::string_view piece) {
    (void)far.write(piece);
    return Result<>();
  };
  return carry_both_ways(
      client, far, [&] { (void)client.drain(drop_on_failure); },
      [&] { return far.drain([&client](std::string_view piece) { return client.write(piece); }); });
}

}  // namespace berth::rpc
