// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/checker/backend_under_test.hpp"

namespace berth::checker {

struct Output {
  std::string output;
  std::string errors;
};

/// The client's ends of a set of streams.
class ClientStreams {
 public:
  /// Returns the backend's ends. Its standard input holds `input`, and then ends.
  Result<Streams> open(const std::optional<std::string>& input = {});

  /// All that has come so far.
  const Output& read();
  /// All of it, once the backend has closed both streams.
  Result<Output> read_to_end(const Deadline& deadline);

  Result<> send(const berth_control& message) const;
  /// The exit of an exec.
  Result<berth_control> await_exit(const Deadline& deadline) const;
  void hang_up() { control_.reset(); }

 private:
  Fd output_, errors_, control_;
  Output read_;
};

}  // namespace berth::checker
