#pragma once

#include "hosts/berth/command_table.hpp"

namespace berth {

/// The flags of the commands for nodes, instances and the audit chain.
class ClusterTable : public CommandTable {
 protected:
  void add_node_commands() {
    const auto tiers = CLI::IsMember({"discovered", "paired", "trusted"});
    CLI::App& nodes = add(app_, "nodes", "List nodes, or at a controller change them",
                          {"nodes", "nodes add 192.0.2.5 --key KEY --tier paired"},
                          [this](const Client& client) { return list_nodes(client, json_, switched_on_); });
    nodes.add_flag("--json", json_, "Print an array of objects");
    nodes.add_flag("--refresh", switched_on_, "Have the controller describe every node again first");

    CLI::App& added = add(nodes, "add", "Learn the node at an address, or pin another key there",
                          {"nodes add 192.0.2.5:7420 --key KEY --tier trusted"}, [this](const Client& client) {
                            return add_node(client, name_, key_, choice_.empty() ? "discovered" : choice_);
                          });
    added.add_option("ADDRESS", name_, "Its cluster.listen")->required();
    added.add_option("--key", key_, "As `berthd --identity` prints it (default: the first that answers)")
        ->type_name("KEY");
    added.add_option("--tier", choice_, "How far to trust it (default: discovered, which gets no work)")->check(tiers);

    CLI::App& tier =
        add(nodes, "tier", "Set how far a node is trusted", {"nodes tier 3f9a trusted"}, [this](const Client& client) {
          return change_nodes(client, {name_}, Json::object({{"tier", choice_}}));
        });
    tier.add_option("NODE", name_, "Its id, address or host name")->required();
    tier.add_option("TIER", choice_)->required()->check(tiers);

    CLI::App& drain = add(nodes, "drain", "Move off what can move, and place nothing new",
                          {"nodes drain 3f9a", "nodes drain --undo 3f9a"}, [this](const Client& client) {
                            return change_nodes(client, names_, Json::object({{"draining", !switched_on_}}));
                          });
    drain.add_flag("--undo", switched_on_, "Let it take work again");
    CLI::App& remove = add(nodes, "rm", "Forget nodes, and all that was placed on them", {"nodes rm 3f9a"},
                           [this](const Client& client) { return remove_nodes(client, names_, switched_on_); });
    remove.add_flag("-f,--force", switched_on_, "Even if work may still run there, or has its volumes there");
    for (CLI::App* command : {&drain, &remove})
      command->add_option("NODE", names_, "Their ids, addresses or host names")->required();

    add(nodes, "sweep", "Unload what a node runs for decisions that are not on record here", {"nodes sweep 3f9a"},
        [this](const Client& client) { return sweep_node(client, name_); })
        .add_option("NODE", name_, "Its id, address or host name")
        ->required();

    CLI::App& admin = add(nodes, "admin", "Ask a node for its status, to reload its file, or to prune its images",
                          {"nodes admin 3f9a reload"},
                          [this](const Client& client) { return administer_node(client, name_, choice_); });
    admin.add_option("NODE", name_, "Its id, address or host name")->required();
    admin.add_option("ACTION", choice_)->required()->check(CLI::IsMember({"status", "reload", "prune"}));
  }

  void add_instance_commands() {
    CLI::App& instance =
        *app_.add_subcommand("instance", "Show, start, stop or unload one replica's instance")->require_subcommand(1);
    instance.footer(examples({"instance status 3f9a"}));
    CLI::App& status =
        add(instance, "status", "Show what was last heard of it, asking no node", {"instance status 3f9a --json"},
            [this](const Client& client) { return show_instance(client, name_, json_); });
    status.add_option("ID", name_, "As in `berth ps --json`")->required();
    status.add_flag("--json", json_, "Print an object");
    for (const auto& verb :
         {std::pair("start", "Start its replica, if it has stopped"),
          std::pair("stop", "Stop its replica until it is started"),
          std::pair("unload",
                    "Destroy it and forget it, with its log. A replica that is still wanted gets a new one.")}) {
      add(instance, verb.first, verb.second, {cat("instance ", verb.first, " 3f9a")},
          [this, verb](const Client& client) { return command_instances(client, names_, verb.first); })
          .add_option("ID", names_, "As in `berth ps --json`")
          ->required();
    }
  }

  void add_audit_commands() {
    CLI::App& audit = add(app_, "audit", "List what a controller has decided and refused, oldest first",
                          {"audit --tail 20", "audit verify"},
                          [this](const Client& client) { return list_audit(client, json_, count_); });
    audit.add_option("-n,--tail", count_, "Only the last entries")->type_name("N")->check(CLI::PositiveNumber);
    audit.add_flag("--json", json_, "Print an array of objects");
    CLI::App& verify =
        add(audit, "verify", "Exit 1 if an entry was edited, removed, reordered or cut off", {"audit verify"},
            [this](const Client& client) { return verify_audit(client, json_, count_); });
    verify.add_option("--since", count_, "Pass over the damage before this entry")
        ->type_name("INDEX")
        ->check(CLI::PositiveNumber);
    verify.add_flag("--json", json_, "Print an object");
  }

 private:
  std::string name_, key_, choice_;
  Strings names_;
  int64_t count_ = 0;
  bool json_ = false;
  bool switched_on_ = false;  ///< The one flag of its own that a command has.
};

}  // namespace berth
