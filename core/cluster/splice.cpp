#include "core/cluster/splice.hpp"

#include <sys/socket.h>

#include <thread>

#include "support/files.hpp"

namespace berth {

Result<> with_input_carried(Connection& client, Connection& far, const std::function<Result<>()>& carry_back) {
  const Flag done = BERTH_TRY(Flag::create());
  client.set_deadline({.cancel_fd = done.fd()});
  std::thread carrier([&] {
    // What the far end no longer takes is dropped, since it may still have output to give.
    const auto drop_on_failure = [&far](std::string_view piece) {
      (void)far.write(piece);
      return Result<>();
    };
    (void)client.drain(drop_on_failure);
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
  return with_input_carried(
      client, far, [&] { return far.drain([&client](std::string_view piece) { return client.write(piece); }); });
}

}  // namespace berth
