// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/settings.hpp"

#include <set>

#include "core/build/dockerfile/grammar.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/image_config.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {

Settings::Settings(Json inherited, char escape)
    : json_(inherited.type() == BERTH_JSON_OBJECT ? std::move(inherited) : Json::object()),
      variables_(strings_of(json_["Env"])),
      escape_(escape) {}

Result<std::string> Settings::apply(const Instruction& instruction) {
  using Handler = Result<std::string> (Settings::*)(const Instruction&);
  static const std::map<std::string, Handler> handlers{
      {"CMD", &Settings::set_command},     {"ENTRYPOINT", &Settings::set_command},
      {"ENV", &Settings::set_pairs},       {"EXPOSE", &Settings::expose},
      {"LABEL", &Settings::set_pairs},     {"HEALTHCHECK", &Settings::set_health_check},
      {"ONBUILD", &Settings::add_trigger}, {"SHELL", &Settings::set_command},
      {"STOPSIGNAL", &Settings::set_text}, {"USER", &Settings::set_text},
      {"VOLUME", &Settings::add_volumes},  {"WORKDIR", &Settings::set_text}};
  const std::string& keyword = instruction.keyword;
  if (handlers.contains(keyword))
    return cat(keyword, ' ', BERTH_TRY((this->*handlers.at(keyword))(instruction).within(keyword)));
  Strings known;
  for (const auto& [name, handler] : handlers) known.push_back(name);
  return invalid(quote(keyword), " is not a valid change command; use one of ", join(known));
}

Settings Settings::inherited() const {
  Settings next = *this;
  next.has_own_command_ = false;
  if (!json_["OnBuild"].is_null()) next.json_.put("OnBuild", {});
  return next;
}

void Settings::set_env(const std::string& name, const std::string& value) {
  Strings all = strings_of(json_["Env"]);
  set_variable(all, name, value);
  json_.put("Env", to_json(all));
  set_variable(variables_, name, value);
}

std::string Settings::from_working_dir(const std::string& path) const {
  return '/' + clean_path(path.starts_with('/') ? path : cat(json_["WorkingDir"].string(), '/', path));
}

Strings Settings::through_shell(const std::string& command) const {
  Strings argv = strings_of(json_["Shell"]);
  if (argv.empty()) argv = {"/bin/sh", "-c"};
  argv.push_back(command);
  return argv;
}

Json& Settings::member(std::string_view key) {
  Json old = json_.take(key);
  return json_.put(key, old.type() == BERTH_JSON_OBJECT ? std::move(old) : Json::object());
}

Result<std::string> Settings::set_command(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  const Strings& arguments = instruction.arguments;
  const Json argv = instruction.is_json ? to_json(arguments)
                    : arguments.empty() ? Json()
                                        : to_json(through_shell(arguments.front()));
  json_.put(keyword == "CMD" ? "Cmd" : keyword == "SHELL" ? "Shell" : "Entrypoint", argv);
  if (keyword == "CMD") has_own_command_ = true;
  if (keyword == "ENTRYPOINT" && !has_own_command_) json_.put("Cmd", {});
  return argv.text();
}

Result<std::string> Settings::set_pairs(const Instruction& instruction) {
  // First, since all see the variables as they were before the line.
  Strings expanded;
  for (const std::string& word : instruction.arguments) expanded.push_back(BERTH_TRY(expand(word)));
  Strings shown;
  for (size_t index = 0; index < expanded.size(); index += 2) {
    const std::string& name = expanded[index];
    if (name.empty()) return invalid(quote(instruction.arguments[index]), " gives no name");
    instruction.keyword == "ENV" ? set_env(name, expanded[index + 1]) : set_label(name, expanded[index + 1]);
    shown.push_back(cat(name, '=', expanded[index + 1]));
  }
  return join(shown, " ");
}

Result<std::string> Settings::expose(const Instruction& instruction) {
  std::set<std::string> ports;
  for (const std::string& port : strings_of(json_["ExposedPorts"])) ports.insert(port);
  const Strings given = BERTH_TRY(expand_words(join(instruction.arguments, " "), variables_, escape_));
  for (const std::string& word : std::set(given.begin(), given.end())) {
    const auto [numbers, written_protocol] = cut(word, '/');
    const std::string protocol = written_protocol.value_or("").empty() ? "tcp" : lower(*written_protocol);
    // Docker lets a port of the host stand before it, and drops that.
    const auto range = parse_number_range(numbers.substr(numbers.rfind(':') + 1));
    if (!range || !contains(Strings{"tcp", "udp", "sctp"}, protocol))
      return invalid(quote(word), " is not a port like 80, 53/udp or 8000-8010");
    for (int port = range->first; port <= range->second; ++port) ports.insert(cat(port, '/', protocol));
  }
  Json& exposed = json_.put("ExposedPorts", Json::object());
  for (const std::string& port : ports) exposed.put(port, Json::object());
  return join(given, " ");
}

Result<std::string> Settings::add_volumes(const Instruction& instruction) {
  Strings paths;
  for (const std::string& written : instruction.arguments) {
    if (paths.emplace_back(BERTH_TRY(expand(trim(written)))).empty()) return invalid("a path is empty");
    member("Volumes").put(paths.back(), Json::object());
  }
  return join(paths, " ");
}

Result<std::string> Settings::set_health_check(const Instruction& instruction) {
  Strings test = instruction.arguments;
  test.front() = test.size() == 1 ? "NONE" : instruction.is_json ? "CMD" : "CMD-SHELL";
  Json check = Json::object({{"Test", to_json(test)}});
  for (const auto& [flag, key] :
       {std::pair("--interval", "Interval"), std::pair("--timeout", "Timeout"),
        std::pair("--start-period", "StartPeriod"), std::pair("--start-interval", "StartInterval")}) {
    const int64_t ms = BERTH_TRY(parse_duration_ms(instruction.flag(flag).value_or("0")).within(flag));
    if (ms > 0) check.put(key, std::min<int64_t>(ms, INT32_MAX) * 1'000'000);
  }
  const auto retries = parse_integer<int32_t>(instruction.flag("--retries").value_or("0"));
  if (!retries || *retries < 0) return invalid("--retries takes a number, such as 3");
  if (*retries > 0) check.put("Retries", *retries);
  return json_.put("Healthcheck", std::move(check)).text();
}

Result<std::string> Settings::set_text(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  std::string text = BERTH_TRY(expand(instruction.arguments.front()));
  if (keyword == "STOPSIGNAL") BERTH_TRY(parse_signal(text));
  if (keyword == "WORKDIR" && !text.starts_with('/')) text = from_working_dir(text);
  return json_.put(keyword == "USER" ? "User" : keyword == "WORKDIR" ? "WorkingDir" : "StopSignal", text).string();
}

Result<std::string> Settings::add_trigger(const Instruction& instruction) {
  Strings triggers = strings_of(json_["OnBuild"]);
  triggers.push_back(instruction.arguments.front());
  json_.put("OnBuild", to_json(triggers));
  return triggers.back();
}

Result<Json> apply_changes(Json settings, const Strings& texts) {
  Settings edited(std::move(settings));
  for (const std::string& text : texts) {
    const Dockerfile file = BERTH_TRY(parse_dockerfile(text, {}));
    for (const Instruction& instruction : file.instructions) {
      BERTH_TRY(check_instruction(instruction));
      BERTH_TRY(edited.apply(instruction));
    }
  }
  return edited.json();
}

}  // namespace berth::build
