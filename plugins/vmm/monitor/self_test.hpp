#pragma once

#include <berth/result.hpp>

namespace berth::vmm {

/// Runs a few instructions as a kernel would. A /dev/kvm that only interprets privileged code opens like any other, and
/// then takes most of a minute to fail at booting one.
Result<> test_kvm();

}  // namespace berth::vmm
