#pragma once

#include "support/connection.hpp"

namespace berth {

/// Carries all that the client sends to the far end, for as long as `carry_back` runs. Either one's leaving ends both.
Result<> with_input_carried(Connection& client, Connection& far, const std::function<Result<>()>& carry_back);

/// Likewise, carrying back all that the far end sends.
Result<> splice(Connection& client, Connection& far);

}  // namespace berth
