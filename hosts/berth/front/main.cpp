// SPDX-License-Identifier: Apache-2.0
// berth: a static program that runs jobs and execs on this machine, and hands every other command line to berth-cli.
// Loading that one's libraries would be a third of a job's time.
#include <cstdlib>

#include "hosts/berth/front/grammar.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"

namespace berth {
namespace {

int run_or_hand_over(const Strings& words) {
  fill_standard_streams();
  if (const auto exit = run_or_exec(words)) {
    if (!*exit) complain(exit->error().message);
    return *exit ? **exit : exit_launch_failed;
  }
  Strings argv{"berth-cli"};
  argv.insert(argv.end(), words.begin(), words.end());
  complain(become_helper(argv, "berth again").message);
  return 1;
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) try {
  // A thread may still be waiting for input or a signal.
  std::quick_exit(berth::run_or_hand_over({argv + std::min(argc, 1), argv + argc}));
} catch (const std::exception& exception) {
  berth::complain(exception.what());
  std::quick_exit(berth::exit_launch_failed);
}
