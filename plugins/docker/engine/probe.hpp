// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/operations.hpp>

#include "plugins/docker/engine/engine.hpp"

namespace berth::docker {

/// The verdict on an engine that has answered GET /info with this.
ProbeReply judge_engine(const Json& info, bool local);

/// The verdict on one that has not.
ProbeReply explain_absence(const EngineAddress& address, const Error& why);

}  // namespace berth::docker
