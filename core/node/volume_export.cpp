// SPDX-License-Identifier: Apache-2.0
#include "core/node/volume_export.hpp"

#include "core/base/log.hpp"
#include "core/model/syntax/units.hpp"
#include "core/node/volumes.hpp"
#include "core/store/disk.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// For a writer that is starting, or whose backend cannot say whether it runs.
constexpr auto writer_start_time = 30s;
constexpr auto pause_call_time = 10s;
/// More than any end marker and its padding.
constexpr size_t tar_tail_bytes = 16 << 10;

struct Writer {
  std::string instance;
  std::string title;  ///< Such as "service shop/db".
};

/// Keeps instances paused for as long as it lives. Their ids must be locked, and it unlocks them.
class PausedWriters {
 public:
  PausedWriters(Node& node, std::string backend, std::vector<Writer> writers)
      : node_(node), backend_(std::move(backend)), writers_(std::move(writers)) {}
  PausedWriters(const PausedWriters&) = delete;
  PausedWriters& operator=(const PausedWriters&) = delete;

  ~PausedWriters() {
    (void)end();
    node_.loop().post([&node = node_, backend = backend_, writers = writers_] {
      for (const Writer& writer : writers) {
        node.registry().find(backend)->dispatcher->release_execs(writer.instance);
        node.instances().volume_locks().unlock(writer.instance);
      }
    });
  }

  Result<> begin(std::chrono::milliseconds limit) {
    node_.loop().post([&node = node_, backend = backend_, writers = writers_] {
      for (const Writer& writer : writers) node.registry().find(backend)->dispatcher->hold_execs(writer.instance);
    });
    for (const Writer& writer : writers_) {
      const auto reply = node_.call_backend(backend_, operations::pause, writer.instance,
                                            {writer.instance, limit.count()}, pause_call_time);
      if (reply) {
        paused_.push_back(writer);
      } else if (!contains(std::array{Status::conflict, Status::not_found}, reply.error().status)) {
        return reply.error().within("cannot pause ", writer.title);  // With those two, it has just ended.
      }
    }
    return {};
  }

  /// Fails unless each has been paused ever since begin().
  Result<> end() {
    Result<> outcome;
    for (const Writer& writer : std::exchange(paused_, {})) {
      const auto reply =
          node_.call_backend(backend_, operations::unpause, writer.instance, {writer.instance}, pause_call_time);
      if (!reply) outcome = reply.error().within("cannot unpause ", writer.title);
      if (reply && !reply->was_paused)
        outcome = fail(Status::conflict, writer.title, " did not stay paused while the volume was copied; try again");
    }
    return outcome;
  }

 private:
  Node& node_;
  std::string backend_;
  std::vector<Writer> writers_;
  std::vector<Writer> paused_;
};

class VolumeExporter {
 public:
  VolumeExporter(Node& node, const VolumeStatus& volume, const engine::VolumeExport& request)
      : node_(node), volume_(volume), key_(volume_key(volume)), request_(request) {}

  Result<> run() {
    if (node_.ask([this] { return node_.parts().strays.any_runs_on(volume_.backend); })) {
      return fail(Status::conflict, "volume ", volume_.name, " may be in use by a stray, which cannot be paused; ",
                  "put the right store back, or stop the strays with `berth nodes sweep`");
    }
    Fd copy;
    {
      const VolumeLock lock(node_, key_);
      std::vector<Writer> writers = BERTH_TRY(lock_writers());
      if (writers.empty()) return send_directly();
      copy = BERTH_TRY(copy_while_paused(std::move(writers)));
    }
    ::lseek(copy.get(), 0, SEEK_SET);
    return FileReader(copy.get()).drain(request_.send);
  }

 private:
  /// On the loop's thread.
  [[nodiscard]] std::vector<Writer> find_writers() const {
    std::vector<Writer> writers;
    for (const InstanceRecord* instance : node_.instances().unended()) {
      if (instance->backend != volume_.backend || !contains(instance->volumes, key_) ||
          contains(instance->read_only_volumes, key_))
        continue;
      const ContainerRecord* container = node_.containers().find(instance->container);
      writers.push_back({instance->id, container != nullptr ? "service " + container->service : "a job"});
    }
    return writers;
  }

  /// Waits until each of them runs, and no other export has it paused.
  Result<std::vector<Writer>> lock_writers() {
    std::vector<Writer> writers;
    Deadline deadline = Deadline::in(writer_start_time);
    const auto try_lock = [&] {
      runtime::Instances& instances = node_.instances();
      writers = find_writers();
      Strings ids;
      for (const Writer& writer : writers) ids.push_back(writer.instance);
      if (instances.volume_locks().has_writer_on_its_way(key_) ||
          !std::ranges::all_of(ids, std::bind_front(&runtime::Instances::is_alive, &instances)))
        return false;
      deadline = Deadline::in(writer_start_time);
      return instances.volume_locks().try_lock(ids);
    };
    while (!node_.ask(try_lock)) {
      if (deadline.passed())
        return fail(Status::unavailable, "one of its writers is starting, or its state is unknown; see `berth ps`");
      BERTH_TRY(request_.client.pause(10ms));
    }
    return writers;
  }

  /// Passes the backend's tar to `take`.
  Result<> read_tar(const Deadline& deadline, const PieceSink& take) {
    constexpr int pipe_bytes = 1 << 20;
    Pipe pipe = BERTH_TRY(make_pipe());
    ::fcntl(pipe.read.get(), F_SETPIPE_SZ, pipe_bytes);
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline.at - Deadline::Clock::now());
    auto packing = std::async(std::launch::async, [&, tar = std::move(pipe.write)]() mutable {
      return node_.call_backend(volume_.backend, operations::volume_export, key_,
                                {{volume_.project, volume_.name}, std::move(tar)}, left);
    });
    const auto activity = node_.ask([this] { return node_.registry().find(volume_.backend)->dispatcher->activity(); });
    auto taken = [&]() -> Result<> {
      for (std::string buffer(pipe_bytes, '\0');;) {
        BERTH_TRY(deadline.passed() ? fail(Status::timed_out, "timed out") : deadline.wait(pipe.read.get()));
        const size_t size = BERTH_TRY(FileReader(pipe.read.get()).read(buffer));
        if (size == 0) return {};
        const auto waiting_for_us = activity->vouch_for(key_);
        BERTH_TRY(take({buffer.data(), size}));
      }
    }();
    pipe.read.reset();
    const auto packed = packing.get();
    return !taken || packed ? taken : packed.error();
  }

  // With no writer there is no need for a copy, or for room for one. A slow client must not keep a service from
  // starting, so one that does fails the export.
  Result<> send_directly() {
    const auto written = node_.ask([this] { return node_.instances().volume_locks().watch_only(key_); });
    const Error spoilt = fail(Status::conflict, "a container that can write to it started meanwhile; try again");
    std::string tail;
    BERTH_TRY(read_tar(Deadline::in(volume_transfer_time), [&](std::string_view piece) -> Result<> {
      if (*written) return spoilt;
      tail += piece;
      const size_t ready = tail.size() - std::min(tail.size(), tar_tail_bytes);
      BERTH_TRY(request_.send({tail.data(), ready}));
      tail.erase(0, ready);
      return {};
    }));
    return *written ? spoilt : request_.send(tail);
  }

  Result<Fd> copy_while_paused(std::vector<Writer> writers) {
    const std::string first = writers.front().title;
    PausedWriters paused(node_, volume_.backend, std::move(writers));
    const bool can_pause = node_.ask([this] {
      return contains(node_.registry().status_of(*node_.registry().find(volume_.backend)).operations,
                      operations::pause.name);
    });
    if (!can_pause) {
      return fail(Status::conflict, first, " can write to it, and backend ", volume_.backend,
                  " cannot pause that for a consistent copy; stop it first");
    }
    const std::chrono::milliseconds limit = request_.pause_limit.value_or(engine::usual_pause_limit);
    const Deadline deadline = Deadline::in(limit);
    auto copy = store::spool(node_.images().scratch(), [&](const PieceSink& write) -> Result<> {
      BERTH_TRY(paused.begin(limit));
      BERTH_TRY(read_tar(deadline, [&](std::string_view piece) -> Result<> {
        if (request_.client.connection.hung_up()) return engine::Client::gone();
        return write(piece).within("there is no room for a copy, which is needed unless its writers are stopped");
      }));
      return paused.end();
    });
    if (copy || !deadline.passed()) return copy;
    return fail(Status::timed_out, "it could not be copied in the ", format_duration(limit.count()), " for which ",
                first, " may be paused; raise --pause-limit, or stop its writers first");
  }

  Node& node_;
  const VolumeStatus& volume_;
  std::string key_;
  const engine::VolumeExport& request_;
};

}  // namespace

Result<> export_volume(Node& node, const VolumeStatus& volume, const engine::VolumeExport& request) {
  auto exported = VolumeExporter(node, volume, request).run().within("cannot export volume ", volume.name);
  if (!exported) log::warning("project ", volume.project, ": ", exported.error().message);
  return exported;
}

}  // namespace berth::node
