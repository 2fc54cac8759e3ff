// SPDX-License-Identifier: Apache-2.0
// The man page, the manual's page of commands and the shells' completions, made from the same table as --help.
#pragma once

#include <berth/start.hpp>

namespace berth {

struct OptionEntry {
  Strings names;      ///< With their dashes. An argument has one name, and no dash.
  std::string value;  ///< Such as FILE. A flag has none.
  std::string meaning;
  Strings choices;
};

struct CommandEntry {
  std::string name;
  std::string purpose;
  std::string footer;
  std::vector<OptionEntry> options;
  std::vector<CommandEntry> commands;
};

std::string man_page(const CommandEntry& program);
std::string markdown_page(const CommandEntry& program);

/// What could stand in place of the last of `typed`. With none, a shell offers files.
Strings completions(const CommandEntry& program, const Strings& typed);

}  // namespace berth
