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
