// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>

#include "support/reader.hpp"

namespace berth::vmm {

struct ProgramEnding {
  int code = 0;
  std::string errors;  ///< The start of what it wrote there, made printable.
};

/// Has `begin` start a program of the agent's on some streams, passes its output on, and waits for its end. It gives
/// up at the deadline, and soon after `check` fails.
Result<ProgramEnding> follow_program(const SharedFd& input, const std::function<Result<>(Streams)>& begin,
                                     const PieceSink& output, const Deadline& deadline,
                                     const std::function<Result<>()>& check = {});

}  // namespace berth::vmm
