// SPDX-License-Identifier: Apache-2.0
// What names and describes an image: references, a registry's URLs and challenges, and manifests.
#include "core/base/digest.hpp"
#include "core/images/manifest.hpp"
#include "core/images/registry_client.hpp"
#include "core/model/syntax/image_name.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

bool fits_a_request_line(std::string_view text) { return printable(text) == text && !contains(text, ' '); }

void read_reference(std::string_view text) {
  (void)registry_key(text);
  const auto name = ImageName::parse(text);
  if (!name) return;
  for (const std::string& spelling : {name->full(), name->familiar()})
    require(ImageName::parse(spelling).value_or({}) == *name, "both spellings mean the same image");
  const auto url =
      Url::parse(cat("https://", name->registry, "/v2/", name->repository, "/manifests/", name->tag, name->digest));
  if (!url) return;
  require(url->authority == name->registry, "a name leads only to its registry");
  require(fits_a_request_line(url->target) && url->target.find_first_of("?#%") == std::string::npos &&
              url->target.find("/../") == std::string::npos,
          "a name is only a path in a URL");
}

void read_location(std::string_view text) {
  (void)images::parse_challenge(text);
  (void)parse_query(text);
  require(percent_decode(percent_encode(text)) == text, "any bytes survive a URL");
  const auto url = Url::parse("https://registry.test/v2/a?b").take().follow(text);
  if (!url) return;
  (void)url->is_loopback();
  const std::string head = request_head("GET", url->target, {{"Host", url->authority}});
  require(std::count(head.begin(), head.end(), '\n') == 3, "a location cannot add a header");
}

/// Its documents are the input's lines. A line may name the next one as NEXT, with the size SIZE.
class Documents : public images::ImageSource {
 public:
  explicit Documents(std::string_view input) {
    const Strings lines = split(input, '\n');
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
      std::string text = *line;
      for (const auto& [blank, value] : StringMap{{"NEXT", digest_of(root_)}, {"SIZE", cat(root_.size())}}) {
        if (const size_t at = text.find(blank); at != std::string::npos) text.replace(at, blank.size(), value);
      }
      root_ = blobs_[digest_of(text)] = text;
    }
  }
  Result<std::string> root() override { return root_; }
  Result<std::unique_ptr<Reader>> open_blob(const images::Descriptor& blob) override {
    require(is_digest(blob.digest), "only a digest is asked for");
    return std::make_unique<StringReader>(blobs_[blob.digest]);
  }

 private:
  std::string root_;
  StringMap blobs_;
};

void run_references(std::string_view input) {
  const size_t choice = take_choice(input, 3);
  if (choice == 0) return read_reference(input);
  if (choice == 1) return read_location(input);
  Documents source(input);
  const auto resolved = images::resolve_image(source, {input.size() % 2 == 0 ? "" : "linux/amd64"});
  if (!resolved) return;
  for (const images::Layer& layer : resolved->image.layers)
    require(is_digest(layer.digest) && is_digest(layer.chain_id) && layer.size >= 0,
            "a layer's names are safe in a path");
}

Strings reference_seeds() {
  const std::string digest = digest_of("");
  const std::string image = cat(
      R"({"schemaVersion":2,"mediaType":")", images::media::oci_manifest, R"(","config":{"mediaType":")",
      images::media::oci_config, R"(","digest":"NEXT","size":SIZE},"layers":[{"mediaType":")", images::media::oci_layer,
      R"(","digest":")", digest, R"(","size":1}]})", '\n',
      R"({"os":"linux","architecture":"amd64","config":{"Env":["A=b"],"Cmd":["x"],"Volumes":{"/v":{}},)",
      R"("Healthcheck":{"Test":["CMD","x"],"Interval":1}},"rootfs":{"type":"layers","diff_ids":[")", digest, R"("]}})");
  return {with_choice(0, "redis"),
          with_choice(0, "registry.test:5000/a/b_c:1.0@" + digest),
          with_choice(0, "[::1]:5000/a"),
          with_choice(1, "//[::1]:80/a/../b?c=%20#d"),
          with_choice(1, R"(Bearer realm="https://a.test/t",scope="a:b,c",x=y)"),
          with_choice(2, image),
          with_choice(2, cat(R"({"schemaVersion":2,"manifests":[{"mediaType":")", images::media::oci_manifest,
                             R"(","digest":"NEXT","size":SIZE,"platform":{"os":"linux","architecture":"amd64"}}]})",
                             '\n', image))};
}

}  // namespace

const Target references{"references", run_references, reference_seeds};

}  // namespace berth::fuzz
