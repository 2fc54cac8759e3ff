// SPDX-License-Identifier: Apache-2.0
// libFuzzer's entry points. $BERTH_FUZZ names the target, whose seeds are written into the folder `corpus`.
#include "support/files.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

const Target& chosen_target() {
  const char* name = std::getenv("BERTH_FUZZ");
  const auto* found = std::find_if(targets.begin(), targets.end(),
                                   [name](const Target* it) { return name != nullptr && it->name == name; });
  require(found != targets.end(), "BERTH_FUZZ names a target");
  return **found;
}

}  // namespace
}  // namespace berth::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace berth;
  int number = 0;
  for (const std::string& seed : fuzz::chosen_target().seeds()) (void)write_file(cat("corpus/seed-", ++number), seed);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const berth::fuzz::Target& target = berth::fuzz::chosen_target();
  target.run({data, size});
  return 0;
}
