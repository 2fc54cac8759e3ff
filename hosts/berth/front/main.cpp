// berth: a static program that runs jobs and execs on this machine, and hands every other command line to berth-cli.
// Loading that one's libraries would be a third of a job's time.
#include <cstdlib>

#include "hosts/berth/front/commands.hpp"
#include "hosts/berth/front/flag_table.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"

namespace berth {
namespace {

std::optional<Exit> run_if_plain(std::span<char*> words) {
  std::optional<std::string> host;
  std::optional<std::string> project;
  for (; words.size() > 2 && words[0][0] == '-'; words = words.subspan(2)) {
    const std::string_view name = words[0];
    auto* option = name == "-H" || name == "--host" ? &host : name == "-p" || name == "--project" ? &project : nullptr;
    if (option == nullptr || *option || words[1][0] == '-') return std::nullopt;
    *option = words[1];
  }
  if (const char* usual = std::getenv("BERTH_HOST"); !host && usual != nullptr) host = usual;
  const std::string_view command = words.empty() ? "" : words[0];
  if (command != "run" && command != "exec") return std::nullopt;
  const auto flags = read_plain_flags(command == "run" ? flags_of_run() : flags_of_exec(), words.subspan(1));
  const auto client = Client::at(host.value_or(""), project.value_or(""));
  if (!flags || !client) return std::nullopt;
  return command == "run" ? run_job(*client, *flags) : exec_in_service(*client, *flags);
}

int run_or_hand_over(std::span<char*> words) {
  fill_standard_streams();
  if (const auto exit = run_if_plain(words)) {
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
