// SPDX-License-Identifier: Apache-2.0
#include "core/backends/dispatcher.hpp"

#include <mutex>

#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// "wait" returns when it is cancelled, and "stuck" only when it is released. Others return at once.
class Puppet : public backends::Plugin {
 public:
  Result<Json> call(const std::string& operation, const Json& /*request*/, const Deadline& deadline) override {
    note(operation);
    if (operation == "wait") BERTH_TRY(deadline.wait(-1));
    if (operation == "stuck" || operation == "volume.export") BERTH_TRY(Deadline::in(30s).wait(release.fd()));
    return Json::object();
  }
  void give_up() override { release.raise(); }

  Strings seen() {
    const std::lock_guard lock(mutex_);
    return seen_;
  }

  const Flag release = ok(Flag::create());

 private:
  void note(const std::string& operation) {
    const std::lock_guard lock(mutex_);
    seen_.push_back(operation);
  }
  std::mutex mutex_;
  Strings seen_;
};

class Dispatch : public testing::Test {
 protected:
  void call(const std::string& operation, const std::string& key, std::chrono::milliseconds time = 30s) {
    dispatcher.call(operation, key, Json(), time, [this, operation](const Result<Json>& reply) {
      heard.push_back(cat(operation, ' ', reply ? BERTH_OK : static_cast<int>(reply.error().status)));
    });
  }

  void run_until(const std::function<bool()>& done) {
    EventLoop::Ticket timer;
    const std::function<void()> look = [&] {
      if (done()) return loop.stop();
      timer = loop.after(1ms, look);
    };
    loop.post(look);
    loop.run();
  }

  void TearDown() override { plugin->release.raise(); }

  EventLoop loop;
  Puppet* plugin = new Puppet();
  backends::Dispatcher dispatcher{{std::shared_ptr<backends::Plugin>(plugin)}, loop};
  Strings heard;
};

TEST_F(Dispatch, StopCancelsEarlierCallsButNotOtherStops) {
  for (const char* operation : {"wait", "queued", "stop", "stop", "destroy"}) call(operation, "a");
  run_until([this] { return heard.size() == 5; });
  EXPECT_EQ(heard, (Strings{"wait 8", "queued 8", "stop 0", "stop 0", "destroy 0"}));
  EXPECT_EQ(plugin->seen(), (Strings{"wait", "stop", "stop", "destroy"}));
}

TEST_F(Dispatch, AStuckCallTimesOutAndHoldsUpOnlyItsOwnInstance) {
  call("stuck", "a", 100ms);
  call("behind", "a");
  call("other", "b");
  run_until([this] { return heard.size() == 3; });
  // The last runs only because the dispatcher gave up on the plugin.
  EXPECT_EQ(heard, (Strings{"other 0", "stuck 7", "behind 0"}));
}

TEST_F(Dispatch, CallsBeyondThePoolWaitAndThoseThatExpireNeverRun) {
  for (size_t i = 0; i < backends::Dispatcher::max_concurrent_calls; ++i) call("stuck", cat(i));
  call("late", "x", 50ms);
  run_until([this] { return !heard.empty() && plugin->seen().size() >= backends::Dispatcher::max_concurrent_calls; });
  EXPECT_EQ(heard, Strings{"late 7"});
  EXPECT_EQ(plugin->seen(), Strings(backends::Dispatcher::max_concurrent_calls, "stuck"));
}

TEST_F(Dispatch, StalledTransfersHoldUpNoOtherCall) {
  for (size_t key = 0; key < backends::Dispatcher::max_concurrent_transfers; ++key) call("volume.export", cat(key));
  call("volume.export", "late", 50ms);
  call("volume.remove", "late");
  call("start", "other");
  run_until([this] { return heard.size() == 3; });
  EXPECT_TRUE(contains(heard, "start 0") && contains(heard, "volume.remove 0"));
}

TEST_F(Dispatch, AMalformedReplyIsAnError) {
  std::optional<Result<ListReply>> reply;
  dispatcher.call(operations::list, "a", {}, 30s, [&reply](Result<ListReply> got) { reply = std::move(got); });
  run_until([&reply] { return reply.has_value(); });
  EXPECT_TRUE(fails_with(*reply, "the backend's reply to list is malformed"));
}

}  // namespace
}  // namespace berth
