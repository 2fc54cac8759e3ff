#pragma once

#include <berth/fd.hpp>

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

/// Brings loopback up in the calling thread's namespace, and lets any user bind low ports and ping, as Docker does.
Result<> prepare_network_namespace();

/// A new one, prepared so. It lasts while the descriptor or a process holds it.
Result<Fd> make_network_namespace();

}  // namespace berth
