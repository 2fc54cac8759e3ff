// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/run_instruction.hpp"

#include "core/build/dockerfile/grammar.hpp"
#include "core/model/syntax/units.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

Strings options_of(MountType type) {
  const std::map<MountType, std::string_view> own{{MountType::bind, "from source src"},
                                                  {MountType::cache, "from source src id sharing mode uid gid"},
                                                  {MountType::tmpfs, "size"},
                                                  {MountType::secret, "id source src env required mode uid gid"},
                                                  {MountType::ssh, "id required mode uid gid"}};
  return words(cat("type target dst destination ro readonly rw readwrite ", own.at(type)));
}

Result<uint32_t> number_in(const std::string& value, int base) {
  if (const auto number = parse_integer<uint32_t>(value, base)) return *number;
  return invalid(quote(value), base == 8 ? " is not a mode like 0400" : " is not a number");
}

Result<> set_option(Mount& mount, const std::string& key, const std::string& value) {
  const auto is = [&key](std::string_view keys) { return contains(words(keys), key); };
  if (is("target dst destination")) mount.target = value;
  if (is("source src")) mount.source = value;
  if (is("from")) mount.from = value;
  if (is("id")) mount.id = value;
  if (is("env")) mount.variable = value;
  if (is("ro readonly rw readwrite")) mount.read_only = BERTH_TRY(parse_switch(value)) == is("ro readonly");
  if (is("required")) mount.required = BERTH_TRY(parse_switch(value));
  if (is("sharing")) mount.sharing = BERTH_TRY(enum_from<Sharing>(lower(value)));
  if (is("size")) mount.bytes = BERTH_TRY(parse_bytes(value));
  if (is("mode")) mount.mode = BERTH_TRY(number_in(value, 8)) & 07777;
  if (is("uid")) mount.uid = BERTH_TRY(number_in(value, 10));
  if (is("gid")) mount.gid = BERTH_TRY(number_in(value, 10));
  return {};
}

Result<> fill_in_defaults(Mount& mount, size_t earlier_agents) {
  if (mount.type == MountType::secret) {
    if (!mount.source.empty() && !mount.id.empty()) return invalid("give a secret either id or source");
    if (mount.id.empty()) mount.id = mount.source.empty() ? base_name(mount.target) : mount.source;
    if (mount.id.empty()) return invalid("a secret needs an id or a target");
    if (mount.target.empty() && mount.variable.empty()) mount.target = "/run/secrets/" + base_name(mount.id);
    return {};
  }
  if (mount.type == MountType::ssh && mount.target.empty())
    mount.target = cat("/run/buildkit/ssh_agent.", earlier_agents);
  if (mount.id.empty()) mount.id = mount.type == MountType::ssh ? "default" : mount.target;
  if (mount.source.empty()) mount.source = "/";
  // With none, it is the working folder.
  if (mount.target.empty()) mount.target = ".";
  return {};
}

Result<Mount> read_mount(const std::string& text, const Settings& settings, size_t earlier_agents) {
  auto options = split_options(text);
  Mount mount;
  for (auto& [key, value] : options) {
    if (value && key != "from") value = BERTH_TRY(settings.expand(*value));
    if (key == "type") mount.type = BERTH_TRY(enum_from<MountType>(lower(value.value_or(""))).within(key));
  }
  mount.read_only = mount.type != MountType::cache && mount.type != MountType::tmpfs;
  mount.mode = mount.type == MountType::secret ? 0400 : mount.type == MountType::ssh ? 0600 : 0755;
  const Strings known = options_of(mount.type);
  for (const auto& [key, value] : options) {
    if (!contains(known, key))
      return invalid("a mount of type ", name_of(mount.type), " has no option ", quote(key), suggestion(key, known));
    if (!value && !contains(words("ro readonly rw readwrite required"), key)) return invalid(key, " needs a value");
    BERTH_TRY(set_option(mount, key, value.value_or("true")).within(key));
  }
  BERTH_TRY(fill_in_defaults(mount, earlier_agents));
  if (!mount.target.empty()) mount.target = settings.from_working_dir(mount.target);
  if (mount.target == "/") return invalid("nothing can be mounted on /; give it a target");
  return mount;
}

/// A here-document that stands alone is the script. Any other is left for the shell to read.
Strings command_of(const Instruction& instruction, const Settings& settings, std::optional<InlineFile>& script) {
  if (instruction.is_json) return instruction.arguments;
  std::string command = instruction.arguments.front();
  if (instruction.heredocs.empty() || !heredoc_in(command)) {
    for (const Heredoc& heredoc : instruction.heredocs) command += cat('\n', heredoc.written, heredoc.name);
    return settings.through_shell(command);
  }
  const Heredoc& only = instruction.heredocs.front();
  if (only.content().starts_with("#!")) script = {"/dev/pipes/" + base_name(only.name), only.content()};
  return settings.through_shell(script ? script->name : only.content());
}

}  // namespace

std::vector<std::pair<std::string, std::optional<std::string>>> split_options(std::string_view text) {
  Strings pieces(1);
  bool quoted = false;
  for (const char letter : text) {
    if (letter == '"' && (quoted || pieces.back().empty())) {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  std::vector<std::pair<std::string, std::optional<std::string>>> options;
  for (const std::string& piece : pieces) {
    const auto [key, value] = cut(piece, '=');
    options.emplace_back(lower(key), value);
  }
  return options;
}

Result<RunStep> read_run(const Instruction& instruction, const Settings& settings) {
  RunStep run{.env = settings.variables(), .user = settings.json()["User"].string()};
  run.working_dir = settings.from_working_dir(".");
  run.argv = command_of(instruction, settings, run.script);
  run.network = instruction.flag("--network").value_or("default");
  if (!contains(Strings{"default", "none", "host"}, run.network))
    return invalid("--network is default, none or host, and not ", quote(run.network));
  if (run.network == "default") run.network.clear();
  for (const std::string& text : instruction.values_of("--mount")) {
    const size_t agents = std::ranges::count(run.mounts, MountType::ssh, &Mount::type);
    run.mounts.push_back(BERTH_TRY(read_mount(text, settings, agents).within("--mount")));
  }
  return run;
}

}  // namespace berth::build
