// SPDX-License-Identifier: Apache-2.0
#include "support/json.hpp"

#include <berth/services.hpp>

#include "internal/json_api.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

Json random_json(Dice& dice, int depth) {
  const Strings pieces{"a", "\"", "\\", "\n", "é", std::string(1, '\0'), "/", " "};
  switch (dice.below(depth > 0 ? 7 : 5)) {
    case 0: return {};
    case 1: return dice.below(2) == 0;
    case 2: return static_cast<int64_t>(dice.below(SIZE_MAX));
    case 3: return static_cast<double>(dice.below(1'000'000)) / 7;
    case 4: return dice.text(pieces, 6);
    default: break;
  }
  const bool is_array = dice.below(2) == 0;
  Json parent = is_array ? Json::array() : Json::object();
  for (size_t count = dice.below(4); count > 0; --count) {
    is_array ? parent.append(random_json(dice, depth - 1))
             : parent.put(dice.text({"a", "\"", "\n", "é"}, 3), random_json(dice, depth - 1));
  }
  return parent;
}

TEST(Json, AnyDocumentSurvivesItsText) {
  Dice dice;
  for (int round = 0; round < 2000; ++round) {
    const Json json = random_json(dice, 4);
    EXPECT_EQ(ok(Json::parse(json.text())).text(), json.text());
    EXPECT_EQ(ok(Json::parse(json.indented())).text(), json.text());
  }
}

TEST(Json, DeepNestingIsRefusedBeforeTheStackRunsOut) {
  EXPECT_TRUE(fails_with(Json::parse(std::string(1'000'000, '[')), "nested"));
}

TEST(Json, TextAfterAZeroByteIsNotIgnored) { EXPECT_FALSE(Json::parse(std::string("{}\0x", 4))); }

TEST(Json, AKeyCannotHideItsEndBehindAZeroByte) {
  EXPECT_TRUE(fails_with(Json::parse(R"({"a\u0000b": 1})"), "zero byte"));
}

TEST(Json, ANumberIsExactOrRefused) {
  EXPECT_EQ(ok(Json::parse("0e60")).real(), 0);
  EXPECT_EQ(ok(Json::parse("-9223372036854775808")).integer(), INT64_MIN);
  EXPECT_EQ(ok(Json::parse("[-1.5e-3]")).at(0).real(), -1.5e-3);
  for (const char* text : {"1e-99999", "1e309"}) EXPECT_FALSE(Json::parse(text)) << text;
}

TEST(JsonApi, ReadersTakeNullSoThatCallsChain) {
  const berth_json_api& json = json_api();
  const berth_json* missing = json.at(json.get(json.get(nullptr, "a"), "b"), 3);
  EXPECT_EQ(missing, nullptr);
  EXPECT_STREQ(json.string(missing), "");
  EXPECT_EQ(json.descriptor(missing), -1);
}

TEST(JsonApi, APlaceStaysValidAsSiblingsAreAdded) {
  const berth_json_api& json = json_api();
  Json document;
  berth_json* first = json.put(lend(document), "first");
  for (int i = 0; i < 1000; ++i) json.put(lend(document), cat(i).c_str());
  json.set_string(first, "still here");
  EXPECT_EQ(document["first"].string(), "still here");
}

TEST(JsonApi, AValueCanBeReplacedByItsOwnChild) {
  Json document = ok(Json::parse(R"({"a": {"b": 1}})"));
  json_api().set_copy(lend(document), lend(document["a"]));
  EXPECT_EQ(document.text(), R"({"b":1})");
}

TEST(JsonApi, ReleasingWhatItDidNotCreateDoesNothing) {
  const berth_json_api& json = json_api();
  Json reply = Json::object({{"kept", true}});
  berth_json* document = json.create();
  berth_json* child = json.put(document, "child");
  json.set_string(child, "kept");
  for (berth_json* other : {lend(reply), child, static_cast<berth_json*>(nullptr)}) json.release(other);
  EXPECT_EQ(reply.text() + borrowed(document).text(), R"({"kept":true}{"child":"kept"})");

  Pipe pipe = ok(make_pipe());
  ASSERT_EQ(json.set_descriptor(child, pipe.write.get()), BERTH_OK);
  pipe.write.reset();
  json.release(document);
  json.release(document);
  EXPECT_EQ(ok(read_all(pipe.read.get(), 1)), "");
}

TEST(JsonApi, AFailedParseLeavesTheValueAndKeepsItsReasonForTheHost) {
  Json value = "before";
  EXPECT_EQ(json_api().set_parsed(lend(value), "{ready: true}"), BERTH_INVALID);
  EXPECT_EQ(value.string(), "before");
  EXPECT_TRUE(take_parse_failure().starts_with("not JSON at byte 1"));
  EXPECT_EQ(take_parse_failure(), "");
}

/// What a backend gets that passes a value through a JSON library of its own.
Json through_text(const Json& value) {
  const berth_json_api& json = json_api();
  std::string text(json.encode(lend(value), nullptr, 0), ' ');
  json.encode(lend(value), text.data(), text.size() + 1);
  std::vector<int> list(json.descriptors(lend(value), nullptr, 0));
  json.descriptors(lend(value), list.data(), list.size());
  text = ok(Json::parse(text)).indented();
  Json result;
  EXPECT_EQ(json.decode(lend(result), text.data(), text.size(), list.data(), list.size()), BERTH_OK);
  return result;
}

Json through_socket(const Json& value) {
  const SocketPair sockets = ok(make_socket_pair());
  ok(send_message(sockets.near.get(), value));
  return ok(receive_message(sockets.far.get()));
}

TEST(JsonApi, DescriptorsSurviveTextAndDataThatLooksLikeOneStaysData) {
  const RawJson options{R"({"a":{"$fd":0},"b":[{"$$fd":0},{"$fd":9}],"$fd":{"$$$fd":0,"$fd":0},"fd":0,"x$fd":0})"};
  for (const auto pass : {through_text, through_socket}) {
    Pipe pipe = ok(make_pipe());
    StartRequest sent;
    sent.streams = {.errors = std::move(pipe.write)};
    sent.options = options;
    const Json passed = pass(ok(to_message(sent)));
    EXPECT_EQ(passed["options"].text(), options.text);
    EXPECT_EQ(passed["options"]["a"].type(), BERTH_JSON_OBJECT);
    EXPECT_EQ(passed["options"]["$fd"]["$fd"].type(), BERTH_JSON_INTEGER);
    ok(write_all(passed["streams"]["stderr"].descriptor().get(), "x"));
    char byte = 0;
    EXPECT_EQ(::read(pipe.read.get(), &byte, 1), 1);
  }
}

TEST(JsonApi, DecodeReachesOnlyTheDescriptorsThatItIsGivenAndSaysWhyItFails) {
  const auto refusal = [](std::string_view text, const std::vector<int>& list) {
    Json value;
    EXPECT_NE(json_api().decode(lend(value), text.data(), text.size(), list.data(), list.size()), BERTH_OK);
    return value["message"].string();
  };
  EXPECT_TRUE(refusal(R"({"$fd": 2})", {}).starts_with("decode: JSON refers to descriptor 2"));
  EXPECT_TRUE(refusal(R"([{"$fd": -1}])", {STDERR_FILENO}).starts_with("decode: JSON refers to descriptor -1"));
  EXPECT_TRUE(refusal("{}", {STDERR_FILENO, 1 << 30}).starts_with("decode: item 1 of the list: cannot duplicate"));
  EXPECT_TRUE(refusal("{", {}).starts_with("decode: not JSON at byte 1"));
}

TEST(Wire, AnErrorNamesThePathToTheField) {
  EXPECT_TRUE(fails_with(parse_as<ListReply>(R"({"instances": [{"id": "a", "state": "asleep"}], "complete": true})"),
                         "instances: item 1: state: \"asleep\" is not one of starting, running, exited"));
  EXPECT_TRUE(fails_with(parse_as<StopRequest>(R"({"id": "a"})"), "\"signal\" is missing"));
  EXPECT_TRUE(fails_with(parse_as<TerminalSize>(R"({"rows": 70000})"), "out of range"));
}

TEST(Wire, UnknownFieldsPassBetweenVersionsButNotFromUsers) {
  const char* text = R"({"id": "a", "new": 1})";
  EXPECT_TRUE(parse_as<InstanceRef>(text));
  EXPECT_TRUE(fails_with(parse_as<InstanceRef>(text, wire::Unknown::refuse), "unknown field \"new\""));
}

TEST(Features, AreExactlyTheOptionalFieldsThatAStartCarries) {
  StartRequest request;
  EXPECT_EQ(features_needed(request), Strings{});
  request.memory_bytes = 1;
  request.tty.emplace();
  request.tmpfs.emplace_back();
  EXPECT_EQ(features_needed(request), (Strings{"tty", "memory_bytes", "tmpfs"}));
  for (const Json& field : to_json(request)) {
    EXPECT_NE(contains(Strings{"id", "image", "argv", "env"}, field.key()), contains(known_features(), field.key()));
  }
}

TEST(Message, CarriesDescriptorsInPlace) {
  const SocketPair sockets = ok(make_socket_pair());
  Pipe pipe = ok(make_pipe());
  ok(send_as(sockets.near.get(), AttachRequest{"a", {.errors = std::move(pipe.write)}}));
  ok(write_all(ok(receive_as<AttachRequest>(sockets.far.get())).streams.errors.get(), "through"));
  EXPECT_EQ(ok(read_all(pipe.read.get(), 100)), "through");
}

TEST(Message, TextCannotForgeADescriptor) {
  EXPECT_TRUE(fails_with(parse_as<Streams>(R"({"stdin": {"$fd": 0}})"), "expected a descriptor"));
}

}  // namespace
}  // namespace berth
