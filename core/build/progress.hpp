// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/base/clock.hpp"
#include "core/build/context/requester.hpp"
#include "internal/base64.hpp"

namespace berth::build {

/// Tells the requester how one step goes. A requester that has left is noticed elsewhere.
class StepReport {
 public:
  StepReport(Requester& requester, BuildProgress heading) : requester_(requester), step_(++requester.steps) {
    heading.step = step_;
    (void)requester_.tell(heading);
  }

  void print(std::string_view data, StepState stream = StepState::output) const {
    (void)requester_.tell({.step = step_, .state = stream, .data_b64 = base64_encode(data)});
  }
  void end(StepState state) const {
    const auto time = std::chrono::duration_cast<std::chrono::milliseconds>(Deadline::Clock::now() - begun_);
    (void)requester_.tell({.step = step_, .state = state, .ms = time.count()});
  }
  template <class T>
  Result<T> end_with(Result<T> outcome) const {
    end(outcome ? StepState::done : StepState::failed);
    return outcome;
  }

 private:
  Requester& requester_;
  int step_;
  Deadline::Clock::time_point begun_ = Deadline::Clock::now();
};

}  // namespace berth::build
