// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/filters.hpp"
#include "core/api/http/exchange.hpp"
#include "core/engine/engine.hpp"

namespace berth::api::docker {

/// The minor numbers of the API's versions. Raising the oldest would break Traefik and Testcontainers.
inline constexpr int oldest_version = 24;
inline constexpr int newest_version = 44;

/// One request, read and answered by Docker's conventions. A parameter that no handler asks for is ignored.
struct Request {
  engine::Engine& engine;
  Exchange& http;
  int version = newest_version;
  bool read_only = false;  ///< It came by the read-only socket, and must be shown no environment values.
  std::string subject;     ///< What the route's wildcard matched.

  /// Of one that is repeated, the first.
  [[nodiscard]] std::string parameter(const std::string& name) const {
    const auto values = http.parameters(name);
    return values.empty() ? "" : values.front();
  }
  /// Anything is true but nothing, 0, no, false and none.
  [[nodiscard]] bool flag(const std::string& name) const;
  [[nodiscard]] Result<std::optional<int64_t>> number(const std::string& name) const;
  [[nodiscard]] Result<std::optional<int64_t>> moment_ns(const std::string& name) const;
  [[nodiscard]] Result<Filters> filters(const Strings& known) const;

  /// The one that `subject` names.
  [[nodiscard]] Result<engine::Container> container() const { return engine.containers->find(subject); }

  Result<> reply(const Json& body, int status = 200) const { return http.reply(status, body); }
  /// With no body, unless the outcome is an error.
  Result<> acknowledge(const Result<>& outcome, int status = 204) const;
  /// Adds a line to a stream of JSON, which it begins if need be. end_stream() ends that.
  Result<> send_line(const Json& line) const { return http.stream("application/json", line.text() + '\n'); }
  Result<> end_stream() const { return http.stream("application/json", {}); }
};

/// {"message"}
Json error_message(const Error& error);

}  // namespace berth::api::docker
