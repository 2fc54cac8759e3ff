// SPDX-License-Identifier: Apache-2.0
// The kinds of workload that a control plane knows. An embedder may hand it others.
#pragma once

#include "core/model/settings/trust_config.hpp"

namespace berth::policy {

/// The points that each consideration is worth.
struct Weights {
  int spread = 0;         ///< Off, for each copy of the work that a node already has.
  int load = 40;          ///< Off, for a node that is full.
  int image = 5;          ///< For a node that has the image.
  int preference = 1000;  ///< For each `prefer` that picks a node, and off for each `avoid`.
  int stickiness = 500;   ///< For the node that the replica was on.
};

struct WorkloadKind {
  Weights weights;
  bool moves = false;  ///< Whether it is placed again when its node is lost or drained.
};

using KindRegistry = std::map<std::string, WorkloadKind>;

inline KindRegistry built_in_kinds() { return {{service_kind, {{.spread = 100}, true}}, {job_kind, {}}}; }

}  // namespace berth::policy
