// SPDX-License-Identifier: Apache-2.0
#include "core/dns/message.hpp"

#include "support/text.hpp"

namespace berth::dns {
namespace {

constexpr size_t header_bytes = 12;
constexpr size_t record_bytes = 12;  ///< Before its data.
constexpr size_t option_bytes = 11;
constexpr uint16_t our_udp_bytes = 4096;

enum Type : uint16_t { a = 1, cname = 5, ptr = 12, aaaa = 28, opt = 41, any = 255 };
enum Code : uint16_t { no_error = 0, format_error = 1, failure = 2, no_name = 3, not_implemented = 4, refused = 5 };
enum Flag : uint16_t {
  response = 0x8000,
  opcode = 0x7800,
  authoritative = 0x400,
  truncated = 0x200,
  recursion_desired = 0x100,
  recursion_available = 0x80
};

uint16_t word_at(std::string_view packet, size_t at) {
  return static_cast<uint16_t>(static_cast<uint8_t>(packet[at]) << 8 | static_cast<uint8_t>(packet[at + 1]));
}

void add_words(std::string& packet, std::initializer_list<size_t> values) {
  for (const size_t value : values) packet.append({static_cast<char>(value >> 8), static_cast<char>(value)});
}

struct Question {
  std::string name;
  uint16_t type = 0;
  std::string_view bytes;
  std::optional<uint16_t> udp_bytes;  ///< From EDNS.
};

std::optional<Question> read_question(std::string_view packet) {
  if (word_at(packet, 4) != 1) return std::nullopt;
  Question question;
  size_t at = header_bytes;
  for (size_t length = 0; at < packet.size() && (length = static_cast<uint8_t>(packet[at])) != 0; at += 1 + length) {
    // Nothing comes before a question, so a compression pointer in one is an error too.
    if (length > 63 || at + length >= packet.size() || at - header_bytes + length > 253) return std::nullopt;
    // A dot inside a label would let one name pass for another.
    if (contains(packet.substr(at + 1, length), '.')) return std::nullopt;
    question.name.append(at == header_bytes ? "" : ".").append(lower(packet.substr(at + 1, length)));
  }
  if (at + 5 > packet.size()) return std::nullopt;
  question.type = word_at(packet, at + 1);
  question.bytes = packet.substr(header_bytes, at + 5 - header_bytes);
  const std::string_view rest = packet.substr(at + 5);
  if (word_at(packet, 10) > 0 && rest.size() >= option_bytes && rest[0] == 0 && word_at(rest, 1) == opt)
    question.udp_bytes = word_at(rest, 3);
  return question;
}

/// Records about the question's name. Their TTL is zero, since a replica's health may change at any moment.
struct Answers {
  size_t count = 0;
  std::string bytes;

  void begin_record(Type type, size_t data_bytes) {
    add_words(bytes, {0xC000 | header_bytes, type, 1, 0, 0, data_bytes});
    ++count;
  }
  void add(Address address) {
    begin_record(address.ipv6 ? aaaa : a, address.bits() / 8);
    bytes += address.bytes();
  }
  void add(Type type, std::string_view name) {
    begin_record(type, name.size() + 2);
    for (const std::string& label : split(name, '.')) bytes.append(1, static_cast<char>(label.size())).append(label);
    bytes += '\0';
  }
};

std::string reply_to(std::string_view packet, const Question& question, size_t flags, const Answers& answers = {}) {
  std::string reply;
  const size_t echoed = word_at(packet, 2) & (opcode | recursion_desired);
  add_words(reply, {word_at(packet, 0), response | recursion_available | echoed | flags,
                    question.bytes.empty() ? 0U : 1U, answers.count, 0, question.udp_bytes ? 1U : 0U});
  reply.append(question.bytes).append(answers.bytes);
  if (question.udp_bytes) add_words(reply += '\0', {opt, our_udp_bytes, 0, 0, 0});
  return reply;
}

/// For a name of ours. A type that it lacks gets no address, but no error: NXDOMAIN for AAAA would make musl throw away
/// the A record too.
std::string reply_with(std::string_view packet, const Question& question, const Verdict& verdict, Transport transport,
                       size_t turn) {
  const size_t limit =
      transport == Transport::tcp ? UINT16_MAX : std::clamp<size_t>(question.udp_bytes.value_or(0), 512, our_udp_bytes);
  const size_t room = limit - header_bytes - question.bytes.size() - (question.udp_bytes ? option_bytes : 0);
  const auto wants = [&question](Type type) { return question.type == type || question.type == any; };
  std::vector<Address> wanted = verdict.addresses;
  std::erase_if(wanted, [&wants](Address it) { return !wants(it.ipv6 ? aaaa : a); });
  const size_t addresses = wanted.size();
  Answers answers;
  for (size_t i = 0; i < addresses; ++i) {
    const Address& address = wanted[(turn + i) % addresses];
    if (answers.bytes.size() + record_bytes + address.bits() / 8 > room) break;
    answers.add(address);
  }
  if (wants(ptr) && !verdict.container_name.empty()) answers.add(ptr, verdict.container_name);
  // After an empty answer glibc tries the rest of its search list, and might find a host of the LAN. An alias stops it.
  if (answers.count == 0 && !verdict.short_name.empty()) answers.add(cname, verdict.short_name);
  const bool cut_short = answers.count < addresses || answers.bytes.size() > room;
  return reply_to(packet, question, authoritative | (cut_short && transport == Transport::udp ? truncated : 0),
                  answers.bytes.size() > room ? Answers{} : answers);
}

}  // namespace

Handling handle_query(const Names& names, Address source, std::string_view packet, Transport transport, size_t turn) {
  if (packet.size() < header_bytes || (word_at(packet, 2) & response) != 0) return {};
  if ((word_at(packet, 2) & opcode) != 0) return {reply_to(packet, {}, not_implemented)};
  const auto question = read_question(packet);
  if (!question) return {reply_to(packet, {}, format_error)};

  const Verdict verdict = names.decide(source, question->name);
  switch (verdict.kind) {
    case Verdict::Kind::refused: return {reply_to(packet, *question, refused)};
    case Verdict::Kind::no_such_name:
      return {reply_to(packet, *question, static_cast<size_t>(authoritative) | no_name)};
    case Verdict::Kind::forward:
      return {verdict.upstreams.empty() ? server_failure(packet) : "", verdict.upstreams, verdict.grant};
    case Verdict::Kind::found: break;
  }
  return {reply_with(packet, *question, verdict, transport, turn)};
}

std::vector<Address> addresses_in(std::string_view reply) {
  constexpr size_t record_head_bytes = 10;
  constexpr uint8_t pointer = 0xC0;
  std::vector<Address> addresses;
  const auto question = reply.size() >= header_bytes ? read_question(reply) : std::nullopt;
  if (!question) return addresses;
  size_t at = header_bytes + question->bytes.size();
  const auto byte = [&]() -> uint8_t { return at < reply.size() ? reply[at] : 0; };
  for (size_t left = word_at(reply, 6); left > 0; --left) {
    while (byte() != 0 && byte() < pointer) at += 1 + byte();
    at += byte() == 0 ? 1 : 2;
    if (at + record_head_bytes > reply.size()) break;
    const size_t size = word_at(reply, at + 8);
    const bool is_address = (word_at(reply, at) == a && size == 4) || (word_at(reply, at) == aaaa && size == 16);
    at += record_head_bytes + size;
    if (is_address && at <= reply.size()) addresses.push_back(Address::of_bytes(reply.substr(at - size, size)));
  }
  return addresses;
}

bool declines_to_answer(std::string_view reply) {
  return reply.size() < header_bytes || contains(std::array{failure, refused}, word_at(reply, 2) & 0xF);
}

bool denies_the_name(std::string_view reply) {
  return reply.size() >= header_bytes && (word_at(reply, 2) & 0xF) == no_name;
}

std::string server_failure(std::string_view packet) {
  return reply_to(packet, read_question(packet).value_or(Question{}), failure);
}

}  // namespace berth::dns
