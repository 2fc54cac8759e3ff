#include "core/network/resolver_link.hpp"

#include "core/log/log.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/service_unit.hpp"
#include "support/sockets.hpp"

namespace berth {

using namespace std::chrono_literals;

Result<ResolverGreeting> ResolverLink::connect() {
  connection_ = BERTH_TRY(connect_unix(folder_ + "/socket"));
  return receive_as<ResolverGreeting>(connection_.get(), Deadline::in(5s));
}

Result<> ResolverLink::spawn(Address gateway) {
  BERTH_TRY(make_folders(folder_));
  BERTH_TRY(remove_tree(folder_ + "/socket"));
  const Fd listener = BERTH_TRY(listen_unix(folder_ + "/socket", 0600));
  const Fd folder = BERTH_TRY(open_file(folder_, O_PATH | O_DIRECTORY));
  Child resolver =
      BERTH_TRY(Child::spawn({program_, gateway.text()}, {-1, -1, -1, listener.get(), folder.get()}, false));
  BERTH_TRY(move_to_refuges(resolver.pid()));
  const SharedFd ended = resolver.release();
  loop_.while_readable(ended, [ended] {
    Child::reap(ended.get());
    return false;
  });
  return {};
}

Result<> ResolverLink::start(Address gateway) {
  struct stat network {};
  ::stat("/proc/self/ns/net", &network);
  auto greeting = connect();
  if (!greeting || greeting->version != resolver_protocol_version || greeting->address != gateway.text() ||
      greeting->network_namespace != static_cast<int64_t>(network.st_ino)) {
    end();
    BERTH_TRY(spawn(gateway));
    greeting = BERTH_TRY(connect().within("the resolver did not start"));
  }
  if (!greeting->error.empty()) return fail(Status::unavailable, greeting->error);
  port_ = static_cast<uint16_t>(greeting->port);
  published_.clear();
  // It sends nothing more, so this is its end.
  loop_.while_readable(connection_, [this, gateway, watched = connection_] {
    if (watched.get() != connection_.get()) return false;  // It was replaced on purpose.
    log::warning("the resolver has gone; starting another");
    retry_ = loop_.after(10ms, [this, gateway] { replace(gateway); });
    return false;
  });
  return {};
}

void ResolverLink::replace(Address gateway) {
  const auto started = start(gateway);
  if (started) return restarted_();
  log::error("cannot start the resolver: ", started.error().message);
  retry_ = loop_.after(2s, [this, gateway] { replace(gateway); });
}

void ResolverLink::end() {
  if (!connection_) (void)connect();
  if (connection_ && send_as(connection_.get(), NameTable{.quit = true}, Deadline::in(1s))) {
    (void)Deadline::in(1s).wait(connection_.get(), POLLRDHUP);
  }
  connection_ = {};
}

void ResolverLink::publish(const NameTable& table) {
  const Json message = to_json(table);
  std::string text = message.text();
  if (!connection_ || text == published_) return;
  published_ = std::move(text);
  // After half a message nothing more can be sent. Hanging up brings a new connection.
  if (!send_message(connection_.get(), message, Deadline::in(2s))) ::shutdown(connection_.get(), SHUT_RDWR);
}

}  // namespace berth
