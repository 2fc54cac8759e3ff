// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/service_state.hpp"

namespace berth {

/// A service as an apply left it, with its names resolved and its image pinned.
struct AppliedService {
  ServiceSpec spec;
  ImageId image;

  void fields(auto& field) { BERTH_FIELDS(field.required, spec, image); }
};

/// All of a project's services, as they were after an apply that changed any.
struct Revision {
  static constexpr std::string_view kind = record_kinds::revision;

  std::string project;
  int64_t number = 1;
  int64_t time_ms = 0;
  std::string actor;        ///< Unknown for what was running before the history began.
  int64_t rollback_to = 0;  ///< The revision that it brought back, if any.
  std::map<std::string, AppliedService> services;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, number, time_ms, services);
    BERTH_FIELDS(field.optional, actor, rollback_to);
  }
};

}  // namespace berth
