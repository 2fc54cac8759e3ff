// SPDX-License-Identifier: Apache-2.0
// Which backend a workload runs on.
#pragma once

#include <span>

#include "core/model/backend_status.hpp"
#include "core/model/workload.hpp"

namespace berth::policy {

/// What a workload asks of a backend.
struct BackendRequirements {
  std::string backend;
  std::optional<Isolation> isolation;
  Strings features;
  std::string platform;  ///< The image's. Empty while that is not known.
  std::string preferred_backend;
};

/// The backend to run it on, or nothing while one that might be chosen is still being probed.
Result<std::optional<std::string>> choose_backend(std::span<const BackendStatus> backends,
                                                  const std::string& default_backend,
                                                  const BackendRequirements& requirements);

/// Fails, saying why, unless the backend can take the work now.
Result<> check_fit(const BackendStatus& backend, const BackendRequirements& requirements);

BackendRequirements requirements_of(const WorkloadSpec& spec, const std::string& platform);

bool runs_platform(const BackendStatus& backend, const std::string& platform);
/// Adds the platforms of the images that these backends run, or with a name that one alone. This machine's comes first.
void add_platforms(Strings& platforms, std::span<const BackendStatus> backends, const std::string& name = {});

/// Null if there is none. A rejected file may share its name with a good one, which is preferred.
const BackendStatus* find_backend(std::span<const BackendStatus> backends, const std::string& name);
Strings loaded_names(std::span<const BackendStatus> backends);
Result<> check_loaded(std::span<const BackendStatus> backends, const std::string& name);
/// With the reason and the remedy.
std::string describe_state(const BackendStatus& backend);

}  // namespace berth::policy
