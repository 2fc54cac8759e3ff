#pragma once

#include "core/images/images.hpp"
#include "core/network/network.hpp"
#include "hosts/checker/subject.hpp"
#include "support/namespaces.hpp"

namespace berth::checker {

inline constexpr const char* workload_name = "localhost/berth-conformance:1";

/// The parts of a node that stand behind a backend's services. One process has them at a time.
class Premises {
 public:
  static Result<std::unique_ptr<Premises>> open(const Subject& subject);

  /// Imports the image in `file`, or without one makes it from the built-in workload.
  Result<> add_workload(const Subject& subject, const std::string& file);

  Images& images() { return *images_; }
  /// berth's network is in a namespace of its own, so that the machine's is left alone. Use it only during a visit.
  Result<NetworkVisit> visit_network();
  Network& network() { return network_; }

 private:
  Result<Fd> make_network();

  std::unique_ptr<Store> store_;
  std::unique_ptr<Images> images_;
  Network network_{{{0x0A4D0000}, 20}};
  Result<Fd> namespace_ = fail(Status::unavailable, "the backend does not list the service network");
};

}  // namespace berth::checker
