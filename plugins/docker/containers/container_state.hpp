// SPDX-License-Identifier: Apache-2.0
// From the engine's report of a container, and our own notes, to the state of an instance. Nothing here acts.
#pragma once

#include <berth/operations.hpp>

#include "support/json.hpp"

namespace berth::docker {

/// What a lasting root's container was like when an instance got it. Both are by the engine's clock.
struct EarlierRun {
  std::string started_at;
  int64_t log_end_ns = 0;
};

/// What the start reports of support/launch.hpp say, and these lines of our own:
///   boot ID                     first
///   follows LOG_END STARTED_AT  before the instance gets a container that has run
///   withdrawn                   it lost that container while a request to start it may have been on its way
struct StartReports {
  bool of_this_boot = false;  ///< Without this, their silence proves nothing.
  bool executing = false;
  bool withdrawn = false;
  std::optional<ExitRecord> failure;
  std::optional<EarlierRun> earlier;

  static StartReports parse(std::string_view text, std::string_view boot);
};

bool runs_our_init(const Json& inspected);
bool is_root(const Json& inspected);
bool keeps_log(const Json& inspected);
/// What to call it in a request: its id, or for a lasting root its name, which lasts only as long as the instance.
std::string handle_of(const Json& inspected);
/// Whether a container of this status has run, and can again.
bool holds_files(std::string_view status);

/// The exit code for a start that the engine answered with `refusal`, if its record shows that nothing ran.
std::optional<int> code_of_refusal(const Json& inspected, const Error& refusal);

/// From GET /containers/NAME/json.
ListedInstance describe(const std::string& id, const Json& inspected, const StartReports& reports);

}  // namespace berth::docker
