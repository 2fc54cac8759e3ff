// SPDX-License-Identifier: Apache-2.0
// Shows how the front end reads things, for tests/run-public-builds. It takes one JSON object and prints one:
// {"dockerfile"} gives its instructions, and {"text", "env"} gives that text as one word and as several.
#include "core/build/dockerfile/parser.hpp"
#include "support/files.hpp"
#include "support/json.hpp"

namespace berth {
namespace {

Result<Json> answer(const Json& question) {
  if (const Json* text = question.find("text")) {
    const auto env = BERTH_TRY(from_json<Strings>(question["env"]));
    const std::string word = BERTH_TRY(build::expand_word(text->string(), env));
    const Strings words = BERTH_TRY(build::expand_words(text->string(), env));
    return Json::object({{"word", word}, {"words", to_json(words)}});
  }
  Json all = Json::array();
  for (const build::Instruction& it :
       BERTH_TRY(build::parse_dockerfile(question["dockerfile"].string(), {})).instructions)
    all.append(
        Json::object({{"keyword", it.keyword}, {"flags", to_json(it.flags)}, {"arguments", to_json(it.arguments)}}));
  return Json::object({{"instructions", all}});
}

}  // namespace
}  // namespace berth

int main() {
  using berth::Json;
  auto answer = berth::answer(Json::parse(berth::read_all(STDIN_FILENO, 1 << 20).value_or("")).value_or({}));
  return berth::write_all(STDOUT_FILENO, (answer ? *answer : Json::object({{"error", answer.error().message}})).text())
             ? 0
             : 1;
}
