// SPDX-License-Identifier: Apache-2.0
// What a build reads of a client's: Dockerfiles, ignore files, and listings of a context.
#include "core/build/context/listing.hpp"
#include "core/build/dockerfile/planner.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

void plan_dockerfile(std::string_view text) {
  const BuildRequest request{
      .dockerfile = std::string(text), .arguments = {{"GIVEN", "a b"}}, .contexts = {{"named", ""}}};
  const auto plan =
      build::plan_build(request, "linux/amd64", [](const std::string& name, const std::string& /*platform*/) {
        return Result<build::BaseImage>(build::BaseImage{name, "linux/amd64"});
      });
  if (!plan) return require(!contains(plan.error().message, '\n'), "an error is one line");
  for (size_t index = 0; index < plan->stages.size(); ++index) {
    const auto comes_before = [index](std::optional<size_t> stage) { return !stage || *stage < index; };
    require(comes_before(plan->stages[index].parent), "a stage comes after its parent");
    for (const build::Step& step : plan->stages[index].steps) {
      if (const auto* copy = std::get_if<build::CopyStep>(&step.work)) {
        require(comes_before(copy->origin.stage), "a stage comes after those that it copies from");
        require(copy->destination.starts_with('/') && !contains(split(copy->destination, '/'), ".."),
                "a destination is absolute");
      }
      if (const auto* run = std::get_if<build::RunStep>(&step.work)) {
        require(!run->argv.empty() && run->network != "host", "a RUN has a command, and not the host's network");
        for (const build::Mount& mount : run->mounts)
          require(!mount.origin || comes_before(mount.origin->stage), "a stage comes after those that it mounts");
      }
    }
  }
}

void read_context(std::string_view text) {
  const auto [patterns, listing] = cut(text, '\x01');
  StringReader reader{std::string(listing.value_or(""))};
  const auto tree = build::read_listing(reader);
  const auto filter = build::PathFilter::from_ignore_file(patterns, "file");
  if (!tree || !filter) return;
  (void)build::gather(*tree, split(patterns, '\n'));
  (void)build::walk(*tree, {}, *filter, {}, [&](const std::string& path, const build::FileEntry& /*entry*/) {
    const auto found = build::follow(*tree, path);
    require(!found || found->path == clean_path(found->path), "no link leads out of a context");
    return Result<>();
  });
}

Strings dockerfile_seeds() {
  build::ListedTree tree;
  tree.entries["d"] = {{S_IFDIR | 0755}};
  tree.entries["d/a.c"] = {{S_IFREG | 0644, 0, 0, 0, {}, {{"security.capability", "x"}}}, 5};
  tree.entries["l"] = {{S_IFLNK | 0777}, 0, "../d"};
  std::string context = "**/*.c\n!d/[a-c].?\nl/*\x01";
  (void)build::write_listing(tree, [&context](std::string_view piece) {
    context += piece;
    return Result<>();
  });
  return {
      with_choice(1, context),
      with_choice(
          0,
          "# syntax=docker/dockerfile:1\n# escape=\\\nARG B=a GIVEN\nFROM --platform=$BUILDPLATFORM ${B:-x} AS one\n"
          "ARG GIVEN\nENV A=\"$GIVEN\" \\\n  C=${GIVEN//a*/b} D=${GIVEN%% *}\nWORKDIR ../$A\nONBUILD COPY a b\n"
          "FROM one\nCOPY --from=0 --chmod=u=rwX --exclude=*.c --parents a/./b* [c] d/\nEXPOSE 80-82/udp"),
      with_choice(
          0,
          "FROM a\nRUN --mount=type=cache,target=/c,sharing=locked --mount=type=secret,id=s,env=S <<-A cat <<'B'\n"
          "\t1\n\tA\n2\nB\nRUN --network=none --mount=from=named,target=x [\"a\", \"b\"]\nSHELL [\"sh\"]"),
      with_choice(0,
                  "FROM scratch\nADD --keep-git-dir git@h:r.git#v:d https://u:p@h/f /\nCOPY <<A /a\n$B\nA\nLABEL a=b\n"
                  "HEALTHCHECK --interval=1s CMD a\nVOLUME [\"/v\"]\nUSER 1:1\nSTOPSIGNAL 9\nENTRYPOINT e\nCMD []")};
}

void run_dockerfiles(std::string_view input) {
  take_choice(input, 2) == 0 ? plan_dockerfile(input) : read_context(input);
}

}  // namespace

const Target dockerfiles{"dockerfiles", run_dockerfiles, dockerfile_seeds};

}  // namespace berth::fuzz
