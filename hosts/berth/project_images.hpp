// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/berth/commands.hpp"

namespace berth {

/// Pulls and builds what a project's services lack, or what the flags ask for. `trial` is the report of a dry run.
Result<> provide_images(const Client& client, const config::RunnableProject& project, const Json& trial,
                        const ApplyFlags& flags);
/// Whether its image comes from its own build, or from another service's.
bool is_built(const config::RunnableProject& project, const std::string& service);

}  // namespace berth
