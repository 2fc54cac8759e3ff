// SPDX-License-Identifier: Apache-2.0
// What `depends_on` means: when a service may start or stop, and which others restart with it.
#pragma once

#include "core/policy/services/planner.hpp"

namespace berth::policy {

/// What a service that needs this one is still waiting for, if anything.
std::optional<std::string> unmet(const Dependency& dependency, const Service& needed);

/// What the rest of its project means for a service's plan. `room` fails if its update lacks the capacity to go on.
PlanContext plan_context(const Service& service, const ServiceMap& services, const Result<>& room);

/// The keys of the services that have to outlast another which is still live, directly or through a third.
std::set<std::string> still_needed(const ServiceMap& services);

enum class Command { stop, start, restart, unload };
constexpr std::array<std::string_view, 4> names(Command /*tag*/) { return {"stop", "start", "restart", "unload"}; }

/// What a command for one replica, or with none for all, makes of the service's record. It is followed by the records
/// of those that restart after it, or that have to start before it. The planner carries out a restart.
Result<std::vector<ServiceRecord>> plan_command(const Service& service, const ServiceMap& services, Command what,
                                                std::optional<int> replica);

}  // namespace berth::policy
