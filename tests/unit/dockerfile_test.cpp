// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/copy_instruction.hpp"
#include "core/build/dockerfile/file_mode.hpp"
#include "core/build/dockerfile/planner.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::build {
namespace {

/// One setting, as JSON, after those instructions.
std::string setting_after(std::string_view key, const Strings& instructions, std::string_view before = "{}") {
  return ok(apply_changes(ok(Json::parse(before)), instructions))[key].text();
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
  EXPECT_EQ(split_words(R"( a="b c"  d\ e 'f g' )"), (Strings{"a=\"b c\"", "d\\ e", "'f g'"}));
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
                        {"HEALTHCHECK --every=1s CMD a", "no flag"},
                        {"HEALTHCHECK --retries=1 NONE", "either NONE"},
                        {"HEALTHCHECK CMD", "either NONE"}};
  for (const auto& [line, cause] : cases) EXPECT_TRUE(fails_with(apply_changes({}, {line}), cause)) << line;
  Strings doubling(40, "ENV A=$A$A");
  doubling.front() = "ENV A=x";
  EXPECT_TRUE(fails_with(apply_changes({}, doubling), "longer than"));
}

TEST(ImageInstructions, AnyTextGivesSettingsOrAnError) {
  Dice dice;
  const Strings keywords{"ENV ", "LABEL ", "CMD ", "EXPOSE ", "VOLUME ", "WORKDIR ", "HEALTHCHECK ", "ONBUILD "};
  const Strings pieces{" ", "\t", "\n", "\\", "\"", "'", "$", "${", "}", ":", "-", "=", "[", "]", "A", "8", "CMD", "#"};
  for (int round = 0; round < 5000; ++round) {
    const std::string text = dice.pick(keywords) + dice.text(pieces, 8);
    const auto settings = apply_changes({}, {text});
    EXPECT_TRUE(settings ? settings->type() == BERTH_JSON_OBJECT : settings.error().status == Status::invalid) << text;
  }
}

TEST(DockerfileWords, TakePatternsOffAndReplaceThem) {
  const StringMap cases{{"${A#*.}", "tar.gz"},      {"${A##*.}", "gz"},     {"${A%.*}", "né.tar"},
                        {"${A%%.*}", "né"},         {"${A#??}", ".tar.gz"}, {"${A/./-}", "né-tar.gz"},
                        {"${A//./-}", "né-tar-gz"}, {"${A/t*/x}", "né.x"},  {"${A#\\*}", "né.tar.gz"}};
  for (const auto& [written, meant] : cases) EXPECT_EQ(ok(expand_word(written, {"A=né.tar.gz"})), meant) << written;
  EXPECT_TRUE(fails_with(expand_word("${A//*x/y}", {"A=" + std::string(100'000, 'a')}), "too long"));
}

TEST(FileMode, ChangesAsChmodDoes) {
  EXPECT_EQ(ok(change_mode(S_IFREG | 0600, "4755")), S_IFREG | 04755U);
  EXPECT_EQ(ok(change_mode(S_IFREG | 0600, "u=rwX,go=rX")), S_IFREG | 0644U);
  EXPECT_EQ(ok(change_mode(S_IFDIR | 0700, "u=rwX,go=rX")), S_IFDIR | 0755U);
  EXPECT_EQ(ok(change_mode(0640, "+x,g=u-w,u+s")), 04751U);
  for (const char* wrong : {"888", "17777", "u", "u+q", "+x,"})
    EXPECT_TRUE(fails_with(change_mode(0, wrong), "not a mode"));
}

TEST(GitAddress, IsToldFromAPathOrAFile) {
  const GitSource source = git_source_in("git@example.test:team/app.git#v1:docs").value();
  EXPECT_EQ((Strings{source.repository, source.ref, source.folder}),
            (Strings{"git@example.test:team/app.git", "v1", "docs"}));
  EXPECT_EQ(git_source_in("https://example.test/app.git?tag=v2")->ref, "refs/tags/v2");
  for (const char* other : {"app.git", "https://example.test/app.tar", "node_modules/@types/a:b", "a@b"})
    EXPECT_FALSE(git_source_in(other)) << other;
  EXPECT_EQ(without_passwords("ADD https://me:p@ss@example.test/a@b /c"), "ADD https://xxxxx@example.test/a@b /c");
}

/// Every image is found, and `triggers` has an ONBUILD.
Result<Plan> plan_of(const std::string& dockerfile, BuildRequest request = {}, Strings* asked = nullptr) {
  request.dockerfile = dockerfile;
  return plan_build(request, "linux/amd64", [asked](const std::string& name, const std::string& platform) {
    if (asked != nullptr) asked->push_back(cat(name, ' ', platform));
    const char* config = name == "triggers" ? R"({"config":{"OnBuild":["COPY in /app/"],"Cmd":["old"]}})" : "{}";
    return Result<BaseImage>(BaseImage{"digest of " + name, "linux/amd64", ok(Json::parse(config))});
  });
}

RunStep last_run(const std::string& dockerfile, const BuildRequest& request = {}) {
  return std::get<RunStep>(ok(plan_of(dockerfile, request)).stages.back().steps.back().work);
}

TEST(BuildPlan, HasOnlyTheStagesThatTheTargetNeeds) {
  const std::string file =
      "FROM one AS a\nFROM unused AS b\nCOPY secret /\nFROM A AS c\nFROM --platform=$BUILDPLATFORM two\n"
      "COPY --from=2 /x /x\nRUN --mount=from=three,target=/t true\nCOPY *.c src /";
  Strings asked;
  const Plan plan = ok(plan_of(file, {}, &asked));
  EXPECT_EQ(asked, (Strings{"two linux/amd64", "one ", "three "}));
  ASSERT_EQ(plan.stages.size(), 4U);
  EXPECT_EQ(plan.stages[1].parent, 0U);
  EXPECT_EQ(plan.context_paths.at(""), (Strings{"*.c", "src"}));
  EXPECT_EQ(ok(plan_of(file, {.target = "C"})).stages.size(), 2U);
}

TEST(BuildPlan, AnArgumentCountsFromWhereItIsDeclared) {
  const BuildRequest request{.arguments = {{"GIVEN", "given"}, {"UNDECLARED", "x"}, {"https_proxy", "p"}},
                             .platform = "linux/arm/v7"};
  const std::string file =
      "ARG BASE=one GLOBAL=global HIDDEN=hidden\nFROM $BASE AS a\nARG INHERITED=inherited\nFROM a\n"
      "ARG GLOBAL GIVEN=default TARGETARCH TARGETVARIANT UNSET\nARG BOTH=arg\nENV BOTH=env SEEN=${HIDDEN}${GIVEN}\nRUN "
      "true";
  EXPECT_EQ(last_run(file, request).env,
            (Strings{cat("PATH=", usual_path), "INHERITED=inherited", "GLOBAL=global", "GIVEN=given", "TARGETARCH=arm",
                     "TARGETVARIANT=v7", "BOTH=env", "SEEN=given"}));
  const Plan plan = ok(plan_of(file, request));
  EXPECT_EQ(plan.stages.back().settings["Env"].size(), 3U);
  EXPECT_EQ(plan.proxy_env, (Strings{"https_proxy=p", "HTTPS_PROXY=p"}));
}

TEST(BuildPlan, AHereDocumentIsAScriptAProgramOrTheShellsOwn) {
  EXPECT_EQ(last_run("FROM a\nRUN <<-A\n\techo $x\n\t# no comment\n\tA").argv.back(), "echo $x\n# no comment\n");
  EXPECT_EQ(last_run("FROM a\nRUN <<A\n#!/bin/awk\nA").script->content, "#!/bin/awk\n");
  EXPECT_EQ(last_run("FROM a\nRUN cat << A >a && cat <<'B'\n1\nA\n2\nB").argv.back(),
            "cat << A >a && cat <<'B'\n1\nA\n2\nB");
  EXPECT_EQ(last_run("FROM a\nRUN echo $((1 << 2)) '<<A'").argv.back(), "echo $((1 << 2)) '<<A'");
  const Plan plan = ok(plan_of("FROM a\nARG V=1\nCOPY <<A <<\"B\" /\n'$V'\nA\n$V\nB"));
  const auto& sources = std::get<CopyStep>(plan.stages[0].steps.back().work).sources;
  EXPECT_EQ(sources.at(0).text->content + sources.at(1).text->content, "'1'\n$V\n");
}

TEST(BuildPlan, TriggersRunOnceAndComeFirst) {
  const Plan plan = ok(plan_of("FROM triggers AS a\nONBUILD RUN <<A\ntrue\nA\nFROM a\nENTRYPOINT [\"e\"]"));
  EXPECT_EQ(plan.stages[0].steps[0].text, "ONBUILD COPY in /app/");
  EXPECT_EQ(std::get<RunStep>(plan.stages[1].steps.at(0).work).argv.back(), "true\n");
  EXPECT_EQ(plan.stages[1].steps.size(), 2U);
  EXPECT_TRUE(plan.stages[1].settings["OnBuild"].is_null() && plan.stages[1].settings["Cmd"].is_null());
}

TEST(BuildPlan, AFileReadsAlikeHoweverItWasSaved) {
  const std::string clean = "# escape=`\nFROM a\nRUN <<A a `\n\n  # note\n b\nc\\\nA\n";
  std::string windows = "\xEF\xBB\xBF";
  for (const char letter : clean) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_EQ(last_run(clean).argv.back(), "<<A a  b\nc\\\nA");
  EXPECT_EQ(last_run(windows).argv, last_run(clean).argv);
}

TEST(BuildPlan, AMistakeIsNamedWithItsLine) {
  const StringMap cases{
      {"", "Dockerfile has no FROM"},
      {"RUN true", "Dockerfile:1: only ARG may come before"},
      {"# syntax=example.test/other\nFROM a", "Dockerfile:1: the syntax \"example.test/other\" is not supported"},
      {"FROM a AS unused\n\nCOPPY a b\nFROM b",
       R"-(Dockerfile:3: there is no instruction "COPPY" (did you mean "COPY"?))-"},
      {"FROM a\nRUN --security=insecure a", "Dockerfile:2: RUN: --security=insecure is not supported"},
      {"FROM a\nRUN --device=a b", "Dockerfile:2: RUN: --device is not supported"},
      {"FROM a\nRUN --network=host a", "Dockerfile:2: RUN: --network=host needs"},
      {"FROM a\nRUN --mount=type=cache,traget=/a b", "Dockerfile:2: RUN: --mount: a mount of type cache has no option"},
      {"FROM a\nRUN <<A\nb", "Dockerfile:2: the here-document has no line \"A\""},
      {"FROM a\nCOPY a", "Dockerfile:2: COPY needs a source and a destination"},
      {"FROM a\nCOPY --chmod=9 a b", "Dockerfile:2: COPY: --chmod"},
      {"FROM a\nCOPY https://example.test/a b", "Dockerfile:2: COPY: only ADD can fetch"},
      {"FROM a AS a\nCOPY --from=a a b", "Dockerfile:2: COPY: stage \"a\" does not come before"},
      {"FROM a AS a\nUSER ${\nFROM a", "Dockerfile:2: USER: a ${ is not closed"},
      {"FROM $NONE", "Dockerfile:1: FROM: \"$NONE\" gives no name"},
      {"ARG SOURCE_DATE_EPOCH=soon\nFROM a", "must be a number of seconds"}};
  for (const auto& [file, cause] : cases) EXPECT_TRUE(fails_with(plan_of(file), cause)) << file;
  EXPECT_TRUE(fails_with(plan_of("FROM a AS build", {.target = "biuld"}), "did you mean \"build\""));
  ok(plan_of("# syntax=docker.io/docker/dockerfile:1.7-labs\nFROM a"));
}

}  // namespace
}  // namespace berth::build
