// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <berth/start.hpp>

namespace berth {

/// Keeps the calling thread, and no other, in another network namespace while it lives. Sockets opened meanwhile stay
/// in that namespace.
class NetworkVisit {
 public:
  static Result<NetworkVisit> enter(int network_namespace);
  static Result<NetworkVisit> enter_new();
  /// The namespace that the calling thread is in.
  static Result<Fd> current();

  NetworkVisit(NetworkVisit&&) noexcept = default;
  NetworkVisit& operator=(NetworkVisit&&) = delete;
  ~NetworkVisit();

 private:
  explicit NetworkVisit(Fd home) : home_(std::move(home)) {}
  Fd home_;
};

/// They let any user bind low ports and ping, as Docker does.
StringMap usual_network_sysctls();

/// In the calling thread's namespaces, through /proc.
Result<> write_sysctls(const StringMap& sysctls);

/// Brings loopback up in the calling thread's namespace, and sets these.
Result<> prepare_network_namespace(const StringMap& sysctls = usual_network_sysctls());

/// A new one, prepared so. It lasts while the descriptor or a process holds it.
Result<Fd> make_network_namespace(const StringMap& sysctls = usual_network_sysctls());

}  // namespace berth
