// SPDX-License-Identifier: Apache-2.0
#include "core/images/decompress.hpp"
#include "core/images/derived_image.hpp"
#include "core/images/instructions.hpp"
#include "core/images/removal.hpp"
#include "core/images/shell_words.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::images {
namespace {

/// One setting, as JSON, after those instructions.
std::string setting_after(std::string_view key, const Strings& instructions, std::string_view before = "{}") {
  return ok(apply_instructions(ok(Json::parse(before)), instructions))[key].text();
}

TEST(DockerfileWords, AreUnquotedAndExpanded) {
  const Strings environment{"A=one", "EMPTY=", "SPACED=x $A"};
  const StringMap cases{{"$A/${A}b", "one/oneb"},
                        {"$Ab$", "$"},
                        {R"("$A 'x'" '$A "y"')", R"(one 'x' $A "y")"},
                        {R"(\$A a\ b)", "$A a b"},
                        {R"("\$A \" \n")", R"($A " \n)"},
                        {"$SPACED", "x $A"},
                        {"${NONE:-$A} ${EMPTY:-d} ${EMPTY-d}.", "one d ."},
                        {"${A:+set} ${EMPTY:+set} ${EMPTY+set}", "set  set"},
                        {"${A:?needed}", "one"}};
  for (const auto& [written, meant] : cases) EXPECT_EQ(ok(expand_word(written, environment)), meant) << written;
  EXPECT_TRUE(fails_with(expand_word("${NONE:?needed}", environment), "NONE: needed"));
  for (const char* open : {"'a", "\"a", "${A", "${A:-b"}) EXPECT_TRUE(fails_with(expand_word(open, {}), "not closed"));
  EXPECT_EQ(split_words(R"( a="b c"  d\ e ${F:-g h} )"), (Strings{"a=\"b c\"", "d\\ e", "${F:-g h}"}));
}

TEST(ImageInstructions, CommandsTakeBothForms) {
  EXPECT_EQ(setting_after("Cmd", {R"(cmd ["a", "$B"])"}), R"(["a","$B"])");
  EXPECT_EQ(setting_after("Cmd", {"CMD [ -e $B ]"}), R"(["/bin/sh","-c","[ -e $B ]"])");
  EXPECT_EQ(setting_after("Entrypoint", {"ENTRYPOINT a"}, R"({"Shell":["bash","-ec"]})"), R"(["bash","-ec","a"])");
  EXPECT_EQ(setting_after("Entrypoint", {"ENTRYPOINT []"}, R"({"Entrypoint":["a"]})"), "[]");
}

TEST(ImageInstructions, AnEntrypointDropsOnlyAnInheritedCommand) {
  EXPECT_EQ(setting_after("Cmd", {"ENTRYPOINT a"}, R"({"Cmd":["old"]})"), "null");
  EXPECT_EQ(setting_after("Cmd", {R"(CMD ["new"])", "ENTRYPOINT a"}, R"({"Cmd":["old"]})"), R"(["new"])");
}

TEST(ImageInstructions, ALineSeesTheVariablesAsTheyWereBeforeIt) {
  EXPECT_EQ(setting_after("Env", {"ENV A=2 B=$A", "ENV C $A and  more=x"}, R"({"Env":["A=1","Z=z"]})"),
            R"(["A=2","Z=z","B=1","C=2 and  more=x"])");
}

TEST(ImageInstructions, OneTextMayHoldLinesCommentsAndContinuations) {
  EXPECT_EQ(
      setting_after("Labels", {"# note\nLABEL a=1 \\\r\n  # note\n  \"b c\"=\n\nLABEL a=2"}, R"({"Labels":null})"),
      R"({"a":"2","b c":""})");
}

TEST(ImageInstructions, TheRestSetWhatDockerSets) {
  EXPECT_EQ(setting_after("ExposedPorts", {"ENV P='80 53/UDP'", "EXPOSE $P 90-91"}, R"({"ExposedPorts":{"1/tcp":{}}})"),
            R"({"1/tcp":{},"53/udp":{},"80/tcp":{},"90/tcp":{},"91/tcp":{}})");
  EXPECT_EQ(setting_after("Volumes", {"VOLUME /a /b", R"(VOLUME ["/c d"])"}), R"({"/a":{},"/b":{},"/c d":{}})");
  EXPECT_EQ(setting_after("WorkingDir", {"WORKDIR a/b", "WORKDIR ../c/"}), R"("/a/c")");
  EXPECT_EQ(setting_after("User", {"USER ${U:-app}:0"}), R"("app:0")");
  EXPECT_EQ(setting_after("StopSignal", {"STOPSIGNAL SIGQUIT"}), R"("SIGQUIT")");
  EXPECT_EQ(setting_after("OnBuild", {"ONBUILD RUN echo $A"}), R"(["RUN echo $A"])");
  EXPECT_EQ(setting_after("Healthcheck", {"HEALTHCHECK --interval=1m30s --retries=2 CMD a || b"}),
            R"({"Test":["CMD-SHELL","a || b"],"Interval":90000000000,"Retries":2})");
  EXPECT_EQ(setting_after("Healthcheck", {R"(HEALTHCHECK CMD ["a"])"}), R"({"Test":["CMD","a"]})");
  EXPECT_EQ(setting_after("Healthcheck", {"HEALTHCHECK none"}), R"({"Test":["NONE"]})");
}

TEST(ImageInstructions, AMistakeIsNamed) {
  const StringMap cases{{"RUN true", "not a valid change command"},
                        {"USER", "USER needs an argument"},
                        {"ENV A", "has no value"},
                        {"ENV A=1 B", "not NAME=VALUE"},
                        {"LABEL =1", "has no name"},
                        {"CMD [1]", "only strings"},
                        {"EXPOSE 70000", "not a port"},
                        {"EXPOSE 80/http", "not a port"},
                        {"VOLUME [\"\"]", "empty"},
                        {"STOPSIGNAL SOON", "not a signal"},
                        {"ONBUILD from x", "FROM cannot be a trigger"},
                        {"HEALTHCHECK --every=1s CMD a", "not an option"},
                        {"HEALTHCHECK --retries=1 NONE", "either NONE"},
                        {"HEALTHCHECK CMD", "either NONE"}};
  for (const auto& [line, cause] : cases) EXPECT_TRUE(fails_with(apply_instructions({}, {line}), cause)) << line;
  Strings doubling(40, "ENV A=$A$A");
  doubling.front() = "ENV A=x";
  EXPECT_TRUE(fails_with(apply_instructions({}, doubling), "longer than"));
}

TEST(ImageInstructions, AnyTextGivesSettingsOrAnError) {
  Dice dice;
  const Strings keywords{"ENV ", "LABEL ", "CMD ", "EXPOSE ", "VOLUME ", "WORKDIR ", "HEALTHCHECK ", "ONBUILD "};
  const Strings pieces{" ", "\t", "\n", "\\", "\"", "'", "$", "${", "}", ":", "-", "=", "[", "]", "A", "8", "CMD", "#"};
  for (int round = 0; round < 5000; ++round) {
    const std::string text = dice.pick(keywords) + dice.text(pieces, 8);
    const auto settings = apply_instructions({}, {text});
    EXPECT_TRUE(settings ? settings->type() == BERTH_JSON_OBJECT : settings.error().status == Status::invalid) << text;
  }
}

TEST(ImageStep, GivesEveryLayerOneEntryOfHistory) {
  const Json base = ok(Json::parse(R"({"os":"linux","architecture":"arm","variant":"v7","container":"gone",
      "rootfs":{"diff_ids":["a","b"]},"history":[{"empty_layer":true},{"created_by":"first"}]})"));
  const Json next = config_after(base, {.created_by = "third"}, "c", "now");
  EXPECT_EQ(next.text(), R"({"created":"now","architecture":"arm","os":"linux","variant":"v7","config":{},)"
                         R"("rootfs":{"type":"layers","diff_ids":["a","b","c"]},"history":[{"empty_layer":true},)"
                         R"({"created_by":"first"},{},{"created":"now","created_by":"third"}]})");
  const Json last = config_after(next, {}, "", "later");
  EXPECT_EQ(last["rootfs"].text(), next["rootfs"].text());
  EXPECT_EQ(last["history"].at(4).text(), R"({"created":"later","empty_layer":true})");
}

TEST(LayerGzip, IsTheSameHoweverItsInputIsCut) {
  Dice dice;
  std::string plain;
  while (plain.size() < 700'000) plain += cat(dice.below(1'000'000'000), ' ');
  const auto packed_in = [&plain](size_t piece_bytes) {
    std::string packed;
    const auto write = [&](const PieceSink& take) -> Result<> {
      for (size_t at = 0; at < plain.size(); at += piece_bytes) BERTH_TRY(take(plain.substr(at, piece_bytes)));
      return {};
    };
    ok(gzip(write, [&packed](std::string_view piece) {
      packed += piece;
      return Result<>();
    }));
    return packed;
  };
  EXPECT_EQ(packed_in(511), packed_in(plain.size()));
  StringReader packed(packed_in(511));
  EXPECT_EQ(ok(ok(decompress(packed))->rest(plain.size())), plain);
}

TEST(ImageRemoval, FollowsDockersRules) {
  const std::string digest = "sha256:" + std::string(64, 'a');
  const auto record = [&digest](const std::string& name) {
    return ImageRecord{ok(ImageName::parse(name)).full(), digest};
  };
  const ImageRecord one = record("app:1");
  const ImageRecord two = record("app:2");
  const ImageRecord pinned = record("app@" + digest);
  const ImageRecord elsewhere = record("other@" + digest);

  EXPECT_EQ(ok(records_to_remove({{one}}, {one, two, pinned}, false)).size(), 1);
  EXPECT_EQ(ok(records_to_remove({{one}}, {one, pinned, elsewhere}, false)).back().name, pinned.name);
  EXPECT_EQ(ok(records_to_remove({{pinned}}, {one, pinned}, false)).size(), 1);
  EXPECT_EQ(ok(records_to_remove({{one, pinned}, true}, {}, false)).size(), 2);
  EXPECT_TRUE(fails_with(records_to_remove({{one, two}, true}, {}, false), "app:1, app:2"));
  EXPECT_TRUE(fails_with(records_to_remove({{one, elsewhere}, true}, {}, false), "multiple repositories"));
  EXPECT_EQ(ok(records_to_remove({{one, two}, true}, {}, true)).size(), 2);
}

}  // namespace
}  // namespace berth::images
