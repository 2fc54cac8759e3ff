// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/node.hpp"

namespace berth::node {

/// A transfer goes at its client's pace.
inline constexpr std::chrono::hours transfer_time{24};

/// Calls an operation that writes to its request's `tar`, and passes that to `sink`. For a thread that may wait.
template <class Request>
Result<> receive_from_backend(Node& node, const std::string& backend, const Operation<Request, Nothing>& operation,
                              const std::string& key, Request request, const PieceSink& sink) {
  Pipe pipe = BERTH_TRY(make_pipe());
  set_nonblocking(pipe.read.get());
  request.tar = std::move(pipe.write);
  const Flag ended = BERTH_TRY(Flag::create());
  const auto outcome = std::make_shared<std::promise<Result<Nothing>>>();
  node.loop().post([=, &node, request = std::move(request)] {
    node.registry().find(backend)->dispatcher->call(operation, key, request, transfer_time,
                                                    [outcome, ended](Result<Nothing> reply) {
                                                      outcome->set_value(std::move(reply));
                                                      ended.raise();
                                                    });
  });
  std::string buffer(size_t{64} << 10, '\0');
  for (bool over = false;;) {
    const ssize_t count = ::read(pipe.read.get(), buffer.data(), buffer.size());
    if (count > 0) BERTH_TRY(sink(std::string_view(buffer).substr(0, count)));
    if (count > 0) continue;
    if (count == 0 || over) break;
    over = !Deadline{.cancel_fd = ended.fd()}.wait(pipe.read.get());
  }
  BERTH_TRY(outcome->get_future().get().within("backend ", backend));
  return {};
}

}  // namespace berth::node
