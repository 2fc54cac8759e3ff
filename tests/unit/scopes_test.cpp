// SPDX-License-Identifier: Apache-2.0
#include "core/policy/jobs/scopes.hpp"

#include "core/dns/message.hpp"
#include "core/model/syntax/units.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

int64_t at(const char* time) { return ok(parse_time_ms(time, 0)); }

TEST(Scopes, PeriodsEndAtMidnightOnMondayAndOnTheFirst) {
  const int64_t sunday = at("2028-02-27T23:59:59Z");
  EXPECT_EQ(policy::end_of(Period::daily, sunday), at("2028-02-28"));
  EXPECT_EQ(policy::end_of(Period::weekly, sunday), at("2028-02-28"));
  EXPECT_EQ(policy::end_of(Period::weekly, at("2028-02-28")), at("2028-03-06"));
  EXPECT_EQ(policy::end_of(Period::monthly, sunday), at("2028-03-01"));
  EXPECT_EQ(policy::end_of(Period::monthly, at("2028-12-31")), at("2029-01-01"));
}

TEST(Scopes, ARefusalNamesTheBudgetThatResetsLast) {
  policy::Scopes scopes({{"ci", {.budgets = {{Period::daily, 1}}}}, {whole_node, {.budgets = {{Period::monthly, 2}}}}},
                        {});
  scopes.charge("ci", at("2028-02-10"));
  EXPECT_TRUE(fails_with(scopes.check_budget("ci", at("2028-02-10")),
                         "scope ci has spent its daily budget of 1; it resets at 2028-02-11T00:00:00Z"));
  scopes.charge("", at("2028-02-10"));
  EXPECT_TRUE(fails_with(scopes.check_budget("ci", at("2028-02-10")),
                         "the node has spent its monthly budget of 2; it resets at 2028-03-01"));
  EXPECT_TRUE(scopes.check_budget("ci", at("2028-03-01")));
}

TEST(Scopes, AClockThatWasFarAheadLeavesNoBudgetSpentUntilThen) {
  policy::Scopes scopes({{"ci", {.budgets = {{Period::daily, 1}}}}}, {});
  scopes.charge("ci", at("2029-03-10"));
  ok(scopes.check_budget("ci", at("2028-02-10")));
  scopes.charge("ci", at("2028-02-10"));
  EXPECT_TRUE(fails_with(scopes.check_budget("ci", at("2028-02-10")), "resets at 2028-02-11"));
}

TEST(Scopes, NoDayStartsMoreThanItsBudgetWhateverTheClockAndRefundsDo) {
  Dice dice;
  const ScopeConfig config{{"ci", {.budgets = {{Period::daily, 3}}}}};
  policy::Scopes scopes(config, {});
  std::vector<int64_t> charges;
  std::map<int64_t, int> by_day;
  int64_t now = at("2028-01-01");
  int refusals = 0;
  for (int step = 0; step < 5000; ++step) {
    now += (static_cast<int64_t>(dice.below(14)) - 5) * 3'600'000;
    if (dice.below(20) == 0) scopes = policy::Scopes(config, scopes.ledgers_of("ci"));
    if (!charges.empty() && dice.below(4) == 0) {
      scopes.refund("ci", charges.back());
      --by_day[policy::end_of(Period::daily, charges.back())];
      charges.pop_back();
    } else if (scopes.check_budget("ci", now)) {
      ASSERT_LE(++by_day[policy::end_of(Period::daily, charges.emplace_back(scopes.charge("ci", now)))], 3);
    } else {
      ++refusals;
    }
  }
  EXPECT_GT(std::min<size_t>(refusals, charges.size()), 100);
}

TEST(Egress, AListAllowsOnlyItsNamesAndThoseBelowAWildcard) {
  const AllowList list = ok(AllowList::parse(*ok(parse_egress({"One.Test., *.many.test", "192.0.2.0/24"}))));
  for (const char* name : {"one.test", "a.many.test", "a.b.many.test"}) EXPECT_TRUE(list.allows(name)) << name;
  for (const char* name : {"a.one.test", "many.test", "toomany.test", "one.test.other"})
    EXPECT_FALSE(list.allows(name)) << name;
  for (const char* bad : {"*", "a b.test", "none,one.test", "192.0.2.1/24", "192.0.2", "x.test\"; drop", "a..test",
                          "::1/64", "x.test:80"}) {
    EXPECT_FALSE(parse_egress({bad})) << bad;
  }
}

TEST(Egress, OnlyWholeAddressRecordsOfAReplyAreGranted) {
  using namespace std::string_literals;
  const std::string reply = "\0\0\x81\x80\0\1\0\2\0\0\0\0\1a\0\0\1\0\1"s + "\xc0\x0c\0\5\0\1\0\0\0\0\0\4\1b\xc0\x0c"s +
                            "\1b\xc0\x0c\0\1\0\1\0\0\0\0\0\4\xc0\0\2\7"s;
  EXPECT_EQ(dns::addresses_in(reply), std::vector{ok(Address::parse("192.0.2.7"))});
  for (size_t size = 0; size < reply.size(); ++size) EXPECT_TRUE(dns::addresses_in(reply.substr(0, size)).empty());
}

}  // namespace
}  // namespace berth
