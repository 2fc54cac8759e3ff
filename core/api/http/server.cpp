// SPDX-License-Identifier: Apache-2.0
#include "core/api/http/server.hpp"

#include "core/api/http/exchange.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

namespace berth::api {

using namespace std::chrono_literals;

Result<Fd> listen_privately(const std::string& path) {
  if (struct stat status{}; ::lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) return invalid(path, " exists and is not a socket");
    if (connect_unix(path)) return fail(Status::conflict, "another program is listening on ", path);
    ::unlink(path.c_str());
  }
  BERTH_TRY(make_folders(parent_of(path), 0755));
  return listen_unix(path, 0600);
}

Result<> Server::listen(const DaemonConfig& config) {
  if (config.listen) {
    tls_ = BERTH_TRY(make_tls_acceptor(config.tls_certificate, config.tls_key));
    BERTH_TRY(remote_.listen(*config.listen));
  }
  local_.adopt(BERTH_TRY(listen_privately(config.socket).within("api.socket")));
  path_ = config.socket;
  return {};
}

void Server::remove_socket() const { ::unlink(path_.c_str()); }

void Server::serve(EventLoop& loop, Handler handler) {
  handler_ = std::move(handler);
  const std::string refusal = response_head(503, {{"Connection", "close"}}) +
                              error_body(fail(Status::unavailable, "the daemon has too many connections")).text();
  const auto serve_local = [this](Fd socket) {
    for (Connection connection(std::move(socket)); handler_(connection, false);) continue;
  };
  const auto serve_remote = [this](Fd socket) {
    for (const auto opened = tls_(std::move(socket), Deadline::in(10s)); opened && handler_(**opened, true);) continue;
  };
  local_.start(loop, serve_local, refusal);
  remote_.start(loop, serve_remote, refusal);
}

}  // namespace berth::api
