#include "core/config/controller_file.hpp"
#include "core/store/sqlite_store.hpp"
#include "core/trust/audit_chain.hpp"
#include "core/trust/digest.hpp"
#include "core/trust/envelope.hpp"
#include "core/trust/gate.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

TEST(Doorman, ACallIsGoodOnceEvenIfTheClockIsSetBack) {
  const Identity caller = ok(Identity::generate());
  Doorman doorman("node");
  const auto call = [&](const std::string& nonce, int64_t expires_ms) {
    return seal(caller, Purpose::call,
                to_json(Envelope{1, caller.key(), "node", doorman.session(), "m", nonce, expires_ms}).text());
  };
  ok(doorman.admit(caller.key(), call("a", 1000), 0));
  ok(doorman.admit(caller.key(), call("b", 9000), 2000));
  EXPECT_TRUE(fails_with(doorman.admit(caller.key(), call("a", 1000), 0), "set back"));
  EXPECT_TRUE(fails_with(doorman.admit(caller.key(), call("b", 9000), 0), "replay"));
}

TEST(Envelope, NoChangedByteGetsIn) {
  const Identity caller = ok(Identity::generate());
  Doorman doorman("node");
  const std::string sealed =
      seal(caller, Purpose::call, to_json(Envelope{1, caller.key(), "node", doorman.session(), "m", "n", 9}).text());
  for (size_t index = 0; index < sealed.size(); ++index) {
    std::string changed = sealed;
    changed[index] ^= 0x40;
    ASSERT_FALSE(doorman.admit(caller.key(), changed, 0)) << index;
  }
  ok(doorman.admit(caller.key(), sealed, 0));
}

TEST(Envelope, AReplyIsBoundToItsCallAndItsPurpose) {
  const Identity node = ok(Identity::generate());
  const std::string text = to_json(Receipt{digest_of("this call")}).text();
  ok(open_receipt(node.key(), "this call", seal(node, Purpose::reply, text)));
  EXPECT_TRUE(fails_with(open_receipt(node.key(), "that call", seal(node, Purpose::reply, text)), "another call"));
  EXPECT_TRUE(fails_with(open_receipt(node.key(), "this call", seal(node, Purpose::call, text)), "signature"));
}

TEST(Gate, EveryTermOfARuleMustBeMet) {
  const TrustConfig config{{}, {{{"job"}, {"ci"}, Tier::trusted, Isolation::sandbox, {"key"}}}};
  ok(ask_gate(config, {"job", "ci", Tier::trusted, Isolation::vm, {"other", "key"}}));
  for (const Action& action : std::vector<Action>{{"service", "ci", Tier::trusted, Isolation::vm, {"key"}},
                                                  {"job", "shop", Tier::trusted, Isolation::vm, {"key"}},
                                                  {"job", "ci", Tier::paired, Isolation::vm, {"key"}},
                                                  {"job", "ci", Tier::trusted, Isolation::container, {"key"}},
                                                  {"job", "ci", Tier::trusted, Isolation::vm, {"other"}}}) {
    EXPECT_TRUE(fails_with(ask_gate(config, action), "denied"));
  }
}

TEST(AuditChain, AnEntryThatIsSignedAfreshOrTakenFromAnotherChainIsFound) {
  const Identity controller = ok(Identity::generate());
  const Identity intruder = ok(Identity::generate());
  const auto chain = [](const Identity& signer, const std::string& event) {
    ChainLink head;
    std::vector<ChainLink> entries(1500);
    for (ChainLink& entry : entries) entry = append_entry(head, {event}, 0, signer.key());
    return sign_entries(entries, head, {signer.key(), std::bind_front(&Identity::sign, &signer, Purpose::audit)});
  };
  const TemporaryFolder folder;
  const auto store = ok(open_sqlite_store(folder / "state.db"));
  const auto problems = [&] { return join(ok(verify_chain(*store, {controller.key()}, {})).problems); };
  ok(store->commit(chain(controller, "place")));
  EXPECT_EQ(problems(), "");
  ok(store->commit({chain(intruder, "place")[1200]}));
  EXPECT_EQ(problems(), "entry 1201 is signed by a key that is no controller's");
  ok(store->commit({chain(controller, "stop")[1200]}));
  EXPECT_EQ(problems(), "entry 1201 does not follow the one before it, entry 1202 does not follow the one before it");
}

TEST(ControllerFile, NamesWhatIsWrongAndWhere) {
  const auto read = [](const std::string& text) {
    return read_controller_config(ok(Yaml::parse(text, "c.yaml")), "/");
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
