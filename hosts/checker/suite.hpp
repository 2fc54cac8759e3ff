#pragma once

#include "hosts/checker/order.hpp"
#include "hosts/checker/report.hpp"

namespace berth::checker {

struct SuiteOutcome {
  Findings findings;
  /// Why no workload was run, if none was and nothing failed.
  std::string unproven;
};

/// Runs the cases that the order picks, in `backend`'s folder, and shows `found` all findings after each. Fails on a
/// wrong order. This process must have one thread. A pending SIGINT or SIGTERM skips what is left.
Result<SuiteOutcome> run_suite(const CheckOrder& order, BackendUnderTest backend,
                               const std::function<void(const Findings&)>& found);

}  // namespace berth::checker
