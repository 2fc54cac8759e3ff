// SPDX-License-Identifier: Apache-2.0
// Roots that outlast their instances.
#include "hosts/checker/cases/cases.hpp"
#include "internal/base64.hpp"

namespace berth::checker {
namespace {

enum class Mark { absent, present, either };

/// One instance of a root. It looks for a mark that an earlier one left, and leaves its own.
struct RootVisit {
  Instance instance;
  Strings wanted;

  Result<> finds(Mark mark) {
    const Answers answers = BERTH_TRY(instance.await_answers());
    const bool is_there = mark == Mark::either ? answers.worked(0) : mark == Mark::present;
    wanted[0] = !is_there ? Answers::refusal : mark == Mark::present ? "kept" : Answers::anything;
    return answers.are(wanted);
  }
};

/// Every instance of one root has the same argv and env. What may differ between them follows from `turn`.
Result<RootVisit> visit(Rig& rig, const std::string& root, int turn, bool stays = false) {
  if (!rig.declares("lasting_root")) return unclaimed();
  const std::string host = cat("192.0.2.", turn, " given");
  const std::string resolver = cat("nameserver 192.0.2.", turn);
  Strings steps{"read /tmp/mark", "write /tmp/mark kept"};
  Strings wanted{"", ""};
  const auto add = [&](const char* feature, const char* step, const std::string& answer) {
    if (!rig.declares(feature)) return;
    steps.emplace_back(step);
    wanted.push_back(answer);
  };
  add("hosts_file", "read /etc/hosts", host + '|');
  add("hosts_file", "write /etc/hosts spoilt", "");
  add("resolv_conf", "read /etc/resolv.conf", resolver + '|');
  add("files", "read /run/secrets/turn", cat(turn));
  if (stays) steps.emplace_back("wait");
  const auto change = [&](StartRequest& request) {
    request.lasting_root = root;
    request.env.back() = "BERTH_CHECK=" + root;
    if (rig.declares("hosts_file")) request.hosts_file = host + '\n';
    if (rig.declares("resolv_conf")) request.resolv_conf = resolver + '\n';
    if (rig.declares("files")) request.files = {{"/run/secrets/turn", base64_encode(cat(turn))}};
  };
  return RootVisit{BERTH_TRY(Instance::of(rig, steps, change)), wanted};
}

Result<> run_in_root(Rig& rig, const std::string& root, Mark mark, int turn = 1, bool stays = false) {
  RootVisit made = BERTH_TRY(visit(rig, root, turn, stays));
  BERTH_TRY(made.instance.start());
  if (!stays) BERTH_TRY(made.instance.await_exit());
  BERTH_TRY(made.finds(mark));
  return made.instance.destroy();
}

Result<bool> has_root(Rig& rig, const std::string& root) {
  return contains(BERTH_TRY(rig.call(operations::root_list, {})).roots, root);
}

Result<> lasting_root(Rig& rig) {
  const std::string root = root_named(rig, "kept");
  BERTH_TRY(run_in_root(rig, root, Mark::absent));
  BERTH_TRY(rig.reopen());
  BERTH_TRY(run_in_root(rig, root, Mark::present, 2).within("at the root's second start"));
  return run_in_root(rig, root_named(rig, "other"), Mark::absent).within("in another root");
}

Result<> try_root_list(Rig& rig) {
  const std::string root = root_named(rig, "listed");
  BERTH_TRY(run_in_root(rig, root, Mark::absent));
  BERTH_TRY(expect(BERTH_TRY(has_root(rig, root)), "the backend does not list a root whose instance was destroyed"));
  const auto other = BERTH_TRY(Rig::open(rig.backend, rig.test_host, "b").within("opened a second time"));
  return expect(!BERTH_TRY(has_root(*other, root)), "the backend lists another owner's root");
}

Result<> try_root_remove(Rig& rig) {
  const std::string root = root_named(rig, "doomed");
  BERTH_TRY(run_in_root(rig, root, Mark::absent));
  const auto other = BERTH_TRY(Rig::open(rig.backend, rig.test_host, "b").within("opened a second time"));
  BERTH_TRY(other->call(operations::root_remove, {root}).within("for a root that it does not have"));
  BERTH_TRY(expect(BERTH_TRY(has_root(rig, root)), "a root is gone after another owner's root.remove"));
  BERTH_TRY(rig.call(operations::root_remove, {root}));
  BERTH_TRY(expect(!BERTH_TRY(has_root(rig, root)), "root.list still has a root that was removed"));
  BERTH_TRY(rig.call(operations::root_remove, {root}).within("a second time"));
  return run_in_root(rig, root, Mark::absent).within("after root.remove");
}

Result<> leave_a_root_in_use(Rig& rig) {
  RootVisit first = BERTH_TRY(visit(rig, root_named(rig, "survivor"), 1, true));
  BERTH_TRY(first.instance.start());
  return first.finds(Mark::absent);
}

Result<> find_the_root_again(Rig& rig) {
  const std::string root = root_named(rig, "survivor");
  BERTH_TRY(BERTH_TRY(visit(rig, root, 1, true)).instance.destroy());
  BERTH_TRY(expect(BERTH_TRY(has_root(rig, root)), "a root is no longer listed after the host was killed"));
  return run_in_root(rig, root, Mark::present, 2, true).within("after the host was killed");
}

Result<> interrupted_first_start(Rig& rig) {
  int made = 0;
  std::string root;
  const auto in_a_new_root = [&]() -> Result<Instance> {
    root = root_named(rig, cat("cut-", ++made));
    return BERTH_TRY(visit(rig, root, 1)).instance;
  };
  return cancel_starts(rig, in_a_new_root, [&] {
    return run_in_root(rig, root, Mark::either, 2).within("after the root's first start was cancelled");
  });
}

}  // namespace

Cases root_cases() {
  return {
      feature("lasting_root", "The root's next instance finds its files, with what may change at a start renewed.",
              lasting_root),
      operation("root.list", "It has this owner's roots, and no others.", try_root_list),
      operation("root.remove", "The root's files are gone, no other owner's are, and removing it again succeeds.",
                try_root_remove),
      {"roots.recovery", "lasting-roots", "A root outlasts a killed host, and the destroy of a running instance.",
       find_the_root_again, leave_a_root_in_use},
      {"roots.interrupted", "lasting-roots", "If a root's first start is interrupted, the next one works.",
       interrupted_first_start},
  };
}

}  // namespace berth::checker
