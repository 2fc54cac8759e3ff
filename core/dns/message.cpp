#include "core/dns/message.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t header_bytes = 12;
constexpr size_t record_bytes = 16;
constexpr size_t option_bytes = 11;
constexpr uint16_t our_udp_bytes = 4096;

enum Type : uint16_t { a = 1, ns = 2, soa = 6, opt = 41, ds = 43, dnskey = 48, any = 255 };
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
  if (word_at(packet, 10) > 0 && rest.size() >= option_bytes && rest[0] == 0 && word_at(rest, 1) == opt) {
    question.udp_bytes = word_at(rest, 3);
  }
  return question;
}

std::string reply_to(std::string_view packet, const Question& question, size_t flags,
                     const std::vector<Address>& addresses = {}) {
  std::string reply;
  const size_t echoed = word_at(packet, 2) & (opcode | recursion_desired);
  add_words(reply, {word_at(packet, 0), response | recursion_available | echoed | flags,
                    question.bytes.empty() ? 0U : 1U, addresses.size(), 0, question.udp_bytes ? 1U : 0U});
  reply += question.bytes;
  // The TTL is zero, since a replica's health may change at any moment.
  for (const Address address : addresses)
    add_words(reply, {0xC000 | header_bytes, a, 1, 0, 0, 4, address.value >> 16, address.value});
  if (question.udp_bytes) add_words(reply += '\0', {opt, our_udp_bytes, 0, 0, 0});
  return reply;
}

}  // namespace

Handling handle_query(const Names& names, Address source, std::string_view packet, Transport transport, size_t turn) {
  if (packet.size() < header_bytes || (word_at(packet, 2) & response) != 0) return {};
  if ((word_at(packet, 2) & opcode) != 0) return {reply_to(packet, {}, not_implemented)};
  const auto question = read_question(packet);
  if (!question) return {reply_to(packet, {}, format_error)};

  Verdict verdict = names.decide(source, question->name, contains(std::array{ns, soa, ds, dnskey}, question->type));
  switch (verdict.kind) {
    case Verdict::Kind::refused: return {reply_to(packet, *question, refused)};
    case Verdict::Kind::no_such_name:
      return {reply_to(packet, *question, static_cast<size_t>(authoritative) | no_name)};
    case Verdict::Kind::forward:
      return {verdict.upstreams.empty() ? server_failure(packet) : "", verdict.upstreams, verdict.grant};
    case Verdict::Kind::found: break;
  }
  // Any other type gets an empty answer. NXDOMAIN for AAAA would make musl throw away the A record too.
  std::vector<Address>& addresses = verdict.addresses;
  if (question->type != a && question->type != any) addresses.clear();
  if (!addresses.empty())
    std::rotate(addresses.begin(), addresses.begin() + static_cast<ptrdiff_t>(turn % addresses.size()),
                addresses.end());
  const size_t limit = transport == Transport::tcp
                           ? UINT16_MAX
                           : std::clamp<size_t>(question->udp_bytes.value_or(0), 512, our_udp_bytes);
  const size_t room =
      (limit - header_bytes - question->bytes.size() - (question->udp_bytes ? option_bytes : 0)) / record_bytes;
  const bool cut_short = addresses.size() > room;
  if (cut_short) addresses.resize(room);
  return {reply_to(packet, *question, authoritative | (cut_short && transport == Transport::udp ? truncated : 0),
                   addresses)};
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
    const bool is_address = word_at(reply, at) == a && word_at(reply, at + 8) == 4;
    at += record_head_bytes + word_at(reply, at + 8);
    if (is_address && at <= reply.size())
      addresses.push_back({uint32_t{word_at(reply, at - 4)} << 16 | word_at(reply, at - 2)});
  }
  return addresses;
}

std::string server_failure(std::string_view packet) {
  return reply_to(packet, read_question(packet).value_or(Question{}), failure);
}

}  // namespace berth
