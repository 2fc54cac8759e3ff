// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/manual.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    escaped += letter == '-'    ? "\\-"
               : letter == '\\' ? "\\e"
               : letter == '\'' ? "\\(aq"
               : letter == '`'  ? "\\(ga"
                                : cat(letter);
  }
  return escaped;
}

std::string options_in_roff(const CommandEntry& command) {
  std::string text;
  for (const OptionEntry& option : command.options) {
    const std::string value = option.choices.empty() ? option.value : join(option.choices, "|");
    text += cat(".TP\n\\fB", roff(join(option.names)), "\\fR", value.empty() ? "" : cat(" \\fI", roff(value), "\\fR"),
                '\n', roff(option.meaning), '\n');
  }
  for (const std::string& line : split(command.footer, '\n')) {
    if (!line.empty()) text += cat(line.starts_with(' ') ? ".br\n" : ".PP\n", roff(line), '\n');
  }
  return text;
}

std::string commands_in_roff(const CommandEntry& parent, const std::string& path) {
  std::string text;
  for (const CommandEntry& command : parent.commands) {
    const std::string whole = cat(path, ' ', command.name);
    text += cat(".SS ", roff(whole), '\n', roff(command.purpose), ".\n", options_in_roff(command),
                commands_in_roff(command, whole));
  }
  return text;
}

std::string command_in_markdown(const CommandEntry& command, const std::string& path) {
  std::string text = cat("\n## ", path, "\n\n", command.purpose, command.purpose.ends_with('.') ? "\n" : ".\n");
  if (!command.options.empty()) text += '\n';
  for (const OptionEntry& option : command.options) {
    const std::string value = option.choices.empty() ? option.value : join(option.choices, "|");
    text += cat("- `", join(option.names), value.empty() ? "" : " ", value, "`: ", option.meaning, '\n');
  }
  if (!command.footer.empty()) text += cat("\n```text\n", command.footer, "\n```\n");
  for (const CommandEntry& below : command.commands) text += command_in_markdown(below, cat(path, ' ', below.name));
  return text;
}

}  // namespace

std::string markdown_page(const CommandEntry& program) {
  return "# The command line\n\n<!-- Generated. To rewrite it, run: cmake --build build --target cli-reference -->\n" +
         command_in_markdown(program, program.name);
}

std::string man_page(const CommandEntry& program) {
  return cat(".TH BERTH 1 \"\" \"berth " BERTH_VERSION
             "\" \"User Commands\"\n"
             ".SH NAME\nberth \\- run services and jobs on a berth node or cluster\n"
             ".SH SYNOPSIS\n.B berth\n[\\fIOPTIONS\\fR] \\fICOMMAND\\fR [\\fIARGUMENT\\fR...]\n.SH DESCRIPTION\n",
             roff(program.purpose), "\n.SH OPTIONS\n", options_in_roff(program), ".SH COMMANDS\n",
             commands_in_roff(program, program.name), ".SH SEE ALSO\n.BR berthd (8),\n.BR berth\\-controller (8)\n");
}

Strings completions(const CommandEntry& program, const Strings& typed) {
  const CommandEntry* command = &program;
  const OptionEntry* awaiting = nullptr;
  for (size_t i = 0; i + 1 < typed.size(); ++i) {
    if (std::exchange(awaiting, nullptr) != nullptr) continue;
    for (const OptionEntry& option : command->options) {
      if (typed[i].starts_with('-') && contains(option.names, typed[i]) && !option.value.empty()) awaiting = &option;
    }
    const auto& below = command->commands;
    const auto named = std::ranges::find(below, typed[i], &CommandEntry::name);
    if (named != below.end()) command = &*named;
  }
  const std::string begun = typed.empty() ? "" : typed.back();
  Strings offers;
  if (awaiting != nullptr) {
    offers = awaiting->choices;
  } else if (begun.starts_with('-')) {
    for (const OptionEntry& option : command->options)
      offers.insert(offers.end(), option.names.begin(), option.names.end());
  } else {
    for (const CommandEntry& below : command->commands) offers.push_back(below.name);
  }
  std::erase_if(offers, [&begun](const std::string& offer) { return !offer.starts_with(begun); });
  return offers;
}

}  // namespace berth
