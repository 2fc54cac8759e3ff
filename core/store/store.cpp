// SPDX-License-Identifier: Apache-2.0
#include "core/store/store.hpp"

#include <algorithm>
#include <berth/fd.hpp>
#include <condition_variable>
#include <future>
#include <thread>

namespace berth::store {
namespace {

constexpr std::chrono::milliseconds lazy_delay{250};
/// A daemon may have nothing more to write, and must not look broken for ever.
constexpr std::chrono::seconds failure_memory{30};

class BatchingStore : public Store {
 public:
  explicit BatchingStore(std::unique_ptr<Backing> backing)
      : backing_(std::move(backing)), writer_([this] { serve(); }) {}

  ~BatchingStore() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    wake_.notify_one();
    writer_.join();
  }

  void write(Changes changes, Done done) override { enqueue({std::move(changes), std::move(done)}); }
  void write_lazily(Changes changes) override { enqueue({std::move(changes), nullptr}); }

  Result<Rows> read(std::string_view kind, const Range& range) override {
    (void)commit({});  // If the disk is full, what is there can still be read.
    const std::lock_guard lock(backing_mutex_);
    return backing_->fetch(kind, range);
  }

  StoreHealth health() override {
    StoreHealth health = backing_->health();
    const std::lock_guard lock(mutex_);
    if (!failure_forgotten_.passed()) health.problems.push_back(failure_);
    return health;
  }

  Result<> close() override {
    const Result<> flushed = commit({});
    const std::lock_guard lock(backing_mutex_);
    const Result<> closed = backing_->close();
    return flushed ? closed : flushed;
  }

 private:
  struct Write {
    Changes changes;
    Done done;
  };

  void enqueue(Write write) {
    {
      const std::lock_guard lock(mutex_);
      urgent_ = urgent_ || write.done != nullptr;
      waiting_.push_back(std::move(write));
    }
    wake_.notify_one();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (bool last = false; !last;) {
      wake_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
      wake_.wait_for(lock, lazy_delay, [this] { return closing_ || urgent_; });
      last = closing_;
      urgent_ = false;
      std::vector<Write> batch = std::exchange(waiting_, {});
      lock.unlock();
      const Result<> outcome = transact(batch).within("cannot write the state");
      if (std::ranges::any_of(batch, [](const Write& write) { return !write.changes.empty(); })) note(outcome);
      for (const Write& write : batch)
        if (write.done) write.done(outcome);
      lock.lock();
      if (outcome) continue;
      // Nobody hears that a lazy write failed, so it is kept for the next attempt.
      std::erase_if(batch, [](const Write& write) { return write.done != nullptr; });
      waiting_.insert(waiting_.begin(), batch.begin(), batch.end());
    }
  }

  void note(const Result<>& outcome) {
    const std::lock_guard lock(mutex_);
    failure_ = outcome ? "" : outcome.error().message;
    failure_forgotten_ = outcome ? Deadline::in({}) : Deadline::in(failure_memory);
  }

  Result<> transact(const std::vector<Write>& batch) {
    Changes changes;
    for (const Write& write : batch) changes.insert(changes.end(), write.changes.begin(), write.changes.end());
    const std::lock_guard lock(backing_mutex_);
    return changes.empty() ? Result<>() : backing_->apply(changes);
  }

  std::mutex backing_mutex_;
  std::unique_ptr<Backing> backing_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Write> waiting_;
  bool urgent_ = false;
  bool closing_ = false;
  std::string failure_;  ///< Of the last write.
  Deadline failure_forgotten_ = Deadline::in({});
  std::thread writer_;
};

}  // namespace

Result<> Store::commit(Changes changes) {
  const auto outcome = std::make_shared<std::promise<Result<>>>();
  write(std::move(changes), [outcome](Result<> written) { outcome->set_value(std::move(written)); });
  return outcome->get_future().get();
}

std::unique_ptr<Store> make_batching_store(std::unique_ptr<Backing> backing) {
  return std::make_unique<BatchingStore>(std::move(backing));
}

}  // namespace berth::store
