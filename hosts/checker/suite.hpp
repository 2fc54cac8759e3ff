// SPDX-License-Identifier: Apache-2.0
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

/// One process's part of a case.
struct CaseOrder {
  BackendUnderTest backend;
  std::string name;
  bool before_a_crash = false;
  int timeout_seconds = 0;

  void fields(auto& field) { BERTH_FIELDS(field.required, backend, name, before_a_crash, timeout_seconds); }
};

/// For `--under`, the suite starts this program again, with this flag and a file that holds a CaseOrder.
inline constexpr const char* ordered_case_flag = "--ordered-case";
[[noreturn]] void run_ordered_case(CaseOrder order);

}  // namespace berth::checker
