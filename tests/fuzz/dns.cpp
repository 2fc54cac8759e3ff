// SPDX-License-Identifier: Apache-2.0
// Queries from a workload, and replies from an upstream server.
#include "core/dns/message.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

dns::Names dns_table() {
  Strings many;
  for (int last = 10; last < 250; ++last) many.push_back(cat("10.0.0.", last));
  const std::string longest = join(Strings(4, std::string(62, 'x')), ".");
  const std::vector<dns::NamedContainer> webs{{"10.0.0.10", {"b-web-1"}}, {"10.0.0.11", {longest}}};
  return dns::Names({"10.0.0.0/24",
                     {"192.0.2.1"},
                     {{"a", "db", "a/default", {"db"}, {"10.0.0.2"}, {}, {{"10.0.0.2", {"private"}}}, "a_default"},
                      {"b", "web", "b/default", {"web"}, {}, many, webs, "b_default"}},
                     {{"b", "web", {"b/default"}, {"10.0.0.3"}, {{"link", "web"}}}}});
}

void run_dns(std::string_view input) {
  static const dns::Names names = dns_table();
  const size_t choice = take_choice(input, 4);
  const dns::Transport transport = choice % 2 == 0 ? dns::Transport::udp : dns::Transport::tcp;
  const Address client = *Address::parse(choice < 2 ? "10.0.0.3" : "10.0.0.4");
  (void)dns::addresses_in(input);
  const dns::Handling handling = dns::handle_query(names, client, input, transport, input.size());
  const std::string reply = handling.upstreams.empty() ? handling.reply : dns::server_failure(input);
  if (reply.empty()) return;
  require(reply.substr(0, 2) == input.substr(0, 2), "a reply has its query's id");
  require(transport == dns::Transport::tcp || reply.size() <= 4096, "a datagram fits");
  require(!contains(dns::addresses_in(reply), *Address::parse("10.0.0.2")), "no other project's address is told");
  require(reply.find("private") == std::string::npos || lower(input).find("private") != std::string::npos,
          "no other project's container is named");
  require(dns::handle_query(names, client, reply, transport, 0).reply.empty(), "a reply gets no reply");
}

Strings dns_seeds() {
  using namespace std::string_literals;
  Strings seeds;
  for (const char* name : {"web", "link", "db.a.berth.internal", "web.b.berth.internal", "2.0.0.10.in-addr.arpa",
                           "11.0.0.10.in-addr.arpa", "b-web-1.b_default", "db.a_default", "example.test"}) {
    std::string question;
    for (const std::string& label : split(name, '.')) question += cat(static_cast<char>(label.size()), label);
    question += std::string_view(name).ends_with(".arpa") ? "\0\0\x0C\0\x01"s : "\0\0\x01\0\x01"s;
    seeds.push_back(
        with_choice(0, cat("\x12\x34\x01\0\0\x01\0\0\0\0\0\x01"s, question, "\0\0\x29\x10\0\0\0\0\0\0\0"s)));
    seeds.push_back(with_choice(1, cat("\x12\x34\x81\0\0\x01\0\x01\0\0\0\0"s, question,
                                       "\xC0\x0C\0\x01\0\x01\0\0\0\0\0\x04\x01\x02\x03\x04"s)));
  }
  return seeds;
}

}  // namespace

const Target dns{"dns", run_dns, dns_seeds};

}  // namespace berth::fuzz
