// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/agent/guest_container.hpp"
#include "plugins/vmm/channel/multiplexer.hpp"

namespace berth::vmm {

/// Runs the workload and each exec as the monitor asks, and carries their streams, signals and ends.
class Agent {
 public:
  explicit Agent(Fd channel) : channel_(std::move(channel), max_order_bytes) {}

  /// Returns only when the channel has failed. The monitor ends the guest.
  Error run();

 private:
  static constexpr size_t max_order_bytes = 32 << 20;

  struct Session {
    Workload workload;
    bool announced = false;
    std::vector<Message> early;  ///< Signals and sizes that came before it could take them.
    std::optional<ExitRecord> exit;
  };

  void obey(const Message& message);
  void open(uint32_t id, bool wants_terminal);
  void begin(uint32_t id, Result<Workload> started);
  static void steer(Session& session, const Message& message);
  void advance(uint32_t id, Session& session, bool has_report, bool has_ended);
  void end(uint32_t id, Session& session, ExitRecord exit);

  Multiplexer channel_;
  std::optional<GuestContainer> container_;
  std::map<uint32_t, Session> sessions_;
};

}  // namespace berth::vmm
