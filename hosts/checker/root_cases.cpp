// Roots that outlast their instances.
#include "hosts/checker/cases.hpp"

namespace berth::checker {
namespace {

std::string root_named(const Rig& rig, std::string_view name) {
  return cat(rig.subject.owner, '-', rig.subject.round, '-', name);
}

/// Runs an instance that leaves a mark in the root. Every instance of one root must have the same argv and env.
Result<> run_in_root(Rig& rig, const std::string& root, bool finds_mark,
                     const std::string& hosts_line = "192.0.2.1 a") {
  if (!rig.declares("lasting_root")) return skip("it does not declare lasting_root");
  Strings steps{"read /tmp/mark", "write /tmp/mark kept"};
  Strings wanted{finds_mark ? "kept" : Answers::refusal, ""};
  if (rig.declares("hosts_file")) {
    steps.insert(steps.end(), {"read /etc/hosts", "write /etc/hosts spoilt"});
    wanted.insert(wanted.end(), {hosts_line + '|', ""});
  }
  const auto change = [&](StartRequest& request) {
    request.lasting_root = root;
    request.env.back() = "BERTH_CHECK=" + root;
    if (rig.declares("hosts_file")) request.hosts_file = hosts_line + '\n';
  };
  return expect_inside(rig, change, steps, wanted);
}

Result<bool> has_root(Rig& rig, const std::string& root) {
  return contains(BERTH_TRY(rig.call(operations::root_list, {})).roots, root);
}

Result<> lasting_root(Rig& rig) {
  const std::string root = root_named(rig, "kept");
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(rig.reopen());
  BERTH_TRY(run_in_root(rig, root, true, "192.0.2.2 b").within("at the root's second start"));
  return run_in_root(rig, root_named(rig, "other"), false).within("in another root");
}

Result<> try_root_list(Rig& rig) {
  const std::string root = root_named(rig, "listed");
  BERTH_TRY(expect(!BERTH_TRY(has_root(rig, root)), "it lists a root that was never made"));
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(expect(BERTH_TRY(has_root(rig, root)), "it does not list a root whose instance was destroyed"));
  const auto other = BERTH_TRY(Rig::open(rig.subject, rig.premises, "b").within("opened a second time"));
  return expect(!BERTH_TRY(has_root(*other, root)), "it lists another owner's root");
}

Result<> try_root_remove(Rig& rig) {
  const std::string root = root_named(rig, "doomed");
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(rig.call(operations::root_remove, {root}));
  BERTH_TRY(expect(!BERTH_TRY(has_root(rig, root)), "root.list still has a root that was removed"));
  BERTH_TRY(rig.call(operations::root_remove, {root}).within("a second time"));
  return run_in_root(rig, root, false).within("after root.remove");
}

}  // namespace

Cases root_cases() {
  return {
      feature("lasting_root", "The root's next instance finds its files, and a fresh, writable /etc/hosts.",
              lasting_root),
      operation("root.list", "It has this owner's roots, and no others.", try_root_list),
      operation("root.remove", "The root's files are gone, and removing it again succeeds.", try_root_remove),
  };
}

}  // namespace berth::checker
