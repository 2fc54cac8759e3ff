#pragma once

#include <berth/fd.hpp>

namespace berth::native {

/// A copy of a program in sealed memory. The launcher stays in each container as its init, where /proc/1/exe must not
/// lead to a file that the container could overwrite.
Result<Fd> sealed_copy(const std::string& program);

/// Has the launcher mount an overlay in `folder`, as it would for an instance.
Result<> try_overlay(const std::string& launcher, const std::string& folder, const Deadline& deadline);

}  // namespace berth::native
