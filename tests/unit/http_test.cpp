// SPDX-License-Identifier: Apache-2.0
#include "support/http.hpp"
#include "core/images/registry_client.hpp"
#include "core/model/protocol/frames.hpp"
#include "internal/base64.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// Yields its bytes in pieces of random size.
class Dribble : public Connection {
 public:
  Dribble(std::string data, Dice& dice) : Connection(Fd()), data_(std::move(data)), dice_(dice) {}

 private:
  Result<size_t> receive(std::span<char> buffer) override {
    return data_.read(buffer.first(std::min(buffer.size(), 1 + dice_.below(40))));
  }
  StringReader data_;
  Dice& dice_;
};

TEST(Http, MessagesReadTheSameHoweverTheyAreSplit) {
  Dice dice;
  for (int round = 0; round < 300; ++round) {
    const std::string body = "x" + dice.text({"a", "\r\n", "0\r\n\r\n", "HTTP/1.1"}, 60);
    Dribble connection(cat(response_head(200, {{"Content-Length", cat(body.size())}}), body,
                           response_head(200, {{"Transfer-Encoding", "chunked"}}), http_chunk(body), http_chunk(body),
                           http_chunk({}), response_head(101, {{"Upgrade", "x"}}), encode_frame(Channel::errors, body)),
                       dice);
    EXPECT_EQ(ok(ok(HttpMessage::receive_response(connection))->rest(10'000)), body);
    std::string doubled(2 * body.size() + 1, '\0');
    const auto chunked = ok(HttpMessage::receive_response(connection));
    size_t filled = 0;
    while (const size_t count = ok(chunked->read(std::span(doubled).subspan(filled, 1)))) filled += count;
    EXPECT_EQ(doubled.substr(0, filled), body + body);
    EXPECT_EQ(ok(HttpMessage::receive_response(connection))->header("upgrade"), "x");
    EXPECT_EQ(ok(read_frame(connection)).value().data, body);
  }
}

TEST(Http, ABodyThatIsCutShortIsAnError) {
  Dice dice;
  Dribble connection(response_head(200, {{"Content-Length", "10"}}) + "12345", dice);
  EXPECT_TRUE(fails_with(ok(HttpMessage::receive_response(connection))->rest(100), "closed"));
}

TEST(Http, AnEndlessHeadIsRefused) {
  Dice dice;
  Dribble connection("GET / HTTP/1.1\r\nA: " + std::string(100'000, 'a'), dice);
  EXPECT_TRUE(fails_with(HttpMessage::receive_request(connection), "malformed"));
}

TEST(Http, AValueCannotStartAHeader) {
  EXPECT_EQ(request_head("GET", "/", {{"A", "1\r\nB: 2"}}).find("\r\nB"), std::string::npos);
}

TEST(Url, FollowsEveryFormOfLocation) {
  const Url url = ok(Url::parse("https://[::1]:5000/v2/a/blobs/x?q=1"));
  EXPECT_EQ(url.host(), "::1");
  EXPECT_EQ(ok(url.follow("/other")).origin(), "https://[::1]:5000");
  EXPECT_EQ(ok(url.follow("y?u=http://z")).target, "/v2/a/blobs/y?u=http://z");
  EXPECT_EQ(ok(url.follow("//cdn.test")).port(), "443");
  EXPECT_EQ(ok(url.follow("/a%2Fb?s=%2b")).target, "/a%2Fb?s=%2b");
  EXPECT_FALSE(url.follow("file:///etc/passwd"));
  EXPECT_FALSE(ok(Url::parse("http://127.0.0.1.evil.test")).is_loopback());
}

TEST(Url, AQueryMayHoldWhatShouldHaveBeenEscaped) {
  EXPECT_EQ(parse_query("a=1&&=2&b=%zz%4&c=x+y%2B|[]=&a"), (StringMap{{"a", ""}, {"b", "%zz%4"}, {"c", "x y+|[]="}}));
}

TEST(Encodings, AnyBytesSurvive) {
  Dice dice;
  for (int round = 0; round < 1000; ++round) {
    std::string bytes(dice.below(12), '\0');
    for (char& byte : bytes) byte = static_cast<char>(dice.below(256));
    EXPECT_EQ(parse_query("k=" + percent_encode(bytes))["k"], bytes);
    EXPECT_EQ(ok(base64_decode(base64_encode(bytes))), bytes);
  }
  EXPECT_FALSE(base64_decode("not base64!"));
}

TEST(Challenge, KeepsCommasAndQuotesInsideValues) {
  const images::Challenge challenge =
      images::parse_challenge(R"(BEARER Realm="https://a/t?x=1", scope="r:a:pull,push",note="\"hi\"",n=3)");
  EXPECT_EQ(challenge.scheme, "bearer");
  EXPECT_EQ(challenge.parameters,
            (StringMap{{"realm", "https://a/t?x=1"}, {"scope", "r:a:pull,push"}, {"note", "\"hi\""}, {"n", "3"}}));
}

}  // namespace
}  // namespace berth
