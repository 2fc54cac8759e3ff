// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/workload.hpp"

namespace berth::runtime {

/// What a listing shows of one instance whose start is no longer in progress.
struct Observation {
  enum class Kind {
    unknown,       ///< The listing does not say. Nothing may be freed.
    half_started,  ///< A start was interrupted. Killing it decides whether it ran.
    alive,
    ended,
  };
  Kind kind = Kind::unknown;
  ExitRecord exit;
};

/// `listed` is null when the listing does not have it. `start_error` is what its start call said, if that failed.
Observation interpret(const InstanceRecord& record, const ListedInstance* listed, bool complete,
                      const std::string& start_error, const std::string& current_boot);

}  // namespace berth::runtime
