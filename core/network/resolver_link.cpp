#include "core/network/resolver_link.hpp"

#include "core/log/log.hpp"
#include "core/network/resolver_sockets.hpp"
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

Result<> ResolverLink::spawn(const std::vector<Fd>& sockets) {
  BERTH_TRY(make_folders(folder_));
  BERTH_TRY(remove_tree(folder_ + "/socket"));
  const Fd listener = BERTH_TRY(listen_unix(folder_ + "/socket", 0600));
  const Fd folder = BERTH_TRY(open_file(folder_, O_PATH | O_DIRECTORY));
  std::vector<int> descriptors{-1, -1, -1, listener.get(), folder.get()};
  for (const Fd& socket : sockets) descriptors.push_back(socket.get());
  Child resolver = BERTH_TRY(Child::spawn({program_, gateway_.text()}, descriptors, false));
  BERTH_TRY(move_to_refuges(resolver.pid()));
  const SharedFd ended = resolver.release();
  loop_.while_readable(ended, [ended] {
    Child::reap(ended.get());
    return false;
  });
  return {};
}

Result<> ResolverLink::start(Address gateway) {
  gateway_ = gateway;
  struct stat network {};
  ::stat("/proc/self/ns/net", &network);
  const auto greeting = connect();
  const bool in_place = greeting && greeting->address == gateway.text() &&
                        greeting->network_namespace == static_cast<int64_t>(network.st_ino);
  return in_place ? adopt(*greeting) : start_anew({});
}

Result<> ResolverLink::start_anew(const std::vector<Fd>& sockets) {
  end();
  BERTH_TRY(spawn(sockets));
  return adopt(BERTH_TRY(connect().within("the resolver did not start")));
}

Result<> ResolverLink::adopt(const ResolverGreeting& greeting) {
  if (!greeting.error.empty()) return fail(Status::unavailable, greeting.error);
  port_ = static_cast<uint16_t>(greeting.port);
  outdated_ = greeting.version != resolver_protocol_version;
  published_.clear();
  // It sends nothing more, so this is its end.
  loop_.while_readable(connection_, [this, watched = connection_] {
    if (watched.get() != connection_.get()) return false;  // It was replaced on purpose.
    log::warning("the resolver has gone; starting another");
    retry_ = loop_.after(10ms, [this] { restart(); });
    return false;
  });
  return {};
}

void ResolverLink::restart() {
  const auto started = start(gateway_);
  if (started) return restarted_();
  log::error("cannot start the resolver: ", started.error().message);
  retry_ = loop_.after(2s, [this] { restart(); });
}

// Queries wait in the sockets, which stay open throughout, until the new resolver has its table.
void ResolverLink::upgrade() {
  log::info("replacing the resolver, which is of another version");
  auto sockets = copy_resolver_sockets(folder_, {gateway_, port_});
  if (!sockets) log::warning("names will not resolve for a moment: ", sockets.error().message);
  const auto started = start_anew(sockets ? sockets.take() : std::vector<Fd>());
  outdated_ = false;
  if (started) return;
  log::error("cannot start the resolver: ", started.error().message);
  retry_ = loop_.after(10ms, [this] { restart(); });
}

void ResolverLink::end() {
  if (!connection_) (void)connect();
  if (connection_ && send_as(connection_.get(), NameTable{.quit = true}, Deadline::in(1s))) {
    (void)Deadline::in(1s).wait(connection_.get(), POLLRDHUP);
  }
  connection_ = {};
}

void ResolverLink::publish(const NameTable& table) {
  if (outdated_) upgrade();
  const Json message = to_json(table);
  std::string text = message.text();
  if (!connection_ || text == published_) return;
  published_ = std::move(text);
  // After half a message nothing more can be sent. Hanging up brings a new connection.
  if (!send_message(connection_.get(), message, Deadline::in(2s))) ::shutdown(connection_.get(), SHUT_RDWR);
}

}  // namespace berth
