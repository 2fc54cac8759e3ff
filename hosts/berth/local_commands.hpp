// The commands that need no daemon.
#pragma once

#include "hosts/checker/order.hpp"

namespace berth {

/// Writes the folder `name`, and says what to do next.
Result<int> new_plugin(const std::string& name, const std::string& language);

/// These become a helper program, which has the parts of a node that the CLI is too small to carry.
Result<int> check_plugin(const CheckOrder& order);
Result<int> run_doctor(const std::string& config_path, bool json);

}  // namespace berth
