// SPDX-License-Identifier: Apache-2.0
// The short form of tests/fuzz/run, which needs no libFuzzer.
#include "tests/fuzz/targets.hpp"
#include "tests/unit/testing.hpp"

namespace berth::fuzz {
namespace {

class Fuzzed : public testing::TestWithParam<size_t> {};

TEST_P(Fuzzed, NoSeedOrMutationOfOneBreaksARule) {
  const Target& target = *targets.at(GetParam());
  const Strings seeds = target.seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) target.run(seed);
  Dice dice;
  for (int round = 0; round < 1000; ++round) {
    std::string input = dice.pick(seeds);
    for (size_t edits = 1 + dice.below(3); edits > 0; --edits) {
      const std::string other = dice.pick(seeds);
      const std::string piece = dice.below(2) == 0 ? cat(static_cast<char>(dice.below(256)))
                                                   : other.substr(dice.below(other.size() + 1), dice.below(12));
      input.replace(dice.below(input.size() + 1), dice.below(3), piece);
    }
    target.run(input);
  }
}

INSTANTIATE_TEST_SUITE_P(Parsers, Fuzzed, testing::Range(size_t{0}, targets.size()),
                         [](const auto& given) { return std::string(targets.at(given.param)->name); });

}  // namespace
}  // namespace berth::fuzz
