#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>
#include <vector>

namespace berth::container {

using SeccompProgram = std::vector<sock_filter>;

/// A shorter program with the same verdicts, which tests ranges of call numbers where libseccomp's tests each one. The
/// kernel compiles a filter at every launch, in a time that follows its length. `otherwise` must be the verdict on
/// other architectures, and on numbers from 8,192. A program that cannot be shortened is returned as it is.
SeccompProgram merge_call_ranges(const SeccompProgram& program, std::span<const uint32_t> architectures,
                                 uint32_t otherwise);

}  // namespace berth::container
