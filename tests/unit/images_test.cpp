// SPDX-License-Identifier: Apache-2.0
#include <zstd.h>

#include <future>

#include "core/base/digest.hpp"
#include "core/images/backoff.hpp"
#include "core/images/decompress.hpp"
#include "core/images/images.hpp"
#include "core/images/registry_client.hpp"
#include "support/process.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

class Trickle : public StringReader {
 public:
  Trickle(std::string data, Dice& dice) : StringReader(std::move(data)), dice_(dice) {}
  Result<size_t> read(std::span<char> buffer) override {
    return StringReader::read(buffer.first(std::min(buffer.size(), 1 + dice_.below(dice_.below(2) == 0 ? 3 : 300))));
  }

 private:
  Dice& dice_;
};

/// With the file's name in the header.
std::string gzip(const std::string& data) {
  const TemporaryFolder folder;
  ok(write_file(folder / "a-name", data));
  EXPECT_EQ(ok(ok(Child::spawn({"gzip", folder / "a-name"}, {-1, -1, -1})).wait()), 0);
  return ok(read_file(folder / "a-name.gz"));
}

std::string zstd(const std::string& data) {
  std::string packed(::ZSTD_compressBound(data.size()), '\0');
  packed.resize(::ZSTD_compress(packed.data(), packed.size(), data.data(), data.size(), 1));
  return packed;
}

Result<std::string> unpack(const std::string& packed, Dice& dice) {
  Trickle source(packed, dice);
  return BERTH_TRY(images::decompress(source))->rest(10'000'000);
}

TEST(Decompress, EveryMemberAndFrameIsReadHoweverTheBytesArrive) {
  Dice dice;
  for (int round = 0; round < 60; ++round) {
    const auto pack = round % 2 == 0 ? gzip : zstd;
    std::string plain;
    std::string packed;
    for (size_t parts = 1 + dice.below(3); parts > 0; --parts) {
      const std::string part = dice.text({"a", "berth", std::string(3000, 'z'), cat(dice.below(SIZE_MAX))}, 300);
      plain += part;
      packed += pack(part);
    }
    EXPECT_EQ(ok(unpack(packed, dice)), plain);
    EXPECT_TRUE(fails_with(unpack(packed.substr(0, packed.size() - 1 - dice.below(4)), dice), "cut short"));
  }
}

TEST(Decompress, AWrongChecksumIsNoticed) {
  Dice dice;
  std::string packed = gzip("some text");
  packed[packed.size() - 6] ^= 1;
  EXPECT_TRUE(fails_with(unpack(packed, dice), "corrupt"));
}

class Documents : public images::ImageSource {
 public:
  Json put(std::string_view type, const Json& document) {
    top = document.text();
    blobs[digest_of(top)] = top;
    return to_json(images::Descriptor{std::string(type), digest_of(top), std::ssize(top)});
  }
  Json image(const char* architecture, const char* user) {
    const Json process = Json::object({{"User", user}});
    const Json config = put(images::media::oci_config,
                            Json::object({{"os", "linux"}, {"architecture", architecture}, {"config", process}}));
    return put(images::media::docker_manifest, Json::object({{"config", config}}));
  }
  Json index(std::initializer_list<Json> entries) {
    Json list;
    for (const Json& entry : entries) list.append(entry);
    return put(images::media::oci_index, Json::object({{"manifests", list}}));
  }

  Result<std::string> root() override { return top; }
  Result<std::unique_ptr<Reader>> open_blob(const images::Descriptor& blob) override {
    return std::make_unique<StringReader>(blobs.at(blob.digest));
  }

  std::string top;
  StringMap blobs;
};

TEST(Manifest, NestedIndexesAreSearchedPastWhatDoesNotFit) {
  Documents source;
  Json newer = source.image("amd64", "v3");
  newer.put("platform", Json::object({{"os", "linux"}, {"architecture", "amd64"}, {"variant", "v3"}}));
  const Json strange = source.put("application/x-strange", "?");
  const Json chart =
      source.put(images::media::oci_manifest, Json::object({{"config", source.put("application/x-chart", 1)}}));
  source.index({strange, chart, newer, source.index({source.image("arm64", "other"), source.image("amd64", "ours")})});
  EXPECT_EQ(ok(images::resolve_image(source, {"linux/amd64"})).image.config.user, "ours");
  EXPECT_TRUE(fails_with(images::resolve_image(source, {{}, {"linux/s390x"}}),
                         "the image is for linux/amd64, linux/arm64, and the backends here run linux/s390x"));
  EXPECT_EQ(ok(images::resolve_image(source, {"linux/amd64/v3"})).image.config.user, "v3");
}

TEST(Manifest, AnIndexGivesThePlatformAskedForOrElseTheBestThatCanBeRun) {
  Documents source;
  source.index({source.image("s390x", "first"), source.image("arm64", "second"), source.image("amd64", "third")});
  const auto taken = [&source](const images::PlatformChoice& choice) {
    const auto resolved = images::resolve_image(source, choice);
    return resolved ? resolved->image.config.user : resolved.error().message;
  };
  EXPECT_EQ(taken({{}, {"wasip1/wasm", "linux/amd64", "linux/arm64"}}), "third");
  EXPECT_EQ(taken({{}, {"wasip1/wasm", ""}}), "first");
  EXPECT_EQ(taken({"aarch64", {"linux/amd64"}}), "second");
  EXPECT_EQ(taken({"linux", {"wasip1/wasm", "linux/arm64"}}), "second");
  EXPECT_EQ(taken({"wasi/wasm"}), "the image is for linux/s390x, linux/arm64, linux/amd64, not wasi/wasm");
}

TEST(Manifest, AnArmMachineTakesTheNewestVariantThatItCanRun) {
  Documents source;
  const auto variant = [&source](const char* name) {
    Json entry = source.image("arm", name);
    entry.put("platform", Json::object({{"os", "linux"}, {"architecture", "arm"}, {"variant", name}}));
    return entry;
  };
  source.index({variant("v5"), variant("v7"), variant("v6")});
  for (const auto& [machine, wanted] : StringMap{{"armv6l", "v6"}, {"armv7l", "v7"}, {"armv8l", "v7"}}) {
    const std::string platform = "linux/" + architecture_of(machine);
    EXPECT_EQ(ok(images::resolve_image(source, {platform}, machine)).image.config.user, wanted);
  }
}

TEST(Manifest, ADocumentThatWasChangedIsRefused) {
  Documents source;
  const Json entry = source.image("amd64", "");
  source.blobs[entry["digest"].string()] += ' ';
  source.index({entry});
  EXPECT_TRUE(fails_with(images::resolve_image(source), "should be"));
}

TEST(Manifest, ADigestCannotBeAPath) {
  EXPECT_TRUE(fails_with(images::config_of(R"({"config": {"digest": "sha256:../../etc/shadow", "size": 1}})"),
                         "not a SHA-256"));
}

/// Its writes wait while `next` is set, and then end as that says.
class StalledStore : public store::Store {
 public:
  void write(store::Changes /*changes*/, Done done) override {
    if (!next.valid()) return done({});
    entered.set_value();
    done(next.get());
  }
  void write_lazily(store::Changes /*changes*/) override {}
  Result<store::Rows> read(std::string_view /*kind*/, const store::Range& /*range*/) override { return store::Rows{}; }

  std::future<Result<>> next;
  std::promise<void> entered;
};

class ImageStore : public testing::Test {
 protected:
  Result<images::ImageRecord> add(const char* name, const char* content) {
    Documents source;
    source.image("amd64", content);
    return images_->add(ok(ImageName::parse(name)), source);
  }

  /// Runs `meanwhile` while `change` waits for the store, whose write then has that outcome.
  void while_stalled(const std::function<void()>& change, const std::function<void()>& meanwhile,
                     const Result<>& outcome = {}) {
    std::promise<Result<>> write;
    store_.next = write.get_future();
    store_.entered = {};
    const auto entered = store_.entered.get_future();
    auto changed = std::async(std::launch::async, change);
    entered.wait();
    auto asked = std::async(std::launch::async, meanwhile);
    EXPECT_EQ(asked.wait_for(std::chrono::seconds(10)), std::future_status::ready);
    write.set_value(outcome);
    asked.get();
    changed.get();
  }

  TemporaryFolder folder_;
  StalledStore store_;
  std::unique_ptr<images::Images> images_ =
      ok(images::Images::open(folder_ / "images", store_, images::Keep::blobs_only));
};

TEST_F(ImageStore, LookUpsWaitForNoRemovalAndNoAddition) {
  ok(add("kept", "1"));
  const std::string doomed = ok(add("doomed", "2")).digest;
  const auto look_up = [&] {
    EXPECT_EQ(ok(images_->find("kept")).second->config.user, "1");
    EXPECT_EQ(images_->list().size(), 1);
    EXPECT_TRUE(fails_with(images_->find(ImageId{{}, doomed}), "there is no image"));
  };
  while_stalled([&] { EXPECT_EQ(ok(images_->remove("doomed")).entries, 2); }, look_up);
  while_stalled([&] { ok(images_->collect(0)); }, look_up);
  while_stalled([&] { ok(add("new", "3")); }, look_up);
}

TEST_F(ImageStore, ARemovalThatCannotBeStoredLosesNothing) {
  ok(add("app", "1"));
  while_stalled([&] { EXPECT_TRUE(fails_with(images_->remove("app"), "full")); }, [] {}, invalid("full"));
  EXPECT_TRUE(images_->content().load(ok(images_->find("app")).first.digest));
}

TEST_F(ImageStore, WhatLostItsNameExpiresOnlyOnceItIsOldAndHasNoLease) {
  const std::string old = ok(add("app", "1")).digest;
  const int64_t before_ms = now_ms();
  ok(add("app", "2"));
  EXPECT_EQ(ok(images_->expire(before_ms)).entries, 0);
  images::ImageLease lease = images_->lease(old);
  EXPECT_EQ(ok(images_->expire(INT64_MAX)).entries, 0);
  lease.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const int64_t unused_since_ms = now_ms();
  ok(images_->blobs(old));  // As a backend does when it tidies up.
  EXPECT_EQ(ok(images_->expire(unused_since_ms)).entries, 2);
}

TEST(Backoff, WaitsLongerEachTimeAndGivesUpOnlyWithoutProgress) {
  using namespace std::chrono_literals;
  images::Backoff backoff(60s);
  for (int run = 0; run < 2; ++run) {
    const images::Backoff::Clock::time_point start(run * 1h);
    auto now = start;
    int tries = 0;
    for (; const auto pause = backoff.after_failure(now); ++tries) now += *pause;
    EXPECT_EQ(now - start, 60s);
    EXPECT_EQ(tries, 18);
    backoff.after_progress();
  }
}

TEST(RetryAfter, IsSecondsOrADate) {
  constexpr int64_t now_ms = 1'445'412'473'000;
  EXPECT_EQ(images::parse_retry_after("120", now_ms).count(), 120);
  EXPECT_EQ(images::parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT", now_ms).count(), 7);
  for (const char* none : {"Wed, 21 Oct 2015 07:00:00 GMT", "soon", "-1", ""})
    EXPECT_EQ(images::parse_retry_after(none, now_ms).count(), 0) << none;
}

TEST(Proxy, ExceptionsMeanWhatTheyDoToDocker) {
  const images::ProxySettings settings{
      "plain:3128", "https://me:hush@secure",
      "Corp.test, .sub.test,*.star.test,port.test:5000,192.0.2.0/25,198.51.100.7,2001:db8::/32,[fd00::1]:443,,"};
  for (const char* host : {"corp.test", "a.CORP.test:1", "a.sub.test", "a.star.test", "port.test:5000", "192.0.2.127",
                           "198.51.100.7:5", "[2001:db8::5]", "[fd00:0::1]", "localhost", "127.0.0.9", "[::1]:5000"})
    EXPECT_EQ(settings.proxy_for({true, host}), "") << host;
  for (const char* host : {"xcorp.test", "sub.test", "star.test", "port.test", "192.0.2.128", "198.51.100.70",
                           "[2001:db9::5]", "[fd00::1]:5000"})
    EXPECT_EQ(images::proxy_name(settings.proxy_for({true, host})), "secure") << host;
  EXPECT_EQ(settings.proxy_for({false, "other.test"}), "http://plain:3128");
  EXPECT_EQ((images::ProxySettings{"a", "b", "*"}.proxy_for({true, "other.test"})), "");
}

}  // namespace
}  // namespace berth
