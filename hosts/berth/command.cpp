// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/command.hpp"

#include <CLI/CLI.hpp>

#include "support/text.hpp"

namespace berth {
namespace {

Option add_valued(CLI::App& app, const char* names, auto& value, const char* type, const char* meaning) {
  return Option(app.add_option(names, value, meaning)->type_name(type)->allow_extra_args(false));
}

}  // namespace

Option Option::required() const { return Option(option_->required()); }
Option Option::one_of(const Strings& choices) const { return Option(option_->check(CLI::IsMember(choices))); }
Option Option::positive() const { return Option(option_->check(CLI::PositiveNumber)); }
Option Option::needs(const char* other) const { return Option(option_->needs(other)); }
Option Option::excludes(const char* other) const { return Option(option_->excludes(other)); }
Option Option::or_alone(const char* value) const { return Option(option_->expected(0, 1)->default_str(value)); }

std::string format_examples(const Strings& lines) { return cat("Examples:\n  berth ", join(lines, "\n  berth ")); }

Command Command::add_local(const std::string& name, const std::string& purpose, const Strings& examples,
                           const std::function<Exit()>& action) const {
  CLI::App* command = app_->add_subcommand(name, purpose)->footer(format_examples(examples));
  command->callback([invocation = invocation_, command, action] {
    if (command->get_subcommands().empty()) invocation->action = action;
  });
  return {*command, *invocation_};
}

Command Command::add(const std::string& name, const std::string& purpose, const Strings& examples,
                     Action action) const {
  return add_local(name, purpose, examples, [invocation = invocation_, action = std::move(action)]() -> Exit {
    return action(BERTH_TRY(Client::at(invocation->host, invocation->project, dial)));
  });
}

Command Command::add_group(const std::string& name, const std::string& purpose, const Strings& examples) const {
  return {*app_->add_subcommand(name, purpose)->require_subcommand(1)->footer(format_examples(examples)), *invocation_};
}

Command Command::operator[](const std::string& name) const { return {*app_->get_subcommand(name), *invocation_}; }

void Command::alias(const std::string& name) const { app_->alias(name); }

void Command::explain(const std::string& before, const std::string& after) const {
  app_->footer(cat(before, before.empty() ? "" : "\n\n", app_->get_footer(), after.empty() ? "" : "\n\n", after));
}

Option Command::flag(const char* names, bool& value, const char* meaning) const {
  return Option(app_->add_flag(names, value, std::string(meaning)));
}
Option Command::option(const char* names, std::string& value, const char* type, const char* meaning) const {
  return add_valued(*app_, names, value, type, meaning);
}
Option Command::option(const char* names, Strings& values, const char* type, const char* meaning) const {
  return add_valued(*app_, names, values, type, meaning);
}
Option Command::option(const char* names, int64_t& value, const char* type, const char* meaning) const {
  return add_valued(*app_, names, value, type, meaning);
}
Option Command::argument(const char* name, std::string& value, const char* meaning) const {
  return Option(app_->add_option(name, value, meaning));
}
Option Command::argument(const char* name, Strings& values, const char* meaning) const {
  return Option(app_->add_option(name, values, meaning));
}
Option Command::argument(const char* name, int64_t& value, const char* meaning) const {
  return Option(app_->add_option(name, value, meaning));
}

}  // namespace berth
