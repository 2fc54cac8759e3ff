#include <zstd.h>

#include "core/base/digest.hpp"
#include "core/images/decompress.hpp"
#include "core/images/manifest.hpp"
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
  EXPECT_EQ(ok(images::resolve_image(source, "linux/amd64")).image.config.user, "ours");
  EXPECT_TRUE(fails_with(images::resolve_image(source, "linux/s390x"),
                         "the image is for linux/arm64, linux/amd64, and this node is linux/s390x"));
}

TEST(Manifest, ADocumentThatWasChangedIsRefused) {
  Documents source;
  const Json entry = source.image("amd64", "");
  source.blobs[entry["digest"].string()] += ' ';
  source.index({entry});
  EXPECT_TRUE(fails_with(images::resolve_image(source, "linux/amd64"), "should be"));
}

TEST(Manifest, ADigestCannotBeAPath) {
  EXPECT_TRUE(fails_with(images::config_of(R"({"config": {"digest": "sha256:../../etc/shadow", "size": 1}})"),
                         "not a SHA-256"));
}

}  // namespace
}  // namespace berth
