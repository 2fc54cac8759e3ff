#include "plugins/docker/background.hpp"

#include <sys/socket.h>

namespace berth::docker {

Background::~Background() {
  closing_.raise();
  const std::lock_guard lock(mutex_);
  for (const auto& weak : connections_) {
    if (const auto connection = weak.lock()) ::shutdown(connection->fd(), SHUT_RDWR);
  }
}

void Background::run(std::shared_ptr<Connection> connection, std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  connections_.remove_if([](const auto& weak) { return weak.expired(); });
  connections_.push_back(connection);
  threads_.submit([connection = std::move(connection), work = std::move(work)] { work(); });
}

}  // namespace berth::docker
