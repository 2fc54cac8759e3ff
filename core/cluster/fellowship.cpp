#include "core/cluster/fellowship.hpp"

#include "core/cluster/image_transfer.hpp"
#include "core/cluster/splice.hpp"
#include "core/log/log.hpp"
#include "core/model/frames.hpp"
#include "core/model/identity.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr int64_t call_time_ms = 2000;
/// How long a transfer may stall, as when the other end syncs its disk.
constexpr int64_t fetch_patience_ms = 120'000;
constexpr auto look_again = 50ms;

}  // namespace

Fellowship::Fellowship(const ControllerConfig& config, const Identity& identity, Content content, KeyedTls tls)
    : config_(config), content_(std::move(content)), client_(identity, std::move(tls), content_), server_(identity) {
  // A controller that was restored from a backup may share this one's key.
  callers_ = config.cluster.controllers;
  callers_.push_back(identity.key());
  server_.set_callers(callers_);
}

Result<> Fellowship::listen(EventLoop& loop) {
  if (!config_.cluster.listen) return {};
  BERTH_TRY(server_.listen(*config_.cluster.listen).within("cluster.listen"));
  server_.start(loop, {[](int64_t /*epoch*/, const std::string& /*caller*/) { return Result<>(); },
                       std::bind_front(&Fellowship::serve, this)});
  return {};
}

bool Fellowship::serve(AdmittedCall& call) {
  const std::string digest = call.body["digest"].string();
  if (call.method == methods::fetch) {
    const auto fetched = content_.load(digest) ? Result<>() : fetch_content(call.connection, content_, digest);
    return static_cast<bool>(call.reply(fetched ? Result<Json>(Json::object()) : fetched.error()));
  }
  if (call.method == methods::offer) {
    for (bool open = static_cast<bool>(call.reply(Json::object())); open;) {
      const auto wanted = read_frame(call.connection).value_or({});
      open = wanted && send_blob(call.connection, content_, digest, wanted->data);
    }
    return false;
  }
  if (call.method != methods::forward)
    return static_cast<bool>(call.reply(fail(Status::unsupported, "this is a controller, not a node")));
  if (!leading_) return static_cast<bool>(call.reply(fail(Status::unavailable, "it does not lead yet")));
  if (call.reply(Json::object())) serve_(call.connection, call.body["remote"].boolean());
  return false;
}

Result<Peer> Fellowship::peer_of(const Seat& seat) const {
  if (!contains(callers_, seat.key))
    return invalid("the key of controller ", id_of_key(seat.key),
                   " is not under cluster.controllers: ", printable(seat.key));
  if (seat.address.empty()) return invalid("controller ", id_of_key(seat.key), " has no cluster.listen");
  return Peer{id_of_key(seat.key), seat.key, seat.address};
}

Result<bool> Fellowship::forward(Connection& client, bool remote) {
  const Deadline patience = Deadline::in(std::chrono::milliseconds(config_.etcd.lease_ms) + Etcd::patience);
  for (Error why = fail(Status::unavailable, "no controller leads"); !leading_;
       std::this_thread::sleep_for(look_again)) {
    const Election::View view = election_ != nullptr ? election_.load()->view() : Election::View{};
    if (view.leader && contains(view.others, *view.leader)) {
      std::unique_ptr<Connection> leader;
      const NodeCall call{methods::forward, {}, Json::object({{"remote", remote}})};
      const Answer answer = client_.call(BERTH_TRY(peer_of(*view.leader)), call, call_time_ms, &leader);
      if (leader) {
        carry(client, *leader, *view.leader);
        return true;
      }
      why = fail(Status::unavailable, "the leader, at ", view.leader->address, ": ", answer.body.error().message);
    }
    if (patience.passed() || client.hung_up()) return view.outage.value_or(why);
  }
  return false;
}

// A leader that is paused or cut off closes nothing, so its clients are let go when another has taken its place.
void Fellowship::carry(Connection& client, Connection& leader, const Seat& seat) {
  const auto done = Flag::create();
  if (!done) return;
  std::thread watcher([&] {
    while (!Deadline::in(250ms).wait(done->fd()) && election_.load()->view().leader == seat) continue;
    ::shutdown(leader.fd(), SHUT_RDWR);
  });
  client.set_patience({});
  leader.set_patience({});
  (void)splice(client, leader);
  done->raise();
  watcher.join();
}

Result<> Fellowship::give(const Seat& seat, const ImageId& image) {
  const Peer peer = BERTH_TRY(peer_of(seat));
  // Any answer will do. One that is paused must not be given all the time that a transfer may take.
  if (const Answer answer = client_.call(peer, {.method = methods::describe}, call_time_ms);
      answer.reach != Answer::Reach::answered)
    return answer.body.error();
  BERTH_TRY(client_.call(peer, {methods::fetch, {}, to_json(image)}, fetch_patience_ms).body);
  return {};
}

Result<> Fellowship::take(const Seat& seat, const std::string& digest) {
  std::unique_ptr<Connection> connection;
  BERTH_TRY(
      client_
          .call(BERTH_TRY(peer_of(seat)), {methods::offer, {}, to_json(ImageId{{}, digest})}, call_time_ms, &connection)
          .body);
  connection->set_patience(std::chrono::milliseconds(fetch_patience_ms));
  return fetch_content(*connection, content_, digest);
}

// One that does not answer is waited for until its lease has run out. It is then no standby, and catches up on its
// return.
Result<> Fellowship::share(const ImageId& image) {
  const Deadline patience = Deadline::in(std::chrono::milliseconds(config_.etcd.lease_ms) + Etcd::patience);
  const auto standbys = BERTH_TRY(election_.load()->others_now());
  for (const Seat& seat : standbys) {
    for (auto given = give(seat, image); !given; given = give(seat, image)) {
      if (!contains(BERTH_TRY(election_.load()->others_now()), seat)) break;
      if (given.error().status != Status::unavailable || patience.passed())
        return fail(Status::unavailable, "the standby at ", seat.address,
                    " could not be given it: ", given.error().message);
      std::this_thread::sleep_for(5 * look_again);
    }
  }
  return {};
}

Result<> Fellowship::exchange_images(Images& images, const Seat& seat) {
  const auto wanted = BERTH_TRY(images.wanted());
  Result<> outcome;
  for (const std::string& digest : wanted) {
    if (content_.load(digest)) {
      BERTH_TRY(give(seat, {{}, digest}));
    } else if (const auto taken = is_digest(digest) ? take(seat, digest) : Result<>(); !taken) {
      outcome = taken.error().within("this controller lacks image ", digest);
    }
  }
  return outcome;
}

// Each standby is brought level once in each of its lives. It may also have what this one missed while it was away.
void Fellowship::keep_in_step(Images& images) {
  std::set<std::string> level;
  for (std::string complaint;; std::this_thread::sleep_for(250ms)) {
    for (const Seat& seat : election_.load()->view().others) {
      const auto exchanged = level.contains(seat.lease) ? Result<>() : exchange_images(images, seat);
      if (exchanged) level.insert(seat.lease);
      if (exchanged) continue;
      if (std::exchange(complaint, exchanged.error().message) != exchanged.error().message)
        log::warning("the images of the standby at ", seat.address, " are not in step: ", complaint);
      std::this_thread::sleep_for(2s);
    }
  }
}

void Fellowship::lead(Images& images, Serve serve) {
  images.before_naming(std::bind_front(&Fellowship::share, this));
  serve_ = std::move(serve);
  leading_ = true;
  std::thread([this, &images] { keep_in_step(images); }).detach();
}

}  // namespace berth
