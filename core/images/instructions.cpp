// SPDX-License-Identifier: Apache-2.0
#include "core/images/instructions.hpp"

#include <set>

#include "core/images/shell_words.hpp"
#include "core/model/syntax/units.hpp"
#include "internal/image_config.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::images {
namespace {

/// The first word, and what follows it.
std::pair<std::string, std::string> behead(std::string_view line) {
  const size_t end = std::min(line.find_first_of(" \t"), line.size());
  return {std::string(line.substr(0, end)), std::string(trim(line.substr(end)))};
}

Strings logical_lines(std::string_view text) {
  Strings lines;
  bool continued = false;
  for (const std::string& line : split(text, '\n')) {
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (!continued) lines.emplace_back();
    continued = trim(line).ends_with('\\');
    lines.back() += continued ? line.substr(0, line.rfind('\\')) : line;
  }
  return lines;
}

/// Nothing if it is not written as a JSON list.
Result<std::optional<Strings>> json_form(const std::string& text) {
  const auto list = text.starts_with('[') ? Json::parse(text) : Error{};
  if (!list) return std::nullopt;
  for (const Json& item : *list)
    if (item.type() != BERTH_JSON_STRING) return invalid("a JSON list may hold only strings");
  return strings_of(*list);
}

class SettingsEditor {
 public:
  explicit SettingsEditor(Json& settings) : settings_(settings) {}

  Result<> apply(std::string_view line) {
    using Handler = Result<> (SettingsEditor::*)(const std::string&);
    static const std::map<std::string, Handler> handlers{
        {"CMD", &SettingsEditor::command},        {"ENTRYPOINT", &SettingsEditor::entrypoint},
        {"ENV", &SettingsEditor::environment},    {"EXPOSE", &SettingsEditor::expose},
        {"HEALTHCHECK", &SettingsEditor::health}, {"LABEL", &SettingsEditor::label},
        {"ONBUILD", &SettingsEditor::on_build},   {"STOPSIGNAL", &SettingsEditor::stop_signal},
        {"USER", &SettingsEditor::user},          {"VOLUME", &SettingsEditor::volume},
        {"WORKDIR", &SettingsEditor::working_dir}};
    const auto [written, arguments] = behead(line);
    const std::string keyword = upper(written);
    if (!handlers.contains(keyword)) {
      Strings known;
      for (const auto& [name, handler] : handlers) known.push_back(name);
      return invalid(quote(written), " is not a valid change command; use one of ", join(known));
    }
    if (arguments.empty() && keyword != "CMD" && keyword != "ENTRYPOINT") return invalid(keyword, " needs an argument");
    return (this->*handlers.at(keyword))(arguments).within(keyword);
  }

 private:
  using Pairs = std::vector<std::pair<std::string, std::string>>;

  [[nodiscard]] Result<std::string> expand(std::string_view word) const {
    return expand_word(word, strings_of(settings_["Env"]));
  }

  /// An object among the settings, made if need be.
  Json& member(std::string_view key) {
    Json old = settings_.take(key);
    return settings_.put(key, old.type() == BERTH_JSON_OBJECT ? std::move(old) : Json::object());
  }

  [[nodiscard]] Result<Json> command_line(const std::string& text) const {
    if (const auto exact = BERTH_TRY(json_form(text))) return to_json(*exact);
    if (text.empty()) return Json();
    Strings shell = strings_of(settings_["Shell"]);
    if (shell.empty()) shell = {"/bin/sh", "-c"};
    shell.push_back(text);
    return to_json(shell);
  }

  /// KEY=VALUE..., or the older KEY VALUE. All see the variables as they were before the line.
  [[nodiscard]] Result<Pairs> pairs(const std::string& text) const {
    Strings written = split_words(text);
    if (!contains(written.front(), '=')) {
      if (written.size() < 2) return invalid(quote(text), " has no value");
      written = {cat(written.front(), '=', trim(std::string_view(text).substr(written.front().size())))};
    }
    Pairs found;
    for (const std::string& item : written) {
      const auto [key, value] = cut(item, '=');
      if (!value) return invalid(quote(item), " is not NAME=VALUE");
      std::string name = BERTH_TRY(expand(key));
      if (name.empty()) return invalid(quote(item), " has no name");
      std::string expanded = BERTH_TRY(expand(*value));
      found.emplace_back(std::move(name), std::move(expanded));
    }
    return found;
  }

  Result<> command(const std::string& text) {
    settings_.put("Cmd", BERTH_TRY(command_line(text)));
    has_own_command_ = true;
    return {};
  }

  Result<> entrypoint(const std::string& text) {
    settings_.put("Entrypoint", BERTH_TRY(command_line(text)));
    if (!has_own_command_) settings_.put("Cmd", {});
    return {};
  }

  Result<> environment(const std::string& text) {
    const Pairs given = BERTH_TRY(pairs(text));
    Strings all = strings_of(settings_["Env"]);
    for (const auto& pair : given) {
      const auto old = std::ranges::find_if(all, [&pair](auto& it) { return cut(it, '=').first == pair.first; });
      (old != all.end() ? *old : all.emplace_back()) = cat(pair.first, '=', pair.second);
    }
    settings_.put("Env", to_json(all));
    return {};
  }

  Result<> label(const std::string& text) {
    const Pairs given = BERTH_TRY(pairs(text));
    for (const auto& [name, value] : given) member("Labels").put(name, value);
    return {};
  }

  Result<> expose(const std::string& text) {
    std::set<std::string> ports;
    for (const std::string& port : strings_of(settings_["ExposedPorts"])) ports.insert(port);
    const std::string expanded = BERTH_TRY(expand(text));
    for (const std::string& word : words(expanded)) {
      const auto [numbers, written_protocol] = cut(word, '/');
      const std::string protocol = lower(written_protocol.value_or("tcp"));
      // Docker lets a port of the host stand before it, and drops that.
      const auto range = parse_number_range(numbers.substr(numbers.rfind(':') + 1));
      if (!range || !contains(Strings{"tcp", "udp", "sctp"}, protocol))
        return invalid(quote(word), " is not a port like 80, 53/udp or 8000-8010");
      for (int port = range->first; port <= range->second; ++port) ports.insert(cat(port, '/', protocol));
    }
    Json& exposed = settings_.put("ExposedPorts", Json::object());
    for (const std::string& port : ports) exposed.put(port, Json::object());
    return {};
  }

  Result<> volume(const std::string& text) {
    const Strings paths = BERTH_TRY(json_form(text)).value_or(split_words(text));
    for (const std::string& written : paths) {
      const std::string path = BERTH_TRY(expand(written));
      if (trim(path).empty()) return invalid("a path is empty");
      member("Volumes").put(path, Json::object());
    }
    return {};
  }

  Result<> user(const std::string& text) {
    settings_.put("User", BERTH_TRY(expand(text)));
    return {};
  }

  Result<> working_dir(const std::string& text) {
    const std::string path = BERTH_TRY(expand(text));
    const std::string whole = path.starts_with('/') ? path : cat(settings_["WorkingDir"].string(), '/', path);
    settings_.put("WorkingDir", '/' + clean_path(whole));
    return {};
  }

  Result<> stop_signal(const std::string& text) {
    const std::string signal = BERTH_TRY(expand(text));
    BERTH_TRY(parse_signal(signal));
    settings_.put("StopSignal", signal);
    return {};
  }

  Result<> on_build(const std::string& text) {
    if (const std::string trigger = upper(behead(text).first);
        contains(Strings{"ONBUILD", "FROM", "MAINTAINER"}, trigger))
      return invalid(trigger, " cannot be a trigger");
    Strings triggers = strings_of(settings_["OnBuild"]);
    triggers.push_back(text);
    settings_.put("OnBuild", to_json(triggers));
    return {};
  }

  static Result<> health_option(Json& check, const std::string& option) {
    const StringMap durations{{"--interval", "Interval"},
                              {"--timeout", "Timeout"},
                              {"--start-period", "StartPeriod"},
                              {"--start-interval", "StartInterval"}};
    const auto [name, value] = cut(option, '=');
    if (const auto key = durations.find(std::string(name)); key != durations.end() && value) {
      const int64_t ms = BERTH_TRY(parse_duration_ms(*value).within(name));
      check.put(key->second, std::min<int64_t>(ms, INT32_MAX) * 1'000'000);
      return {};
    }
    const auto retries = parse_integer<int32_t>(value.value_or(""));
    if (name != "--retries" || !retries || *retries < 0)
      return invalid(quote(option), " is not an option like --interval=30s or --retries=3");
    check.put("Retries", *retries);
    return {};
  }

  Result<> health(const std::string& text) {
    Json check = Json::object({{"Test", to_json(Strings{"NONE"})}});
    auto [word, rest] = behead(text);
    for (; word.starts_with("--"); std::tie(word, rest) = behead(rest)) BERTH_TRY(health_option(check, word));
    if (upper(word) == "CMD" && !rest.empty()) {
      const auto exact = BERTH_TRY(json_form(rest));
      Strings test = exact.value_or(Strings{rest});
      if (test.empty()) return invalid("the command is empty");
      test.insert(test.begin(), exact ? "CMD" : "CMD-SHELL");
      check.put("Test", to_json(test));
    } else if (upper(text) != "NONE") {
      return invalid("it takes either NONE, or options and then CMD with a command");
    }
    settings_.put("Healthcheck", std::move(check));
    return {};
  }

  Json& settings_;
  bool has_own_command_ = false;
};

}  // namespace

Result<Json> apply_instructions(Json settings, const Strings& texts) {
  if (settings.type() != BERTH_JSON_OBJECT) settings = Json::object();
  SettingsEditor editor(settings);
  for (const std::string& text : texts) {
    for (const std::string& line : logical_lines(text))
      if (!trim(line).empty()) BERTH_TRY(editor.apply(trim(line)));
  }
  return settings;
}

}  // namespace berth::images
