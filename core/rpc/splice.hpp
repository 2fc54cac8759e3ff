// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/connection.hpp"

namespace berth::rpc {

/// Runs `carry_input`, which reads from the client, for as long as `carry_back` runs. Either end's leaving ends both.
Result<> carry_both_ways(Connection& client, Connection& far, const std::function<void()>& carry_input,
                         const std::function<Result<>()>& carry_back);
/// Likewise, with every byte that either sends.
Result<> splice(Connection& client, Connection& far);

}  // namespace berth::rpc
