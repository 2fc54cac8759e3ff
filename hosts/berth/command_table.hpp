// Only main.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include <CLI/CLI.hpp>

#include "hosts/berth/commands.hpp"
#include "support/text.hpp"

namespace berth {

/// The commands that a command line can name, and the one that it did.
class CommandTable {
 protected:
  using Action = std::function<Exit(const Client&)>;

  static std::string examples(const Strings& lines) { return cat("Examples:\n  berth ", join(lines, "\n  berth ")); }

  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses,
                Action action) {
    CLI::App* command = parent.add_subcommand(name, purpose)->footer(examples(uses));
    return *command->callback([this, command, action = std::move(action)] {
      if (command->get_subcommands().empty()) action_ = action;
    });
  }

  CLI::App app_{"Runs services and jobs on a berth node, or through a controller.", "berth"};
  Action action_;
};

}  // namespace berth
