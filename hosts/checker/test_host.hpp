// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/images/images.hpp"
#include "core/network/network.hpp"
#include "hosts/checker/backend_under_test.hpp"
#include "hosts/checker/process_state.hpp"
#include "support/namespaces.hpp"

namespace berth::checker {

inline constexpr const char* workload_name = "localhost/berth-conformance:1";

/// The parts of a node that stand behind a backend's services. One process has them at a time.
class TestHost {
 public:
  static Result<std::unique_ptr<TestHost>> open(const BackendUnderTest& backend);

  /// Imports the image in `file`, or without one makes it from the built-in workload.
  Result<> add_workload(const BackendUnderTest& backend, const std::string& file);

  images::Images& images() { return *images_; }
  /// berth's network is in a namespace of its own, so that the machine's is left alone. Enter that to use it.
  Result<NetworkVisit> enter_network();
  network::Network& network() { return network_; }

  /// From before the backend was loaded.
  [[nodiscard]] const ProcessState& process_at_start() const { return process_at_start_; }
  /// Something that a node would put up with, or only log. Any thread.
  void note_slip(const std::string& slip);
  /// The case's outcome, but a failure if there was a slip.
  Result<Json> with_slips(Result<Json> outcome);

 private:
  Result<Fd> make_network();

  ProcessState process_at_start_;
  std::mutex slips_mutex_;
  Strings slips_;
  std::unique_ptr<store::Store> store_;
  std::unique_ptr<images::Images> images_;
  network::Network network_{ComputeConfig{}};
  Result<Fd> namespace_ = fail(Status::unavailable, "the backend does not list the service network");
};

}  // namespace berth::checker
