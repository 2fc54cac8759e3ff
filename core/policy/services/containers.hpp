// SPDX-License-Identifier: Apache-2.0
// Every replica and every standalone container, as Docker's tools know them: by a long id, a name and labels.
#pragma once

#include "core/model/catalog_records.hpp"
#include "core/policy/services/service.hpp"

namespace berth::policy {

/// Sixty-four digits that begin with the container's id, so that its host name is a start of them.
std::string long_id(const std::string& container);
/// Sixty-four digits. A network that is made again has others.
std::string long_id(const NetworkRecord& network);

/// As Compose names it, unless it was given a name.
std::string container_name(const ServiceRecord& record, int replica);
/// Those that it was given. A service's also has those by which Compose knows its own.
StringMap container_labels(const ServiceRecord& record, const ReplicaRecord& replica);
/// Of the containers that one replica has during an update, whether this is the one that has the replica's name.
bool has_the_name(const Service& service, const Replica& replica);

/// A standalone container is healthy only once a check on Docker's schedule has passed. Its client starts others on
/// that word, and an earlier check may have met the temporary server of a database's first start.
inline Health health_of(const ServiceRecord& record, const ReplicaRecord& replica) {
  return record.standalone && replica.unconfirmed && replica.health == Health::healthy ? Health::starting
                                                                                       : replica.health;
}

/// The code that a user is shown, even for an end that nobody saw.
inline int exit_code_of(const ExitRecord& exit) { return exit.code.value_or(255); }

/// That of a container's last run, or of a start that did not get as far as one.
inline int exit_code_of(const std::optional<Standalone>& standalone, const std::optional<ExitRecord>& exit) {
  const bool failed_early = standalone && !standalone->start_error.empty() && (!exit || exit->started);
  return failed_early ? 128 : exit ? exit_code_of(*exit) : 0;
}

inline constexpr Cause no_such_command{"no_such_command"};
inline constexpr Cause not_executable{"not_executable"};
/// Of an instance that never started. It has one of those causes if the fault is its command's.
Error failure_to_start(const ExitRecord& exit);

/// Whether a standalone container has ended, and will not run again unless somebody asks.
bool has_come_to_rest(const Service& service);

/// The variables that a legacy link gives to the container called `from`.
StringMap link_variables(const std::string& from, const std::string& alias, const ServiceRecord& target,
                         const Replica& running);

}  // namespace berth::policy
