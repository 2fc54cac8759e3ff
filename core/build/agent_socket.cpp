// SPDX-License-Identifier: Apache-2.0
#include "core/build/agent_socket.hpp"

#include "core/build/context/agent_message.hpp"
#include "internal/base64.hpp"
#include "support/connection.hpp"
#include "support/sockets.hpp"

namespace berth::build {

Result<std::unique_ptr<AgentSocket>> AgentSocket::open(Requester& requester, const std::string& id,
                                                       const std::string& path) {
  Fd listener = BERTH_TRY(listen_unix(path, 0600));
  Flag closing = BERTH_TRY(Flag::create());
  return std::make_unique<AgentSocket>(requester, id, std::move(listener), std::move(closing));
}

AgentSocket::AgentSocket(Requester& requester, std::string id, Fd listener, Flag closing)
    : requester_(requester), id_(std::move(id)), listener_(std::move(listener)), closing_(std::move(closing)) {
  threads_.submit([this] {
    constexpr size_t most_connections = 64;
    // Waiting on the flag alone comes first, since a busy listener would hide it.
    for (const Deadline open{.cancel_fd = closing_.fd()}; open.pause({}) && open.wait(listener_.get());) {
      const auto socket = std::make_shared<Fd>(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (*socket && threads_.load() < most_connections)
        threads_.submit([this, socket] { (void)serve(std::move(*socket)); });
    }
  });
}

Result<> AgentSocket::serve(Fd socket) {
  Connection connection(std::move(socket));
  connection.set_deadline({.cancel_fd = closing_.fd()});
  for (;;) {
    const std::string message = base64_encode(BERTH_TRY(read_agent_message(connection)));
    BERTH_TRY(connection.write(
        BERTH_TRY(requester_.ask_for_text({.wants = Asked::agent, .name = id_, .message_b64 = message}))));
  }
}

}  // namespace berth::build
