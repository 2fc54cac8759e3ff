// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/doctor/diagnosis.hpp"

namespace berth::doctor {

/// Joins two throwaway network namespaces to the running node, as it joins containers, and sends packets from one to
/// the other and to the resolver.
std::vector<Diagnosis> examine_traffic(const ComputeConfig& config);

}  // namespace berth::doctor
