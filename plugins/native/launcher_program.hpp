// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

namespace berth::native {

/// Opens the launcher for execution. It stays in each container as its init, where /proc/1/exe must not lead to a file
/// that the container could overwrite. So this is a copy in sealed memory, or where the kernel executes no such copy,
/// the file itself behind a read-only mount that is in no namespace.
Result<Fd> open_launcher(const std::string& program);

}  // namespace berth::native
