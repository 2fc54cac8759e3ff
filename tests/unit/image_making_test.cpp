// SPDX-License-Identifier: Apache-2.0
#include "core/images/decompress.hpp"
#include "core/images/derived_image.hpp"
#include "core/images/removal.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::images {
namespace {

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
