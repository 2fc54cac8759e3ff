// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <poll.h>

#include "core/model/protocol/frames.hpp"
#include "support/connection.hpp"

namespace berth::engine {

enum class Role { admin, project, read_only };
constexpr std::array<std::string_view, 3> names(Role /*tag*/) { return {"admin", "project", "read-only"}; }

struct Caller {
  Role role = Role::admin;
  std::string project;
  // A node is not told these by a controller.
  std::string token;   ///< Its id. The socket's caller has none.
  std::string actor;   ///< Who it is, for the record.
  bool local = false;  ///< It came by one of this daemon's own sockets for the administrator.

  /// Whether it is a project's token, which may reach nothing beyond that project.
  [[nodiscard]] bool is_confined() const { return role == Role::project; }

  void fields(auto& field) {
    field.required("scope", role);
    field.always("project", project);
  }
};

/// Says, while it lives, for whom this thread is working. Whatever a controller audits meanwhile names them.
class ActingFor {
 public:
  explicit ActingFor(const Caller& caller) : before_(std::exchange(current(), caller.actor)) {}
  ActingFor(const ActingFor&) = delete;
  ActingFor& operator=(const ActingFor&) = delete;
  ~ActingFor() { current() = std::move(before_); }

  static std::string actor() { return current(); }

 private:
  static std::string& current() {
    thread_local std::string actor;
    return actor;
  }

  std::string before_;
};

/// Whoever waits for a request to end, and perhaps streams a workload's input and output. Each protocol has its own.
class Client {
 public:
  explicit Client(Connection& its_connection) : connection(its_connection) {}
  virtual ~Client() = default;

  /// Says that the request is accepted, and that output follows.
  virtual Result<> begin_output() = 0;
  virtual Result<> write(Channel channel, std::string_view data) = 0;
  /// For what comes from a log, which says when it was written.
  virtual Result<> write_logged(Channel channel, std::string_view data, int64_t /*time_ns*/) {
    return write(channel, data);
  }
  /// Whether it can send input while it gets output.
  [[nodiscard]] virtual bool is_duplex() const = 0;
  /// Waits for input, or a change of window size. Nothing once it has gone.
  virtual Result<std::optional<Frame>> read() = 0;

  /// Fails as soon as it leaves.
  [[nodiscard]] Result<> pause(std::chrono::milliseconds time) const {
    return Deadline::in(time).wait(connection.fd(), POLLRDHUP) ? gone() : Result<>();
  }
  static Error gone() { return fail(Status::cancelled, "the client has gone"); }

  Connection& connection;  ///< Only to wait on.
  Caller caller;
};

/// Opens what a client is sending. It is called only once the request has passed its checks.
using Upload = std::function<Result<Reader*>()>;

}  // namespace berth::engine
