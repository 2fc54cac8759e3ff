// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/grammar.hpp"

#include <set>

#include "core/model/syntax/image_name.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

struct Form {
  size_t fewest_arguments = 1;
  std::string_view flags;     ///< Those that take a value.
  std::string_view switches;  ///< Those that need none.
};

const std::map<std::string, Form>& forms() {
  static const std::map<std::string, Form> all{
      {"ADD", {2, "--checksum --chmod --chown --exclude", "--keep-git-dir --link --unpack"}},
      {"ARG", {}},
      {"CMD", {0}},
      {"COPY", {2, "--chmod --chown --exclude --from", "--link --parents"}},
      {"ENTRYPOINT", {0}},
      {"ENV", {}},
      {"EXPOSE", {}},
      {"FROM", {1, "--platform"}},
      {"HEALTHCHECK", {1, "--interval --retries --start-interval --start-period --timeout"}},
      {"LABEL", {}},
      {"MAINTAINER", {}},
      {"ONBUILD", {}},
      {"RUN", {1, "--mount --network --security"}},
      {"SHELL", {}},
      {"STOPSIGNAL", {}},
      {"USER", {}},
      {"VOLUME", {}},
      {"WORKDIR", {}}};
  return all;
}

Result<> check_flags(const Instruction& instruction, const Form& form) {
  const Strings known = words(cat(form.flags, ' ', form.switches));
  std::set<std::string> seen;
  for (const std::string& flag : instruction.flags) {
    const auto [name, value] = cut(flag, '=');
    if (instruction.keyword == "RUN" && name == "--device")
      return fail(Status::unsupported, "--device is not supported");
    if (!contains(known, name))
      return invalid("there is no flag ", quote(name), known.empty() ? "" : suggestion(name, known));
    if (!seen.emplace(name).second && name != "--mount" && name != "--exclude") return invalid(name, " is given twice");
    const bool is_switch = contains(words(form.switches), name);
    if (!is_switch && !value) return invalid(name, " needs a value, as in ", name, "=VALUE");
    if (is_switch && value) BERTH_TRY(parse_switch(*value).within(name));
  }
  if (const auto security = instruction.flag("--security"); security && security != "sandbox")
    return fail(Status::unsupported, "--security=", printable(*security), " is not supported");
  return {};
}

Result<> check_from(const Strings& arguments) {
  if (arguments.size() == 1) return {};
  if (arguments.size() != 3 || upper(arguments[1]) != "AS") return invalid("write it as FROM IMAGE [AS NAME]");
  const std::string name = lower(arguments[2]);
  if (name.front() >= 'a' && name.front() <= 'z' && consists_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."))
    return {};
  return invalid(quote(arguments[2]), " is not a name for a stage: begin with a letter, and use letters, digits, '-', ",
                 "'_' and '.'");
}

Result<> check_arguments(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  const Strings& arguments = instruction.arguments;
  if (keyword == "FROM") return check_from(arguments);
  if (keyword == "ONBUILD") BERTH_TRY(read_trigger(arguments.front()));
  if (keyword == "SHELL" && !instruction.is_json) return invalid(R"(write it as a JSON list, like ["/bin/sh", "-c"])");
  if ((keyword == "COPY" || keyword == "ADD") && heredoc_in(arguments.back()))
    return invalid("a here-document cannot be the destination");
  for (size_t index = 0; index < arguments.size(); ++index) {
    const bool is_name = (keyword == "ENV" || keyword == "LABEL") && index % 2 == 0;
    if ((is_name && arguments[index].empty()) || (keyword == "ARG" && arguments[index].starts_with('=')))
      return invalid("a value has no name");
  }
  if (keyword != "HEALTHCHECK") return {};
  const bool is_none = upper(arguments.front()) == "NONE" && arguments.size() == 1 && instruction.flags.empty();
  if (is_none || (upper(arguments.front()) == "CMD" && arguments.size() > 1)) return {};
  return invalid("it takes either NONE, or options and then CMD with a command");
}

}  // namespace

Result<> check_instruction(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  const auto form = forms().find(keyword);
  if (form == forms().end()) {
    Strings known;
    for (const auto& [name, its_form] : forms()) known.push_back(name);
    const auto near = nearest(keyword, known);
    return invalid("there is no instruction ", quote(keyword), near ? cat(" (did you mean ", quote(*near), "?)") : "");
  }
  BERTH_TRY(check_flags(instruction, form->second).within(keyword));
  if (instruction.arguments.size() < form->second.fewest_arguments)
    return invalid(keyword,
                   form->second.fewest_arguments == 1 ? " needs an argument" : " needs a source and a destination");
  return check_arguments(instruction).within(keyword);
}

Result<> check_syntax(const std::string& front_end) {
  const auto name = ImageName::parse(front_end);
  // A mirror has it under its own host, and sometimes under a prefix.
  const std::string path = name ? '/' + name->repository : "";
  if (front_end.empty() || path.ends_with("/docker/dockerfile") || path.ends_with("/docker/dockerfile-upstream"))
    return {};
  return fail(Status::unsupported, "the syntax ", quote(front_end), " is not supported; berth reads docker/dockerfile");
}

Result<Instruction> read_trigger(const std::string& text) {
  const std::vector<Instruction> found = BERTH_TRY(parse_dockerfile(text, {})).instructions;
  if (found.size() != 1) return invalid("a trigger must be one instruction");
  if (contains(Strings{"ONBUILD", "FROM", "MAINTAINER"}, found.front().keyword))
    return invalid(found.front().keyword, " cannot be a trigger");
  BERTH_TRY(check_instruction(found.front()));
  return found.front();
}

Result<bool> parse_switch(std::string_view value) {
  if (contains(Strings{"true", "t", "1"}, lower(value))) return true;
  if (contains(Strings{"false", "f", "0"}, lower(value))) return false;
  return invalid(quote(value), " is neither true nor false");
}

}  // namespace berth::build
