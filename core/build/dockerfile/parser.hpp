// SPDX-License-Identifier: Apache-2.0
// A Dockerfile's text, cut into instructions. Nothing is expanded here.
#pragma once

#include "core/build/dockerfile/words.hpp"

namespace berth::build {

struct Heredoc {
  std::string name;
  bool expands = true;       ///< Its name was not quoted.
  bool strips_tabs = false;  ///< It began with <<-.
  std::string written;

  [[nodiscard]] std::string content() const;
};

/// What a word such as <<EOF begins, still with no text.
std::optional<Heredoc> heredoc_in(std::string_view word);

struct Instruction {
  int line = 0;
  std::string keyword;  ///< In capitals.
  Strings flags;        ///< Such as --from=build.
  /// ENV and LABEL have names and values in turn. A command that is not JSON is one argument, after HEALTHCHECK's CMD.
  /// So is ONBUILD's instruction, with its here-documents.
  Strings arguments;
  bool is_json = false;
  std::vector<Heredoc> heredocs;
  std::string text;  ///< As it was written, on one line.

  /// Each value of that flag. One that is written with none is "true".
  [[nodiscard]] Strings values_of(std::string_view flag) const;
  [[nodiscard]] std::optional<std::string> flag(std::string_view name) const;
};

struct Dockerfile {
  char escape = usual_escape;
  std::string syntax;  ///< What its `# syntax` line names.
  int syntax_line = 0;
  std::vector<Instruction> instructions;
};

/// It takes any keyword and any flag. An error begins with NAME:LINE, unless `name` is empty.
Result<Dockerfile> parse_dockerfile(std::string_view text, const std::string& name);

}  // namespace berth::build
