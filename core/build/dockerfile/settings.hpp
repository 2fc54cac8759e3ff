// SPDX-License-Identifier: Apache-2.0
// The instructions that change an image's settings, which are the `config` object of its config blob.
#pragma once

#include "core/build/dockerfile/parser.hpp"
#include "support/json.hpp"

namespace berth::build {

/// The settings of one stage, and the variables that its instructions see.
class Settings {
 public:
  explicit Settings(Json inherited = {}, char escape = usual_escape);

  /// Takes a checked CMD, ENTRYPOINT, ENV, EXPOSE, HEALTHCHECK, LABEL, ONBUILD, SHELL, STOPSIGNAL, USER, VOLUME or
  /// WORKDIR, and returns its line of the image's history.
  Result<std::string> apply(const Instruction& instruction);
  /// For a stage that begins where this one ends. It has no triggers, and its ENTRYPOINT drops this one's CMD.
  [[nodiscard]] Settings inherited() const;

  void set_env(const std::string& name, const std::string& value);
  /// One that the image does not keep, as from ARG.
  void set_argument(const std::string& name, const std::string& value) { set_variable(variables_, name, value); }
  void set_label(const std::string& name, const std::string& value) { member("Labels").put(name, value); }

  [[nodiscard]] const Json& json() const { return json_; }
  [[nodiscard]] const Strings& variables() const { return variables_; }
  [[nodiscard]] Result<std::string> expand(std::string_view word) const {
    return expand_word(word, variables_, escape_);
  }
  /// Absolute, and without `.` and `..`.
  [[nodiscard]] std::string from_working_dir(const std::string& path) const;
  [[nodiscard]] Strings through_shell(const std::string& command) const;

 private:
  /// An object among the settings, made if need be.
  Json& member(std::string_view key);

  Result<std::string> set_command(const Instruction& instruction);
  Result<std::string> set_pairs(const Instruction& instruction);
  Result<std::string> expose(const Instruction& instruction);
  Result<std::string> add_volumes(const Instruction& instruction);
  Result<std::string> set_health_check(const Instruction& instruction);
  Result<std::string> set_text(const Instruction& instruction);
  Result<std::string> add_trigger(const Instruction& instruction);

  Json json_;
  Strings variables_;
  char escape_;
  bool has_own_command_ = false;
};

/// The settings after such instructions, as `docker commit --change` gives them. Each text may have several lines.
Result<Json> apply_changes(Json settings, const Strings& texts);

}  // namespace berth::build
