// SPDX-License-Identifier: Apache-2.0
#include "core/base/digest.hpp"
#include "core/config/daemon/controller_file.hpp"
#include "core/policy/placement/trust_rules.hpp"
#include "core/store/sqlite/sqlite_store.hpp"
#include "core/trust/audit_log.hpp"
#include "core/trust/envelope.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

TEST(ReplayGuard, ACallIsGoodOnceEvenIfTheClockIsSetBack) {
  const trust::Identity caller = ok(trust::Identity::generate());
  trust::ReplayGuard guard("node");
  const auto call = [&](const std::string& nonce, int64_t expires_ms) {
    return trust::seal(
        caller, trust::Purpose::call,
        to_json(trust::Envelope{1, caller.key(), "node", guard.session(), "m", nonce, expires_ms}).text());
  };
  ok(guard.admit(caller.key(), call("a", 1000), 0));
  ok(guard.admit(caller.key(), call("b", 9000), 2000));
  EXPECT_TRUE(fails_with(guard.admit(caller.key(), call("a", 1000), 0), "set back"));
  EXPECT_TRUE(fails_with(guard.admit(caller.key(), call("b", 9000), 0), "replay"));
}

TEST(Envelope, NoChangedByteGetsIn) {
  const trust::Identity caller = ok(trust::Identity::generate());
  trust::ReplayGuard guard("node");
  const std::string sealed =
      trust::seal(caller, trust::Purpose::call,
                  to_json(trust::Envelope{1, caller.key(), "node", guard.session(), "m", "n", 9}).text());
  for (size_t index = 0; index < sealed.size(); ++index) {
    std::string changed = sealed;
    changed[index] ^= 0x40;
    ASSERT_FALSE(guard.admit(caller.key(), changed, 0)) << index;
  }
  ok(guard.admit(caller.key(), sealed, 0));
}

TEST(Envelope, AReplyIsBoundToItsCallAndItsPurpose) {
  const trust::Identity node = ok(trust::Identity::generate());
  const std::string text = to_json(trust::Receipt{digest_of("this call")}).text();
  ok(trust::open_receipt(node.key(), "this call", trust::seal(node, trust::Purpose::reply, text)));
  EXPECT_TRUE(fails_with(trust::open_receipt(node.key(), "that call", trust::seal(node, trust::Purpose::reply, text)),
                         "another call"));
  EXPECT_TRUE(fails_with(trust::open_receipt(node.key(), "this call", trust::seal(node, trust::Purpose::call, text)),
                         "signature"));
}

TEST(Gate, EveryTermOfARuleMustBeMet) {
  const TrustConfig config{{}, {{{"job"}, {"ci"}, Tier::trusted, Isolation::sandbox, {"key"}}}};
  ok(policy::check_trust_rules(config, {"job", "ci", Tier::trusted, Isolation::vm, {"other", "key"}}));
  for (const policy::Action& action :
       std::vector<policy::Action>{{"service", "ci", Tier::trusted, Isolation::vm, {"key"}},
                                   {"job", "shop", Tier::trusted, Isolation::vm, {"key"}},
                                   {"job", "ci", Tier::paired, Isolation::vm, {"key"}},
                                   {"job", "ci", Tier::trusted, Isolation::container, {"key"}},
                                   {"job", "ci", Tier::trusted, Isolation::vm, {"other"}}}) {
    EXPECT_TRUE(fails_with(policy::check_trust_rules(config, action), "denied"));
  }
}

TEST(AuditChain, AnEntryThatIsSignedAfreshOrTakenFromAnotherChainIsFound) {
  const trust::Identity controller = ok(trust::Identity::generate());
  const trust::Identity intruder = ok(trust::Identity::generate());
  const auto chain = [](const trust::Identity& signer, const std::string& event) {
    trust::ChainLink head;
    std::vector<trust::ChainLink> entries(1500);
    for (trust::ChainLink& entry : entries) entry = trust::append_entry(head, {event}, 0, signer.key());
    return trust::sign_entries(entries, head,
                               {signer.key(), std::bind_front(&trust::Identity::sign, &signer, trust::Purpose::audit)});
  };
  const TemporaryFolder folder;
  const auto store = ok(store::open_sqlite_store(folder / "state.db"));
  const auto problems = [&] {
    return join(ok(trust::AuditLog(*store, trust::AuditArchive("")).verify({controller.key()}, {})).problems);
  };
  ok(store->commit(chain(controller, "place")));
  EXPECT_EQ(problems(), "");
  ok(store->commit({chain(intruder, "place")[1200]}));
  EXPECT_EQ(problems(), "entry 1201 is signed by a key that is no controller's");
  ok(store->commit({chain(controller, "stop")[1200]}));
  EXPECT_EQ(problems(), "entry 1201 does not follow the one before it, entry 1202 does not follow the one before it");
}

class ArchivedChain : public testing::Test {
 protected:
  void append(size_t count, const std::string& event = "place") {
    std::vector<trust::ChainLink> entries(count);
    for (trust::ChainLink& entry : entries) entry = trust::append_entry(head, {event}, 0, signer.key);
    ok(records->commit(trust::sign_entries(entries, head, signer)));
  }
  Result<int64_t> archive_oldest(const trust::AuditLog::Share& share = {}) {
    return log.archive_oldest(head.index, limits, signer, {signer.key}, share);
  }
  std::string problems() { return join(ok(log.verify({signer.key}, {})).problems); }

  TemporaryFolder folder;
  trust::Identity identity = ok(trust::Identity::generate());
  trust::AuditSigner signer{identity.key(), std::bind_front(&trust::Identity::sign, &identity, trust::Purpose::audit)};
  std::unique_ptr<store::Store> records = ok(store::open_sqlite_store(folder / "state.db"));
  trust::AuditArchive archive{folder / "audit"};
  trust::AuditLog log{*records, archive};
  trust::ChainLink head;
  AuditConfig limits{.keep = 100};
};

TEST_F(ArchivedChain, TheStoreStaysShortAndTheLogReadsAsOne) {
  append(5);
  const trust::ChainLink early = head;
  append(200);
  EXPECT_EQ(ok(archive_oldest()), 210);
  EXPECT_EQ(ok(records->read(trust::ChainLink::kind, {})).size(), 105);
  EXPECT_EQ(ok(log.verify({signer.key}, {})).entries, 205);
  EXPECT_EQ(problems(), "");
  const auto across = ok(log.entries(85, 30));
  EXPECT_EQ(std::tuple(across.size(), across.front().index, across.back().index), std::tuple(30, 85, 114));
  EXPECT_FALSE(ok(log.is_cut_off(early, {signer.key})));
}

TEST_F(ArchivedChain, DamageIsFoundWhetherItCameBeforeOrAfterTheMove) {
  append(200);
  ok(records->commit({store::Change::erase<trust::ChainLink>(trust::key_of_entry(3))}));
  ok(archive_oldest());
  ok(write_file(archive.path_of(archive.segments().back()), "junk"));
  EXPECT_EQ(problems(),
            "entry 3 is missing from the archive, or damaged there, "
            "entry 100 is missing from the archive, or damaged there, with the 9 before it");
}

TEST_F(ArchivedChain, OnlyASignedCheckpointCanSayThatEntriesHaveExpired) {
  limits.archive_bytes = 5000;
  append(300);
  ok(archive_oldest());
  const trust::ChainVerdict verdict = ok(log.verify({signer.key}, {}));
  EXPECT_EQ(join(verdict.problems), "");
  EXPECT_GT(verdict.expired, 100);
  EXPECT_EQ(archive.segments().front().first, verdict.expired + 1);

  trust::ChainCheckpoint forged = ok(trust::load_checkpoint(*records));
  archive.remove_before(forged.oldest += 10);
  ok(records->commit({store::Change::put("self", forged)}));
  EXPECT_EQ(problems(), "entry 200 has a checkpoint that no controller's key has signed");
}

TEST_F(ArchivedChain, NothingLeavesTheStoreUntilTheStandbysHaveIt) {
  append(150);
  EXPECT_TRUE(fails_with(archive_oldest([](const auto&, int64_t) { return Result<>(invalid("away")); }), "away"));
  EXPECT_EQ(ok(records->read(trust::ChainLink::kind, {})).size(), 150);

  // As after a restore, other entries take the places of those in the segment that was left.
  head = {};
  append(150, "stop");
  ok(archive_oldest());
  EXPECT_EQ(problems(), "");
  EXPECT_EQ(ok(list_folder(folder / "audit/superseded")).size(), 1);
}

TEST(ControllerFile, NamesWhatIsWrongAndWhere) {
  const auto read = [](const std::string& text) {
    return config::read_controller_config(ok(config::Yaml::parse(text, "c.yaml")), "/");
  };
  EXPECT_EQ(ok(read("peers: [{address: Node-1}]")).peers.at(0).address, "node-1:7420");
  for (const auto& [text, phrase] : StringMap{{"peer: []", R"(c.yaml:1:1: unknown key "peer" (did you mean "peers"?))"},
                                              {"peers: [{address: a, key: abc}]", "not a public key"},
                                              {"peers: [{address: a}, {address: 'a:7420'}]", "same address"},
                                              {"peers: [{address: a, tier: root}]", "discovered, paired, trusted"},
                                              {"agentless: [{id: nas}]", "an id and a backend"},
                                              {"lifecycle: {dead_after: 10ms}", "at least 1s"},
                                              {"trust: {rules: [{project: []}]}", "leave the key out"},
                                              {"trust: {rules: [{kind: jobs}]}", "not service or job"},
                                              {"store: {lease: 5s}", "only for etcd"},
                                              {"store: {etcd: ['http://a'], tls: {ca: f}}", "https"},
                                              {"cluster: {listen: 192.0.2.1}", "only on store.etcd"},
                                              {"cluster: {pool: 10.0.0.0/24}", "node_prefix"}}) {
    EXPECT_TRUE(fails_with(read(text), phrase)) << text;
  }
}

}  // namespace
}  // namespace berth
