// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/variables.hpp"

#include "tests/unit/testing.hpp"

namespace berth {
namespace {

std::string replaced(const std::string& text, char from, const std::string& to) {
  std::string out;
  for (const char character : text) out += character == from ? to : cat(character);
  return out;
}

TEST(Variables, AnyTextSurvivesBeingEscaped) {
  Dice dice;
  for (int round = 0; round < 10'000; ++round) {
    const std::string text = dice.text({"$", "{", "}", "A", ":-", " ", "\"", "'", "\\", "#", "\n", "="}, 10);
    const std::string quoted = cat('"', replaced(replaced(text, '\\', "\\\\"), '"', "\\\""), '"');
    Strings unset;
    EXPECT_EQ(ok(config::interpolate(replaced(text, '$', "$$"), {{"A", "a"}}, unset)), text);
    EXPECT_EQ(ok(config::split_command(cat("x ", quoted))).words, (Strings{"x", text}));
    EXPECT_EQ(ok(config::parse_env_file(cat("K=", replaced(quoted, '$', "\\$"), "\nL=1"), {})),
              (StringMap{{"K", text}, {"L", "1"}}));
  }
}

TEST(Variables, AMistakeGivesItsLineAndNotItsValue) {
  const auto read = config::parse_env_file("A=1\n\nB='hunter2\n", {});
  EXPECT_TRUE(fails_with(read, "line 3: a quote is never closed"));
  EXPECT_FALSE(fails_with(read, "hunter2"));
}

TEST(Variables, LaterFilesSeeEarlierOnesButTheOutsideWins) {
  EXPECT_EQ(ok(config::parse_env_file("B=$A$O\nA=2\nO=mine\nC=$A$O", {{"O", "o"}}, {{"A", "1"}})),
            (StringMap{{"A", "2"}, {"B", "1o"}, {"C", "2o"}, {"O", "mine"}}));
}

TEST(Variables, AnyTextGivesValuesOrAnErrorWithItsLine) {
  Dice dice;
  for (int round = 0; round < 10'000; ++round) {
    const std::string text =
        dice.text({"A", "=", "$", "{", "}", ":-", " ", "\u00A0", "\"", "'", "\\", "0", "1", "#", "\n"}, 12);
    const auto read = config::parse_env_file(text, {});
    EXPECT_TRUE(read || read.error().message.starts_with("line ")) << text;
  }
}

TEST(Commands, NothingAfterAnOperatorIsKept) {
  Dice dice;
  for (int round = 0; round < 10'000; ++round) {
    const std::string text = dice.text({"a", "2", " ", "\"", "'", "\\", "`", "$(", ")", ";", ">"}, 8);
    const auto alone = config::split_command(text);
    if (!alone) continue;
    const config::SplitCommand longer = ok(config::split_command(text + " && 'b"));
    EXPECT_EQ(longer.words, alone->words) << text;
    EXPECT_NE(longer.cut_at, '\0') << text;
  }
}

TEST(Variables, AFileCannotDoubleItselfWithoutEnd) {
  std::string text = "A=x\n";
  for (int line = 0; line < 64; ++line) text += "A=$A$A\n";
  EXPECT_TRUE(fails_with(config::parse_env_file(text, {}), "larger than"));
}

}  // namespace
}  // namespace berth
