#pragma once

#include "plugins/native/plan.hpp"
#include "support/users.hpp"

namespace berth::native {

Result<> set_limits(const std::vector<ResourceLimit>& limits);

/// Becomes the user, with no way back. As in Docker, only root holds the capabilities; for others they are a ceiling.
Result<> drop_privileges(const User& user, uint64_t capabilities);

/// `program` is a file of BPF instructions.
Result<> install_seccomp(int program);

}  // namespace berth::native
