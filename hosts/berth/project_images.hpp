// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "hosts/berth/commands.hpp"

namespace berth {

/// Pulls and builds what a project's services lack, or what the flags ask for. `trial` is the report of a dry run.
Result<> provide_images(const Client& client, const config::RunnableProject& project, const Json& trial,
                        const ApplyFlags& flags);

}  // namespace berth
