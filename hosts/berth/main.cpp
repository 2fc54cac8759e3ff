// SPDX-License-Identifier: Apache-2.0
// berth-cli: the whole command line. berth hands over to it. CLI11 is slow to compile, so the commands' own files do
// not see it.
#include <CLI/CLI.hpp>

#include "hosts/berth/commands.hpp"
#include "hosts/berth/current_project.hpp"
#include "hosts/berth/front/grammar.hpp"
#include "hosts/berth/manual.hpp"
#include "hosts/checker/order.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int exit_usage = 2;

/// A command that only holds others.
CLI::App& add_group(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses) {
  return *parent.add_subcommand(name, purpose)->require_subcommand(1)->footer(format_examples(uses));
}

CLI::Option* add_argument(CLI::App& command, const char* name, auto& value, const char* meaning = "") {
  return command.add_option(name, value, meaning)->required();
}

/// It takes one value each time that it is given.
CLI::Option* add_option(CLI::App& command, const char* names, auto& value, const char* type, const char* meaning) {
  return command.add_option(names, value, meaning)->type_name(type)->allow_extra_args(false);
}

void add_replica(CLI::App& command, std::string& replica) {
  add_option(command, "--replica", replica, "N", "Only this replica, counted from 1");
}

/// For a command that takes a service's name.
Result<Client> for_services(const Client& client) { return BERTH_TRY(CurrentProject::of(client)).client; }

OptionEntry entry_of(const CLI::Option& option) {
  OptionEntry entry{.meaning = option.get_description()};
  for (const std::string& name : option.get_snames()) entry.names.push_back('-' + name);
  for (const std::string& name : option.get_lnames()) entry.names.push_back("--" + name);
  if (entry.names.empty()) return {{option.get_name()}, {}, entry.meaning};
  if (option.get_expected_max() == 0) return entry;
  // CLI11 shows a list of choices as TYPE:{a,b}.
  const std::string type = option.get_type_name();
  const size_t list = type.find(":{");
  entry.value = type.substr(0, list);
  if (list != std::string::npos) entry.choices = split(type.substr(list + 2, type.size() - list - 3), ',');
  return entry;
}

CommandEntry entry_of(const CLI::App& app) {
  CommandEntry entry{app.get_name(), app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    if (option != app.get_help_ptr() || app.get_parent() == nullptr) entry.options.push_back(entry_of(*option));
  }
  for (const CLI::App* command : app.get_subcommands({})) entry.commands.push_back(entry_of(*command));
  return entry;
}

/// The commands that a command line can name, and the one that it did.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "berth " BERTH_VERSION);
    add_global_flags(app_, host_, project_);
    app_.footer(format_examples({"apply -f compose.yaml --wait", "ps", "image import redis.tar redis",
                                 "run redis redis-server --version", "run --help"}));
    add_run();
    add_exec();
    add_service_commands();
    add_volume_commands();
    add_network_commands();
    add_token_commands();
    add_job_commands();
    add_build_commands(berth_);
    add_image_commands(berth_);
    add_login_commands(berth_);
    add_node_commands();
    add_instance_commands();
    add_audit_commands();
    add(add_listing(app_, "backends", "List the node's backends, and say why any is not ready", "backends",
                    list_backends),
        "reload", "Load the backends that are new or have changed, leaving every instance running", {"backends reload"},
        reload_backends);
    add_local_commands();
  }

  int run(const Strings& words) {
    if (const auto text = describe_self(words)) return print(*text).value_or(1);
    try {
      parse_words(app_, words);
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const CLI::ParseError& error) {
      return refuse(error);
    }
    compose_.project = project_;
    const Exit exit = action_();
    if (exit) return *exit;
    complain(exit.error().message);
    return run_->parsed() || exec_->parsed() ? exit_launch_failed : 1;
  }

 private:
  /// `berth __man`, `berth __markdown` and `berth __complete WORD...` are for the build and for shells.
  std::optional<std::string> describe_self(const Strings& words) const {
    if (words == Strings{"__man"}) return man_page(entry_of(app_));
    if (words == Strings{"__markdown"}) return markdown_page(entry_of(app_));
    if (words.empty() || words[0] != "__complete") return std::nullopt;
    const Strings offers = completions(entry_of(app_), {words.begin() + 1, words.end()});
    return offers.empty() ? "" : join(offers, "\n") + '\n';
  }

  int refuse(const CLI::ParseError& error) {
    const CLI::App* deepest = &app_;
    std::string path = "berth";
    while (!deepest->get_subcommands().empty()) {
      deepest = deepest->get_subcommands().front();
      path += cat(' ', deepest->get_name());
    }
    Strings commands;
    for (const CLI::App* command : deepest->get_subcommands({})) commands.push_back(command->get_name());
    const Strings extra = deepest->remaining();
    std::string problem = error.what();
    if (!extra.empty() && extra[0].starts_with('-')) {
      problem = cat("unknown flag ", quote(extra[0]),
                    app_.get_option_no_throw(extra[0]) != nullptr ? " here, so put it before the command" : "");
    } else if (!commands.empty() && error.get_name() == "RequiredError") {
      problem = extra.empty() ? cat("name a command: ", join(commands))
                              : cat("unknown command ", quote(extra[0]), suggestion(extra[0], commands));
    }
    complain(cat(problem, "; see `", path, " --help`"));
    return run_->parsed() ? exit_launch_failed : exit_usage;
  }

  /// A command that needs no daemon.
  CLI::App& add_local(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses,
                      const std::function<Exit()>& action) {
    CLI::App* command = parent.add_subcommand(name, purpose)->footer(format_examples(uses));
    return *command->callback([this, command, action] {
      if (command->get_subcommands().empty()) action_ = action;
    });
  }

  /// `act` is called with a client, and with `members` as they are once the command line has been read.
  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses, auto act,
                auto&... members) {
    return add_local(parent, name, purpose, uses, [this, act, &members...]() -> Exit {
      return act(BERTH_TRY(Client::at(host_, project_, dial)), members...);
    });
  }

  CLI::App& add_listing(CLI::App& parent, const std::string& name, const std::string& purpose, const std::string& use,
                        Exit (*list)(const Client&, bool)) {
    CLI::App& command = add(parent, name, purpose, {use, use + " --json"}, list, json_);
    command.add_flag("--json", json_, "Print an array of objects");
    return command;
  }

  void add_run() {
    run_ = &add(
        app_, "run", "Run an image once, as a job, and exit with its code",
        {"run busybox echo hello", "run -it busybox sh", "run -m 256m --network none -v ./src:/src:ro -w /src gcc make",
         "run -d --timeout 1h -e TARGET=db backup"},
        [this](const Client& client) {
          run_flags_.image_and_command = run_->remaining();
          return run_job_here(client, run_flags_);
        });
    run_->footer("After the options come IMAGE [COMMAND [ARGUMENT...]].\n\n" + run_->get_footer() +
                 "\n\nExit codes: the job's own, or 124 timed out, 125 refused or failed, 126 not executable, 127 no "
                 "such command.");
    add_run_flags(*run_, run_flags_);
  }

  void add_exec() {
    exec_ =
        &add(app_, "exec", "Run a command in a service's replica, and exit with its code",
             {"exec db pg_dump shop > shop.sql", "exec -it --replica 2 web sh"}, [this](const Client& client) -> Exit {
               run_flags_.image_and_command = exec_->remaining();
               return exec_in_service(BERTH_TRY(for_services(client)), run_flags_);
             });
    exec_->footer("After the options come NAME COMMAND [ARGUMENT...].\n\n" + exec_->get_footer());
    add_exec_flags(*exec_, run_flags_);

    CLI::App& attach =
        add(app_, "attach", "Connect to the streams of a service's replica", {"attach -i console"},
            [this](const Client& client) -> Exit {
              return attach_to_service(BERTH_TRY(for_services(client)), names_.front(), run_flags_, replica_);
            });
    add_argument(attach, "NAME", names_, "The service")->expected(1);
    attach.add_flag("-i,--interactive", run_flags_.interactive, "Pass standard input to a service that has stdin_open");
    attach.add_flag("-t,--tty", run_flags_.tty, "Pass every key, and the window's size, to a service that has tty");
    add_replica(attach, replica_);
  }

  CLI::App& with_files(CLI::App& command) {
    add_option(command, "-f,--file", compose_.files, "FILE", "The Compose file; later ones are laid over it");
    add_option(command, "--profile", compose_.profiles, "NAME", "Turn a profile on");
    add_option(command, "--env-file", compose_.env_files, "FILE", "Read variables from this instead of .env");
    return command;
  }

  void add_service_commands() {
    with_files(add(app_, "config", "Print a Compose file resolved; needs no daemon", {"config -f compose.yaml --json"},
                   [this](const Client&) { return show_config(compose_, json_); }))
        .add_flag("--json", json_, "Print JSON, as `docker compose config --format json` does");

    CLI::App& apply =
        with_files(add(app_, "apply", "Keep a Compose file's services running",
                       {"apply --wait", "-p shop apply -f a.yaml -f b.yaml --pull"}, apply_project, compose_, apply_));
    CLI::App& up = with_files(
        add(app_, "up", "The same as apply, under Compose's name", {"up -d --build"}, apply_project, compose_, apply_));
    up.add_flag("-d,--detach", apply_.detach, "Return once it is applied");
    with_files(add(app_, "history", "List the versions of a project that were applied, oldest first",
                   {"history", "-p shop history --json"}, show_history, compose_, json_))
        .add_flag("--json", json_, "Print an array of objects");
    CLI::App& rollback =
        with_files(add(app_, "rollback", "Apply an earlier version of a project again, with the images that it had",
                       {"rollback --wait", "-p shop rollback 3"}, roll_back, compose_, count_, apply_));
    rollback.add_option("REVISION", count_, "As in `berth history` (default: the one before the last)")
        ->check(CLI::PositiveNumber);
    for (CLI::App* command : {&apply, &up, &rollback}) {
      command->add_flag("--wait", apply_.wait,
                        "Exit 0 once all is running and healthy, or 1 once something has failed");
      add_option(*command, "--wait-timeout", apply_.wait_timeout, "TIME", "Wait, for at most this long");
      command->add_flag("--dry-run", apply_.dry_run, "Check it, and say what would change and where it could run");
    }
    for (CLI::App* command : {&apply, &up}) {
      command->add_flag("--json", apply_.json, "Print a dry run as an object")->needs("--dry-run");
      command->add_flag("--remove-orphans", apply_.remove_orphans,
                        "Remove the project's services that are not in the file");
      command->add_flag("--build", apply_.build, "Build every image that has a `build` first");
      command->add_flag("--no-build", apply_.no_build, "Build no image, even one that is missing")->excludes("--build");
      command->add_option("--pull", apply_.pull, "Pull every image first, or as WHEN says")
          ->expected(0, 1)
          ->default_str("always")
          ->type_name("[WHEN]")
          ->check(CLI::IsMember({"missing", "always", "never"}));
    }

    with_files(add(app_, "down", "Remove a project's services and networks",
                   {"down -f compose.yaml", "-p shop down -v"}, take_down, compose_, switched_on_))
        .add_flag("-v,--volumes", switched_on_,
                  "Delete its volumes too, but for those that are external or that others use");
    add_listing(app_, "ps", "List replicas, and say why any is not running", "ps", list_replicas);
    CLI::App& stats = add(app_, "stats", "Show what running replicas use", {"stats", "stats --json web"},
                          [this](const Client& client) -> Exit {
                            return list_stats(names_.empty() ? client : BERTH_TRY(for_services(client)), names_, json_);
                          });
    stats.add_option("NAME", names_, "The services (default: all)");
    stats.add_flag("--json", json_, "Print an array of objects");

    using Verb = std::array<const char*, 4>;
    for (const Verb& verb :
         {Verb{"stop", "POST", "/stop", "Stop services until they are started"},
          Verb{"start", "POST", "/start", "Start services that have stopped, or retry a halted update"},
          Verb{"restart", "POST", "/restart",
               "Restart services' replicas one after another, whatever their restart policy"},
          Verb{"rm", "DELETE", "", "Remove services, and keep their volumes"}}) {
      CLI::App& command =
          add(app_, verb[0], verb[3], {cat(verb[0], " web"), cat("-p shop ", verb[0], " web db")},
              [this, verb](const Client& client) -> Exit {
                return command_services(BERTH_TRY(for_services(client)), verb[1], verb[2], names_, replica_);
              });
      add_argument(command, "NAME", names_, "The services");
      if (*verb[2] != '\0') add_replica(command, replica_);
    }
  }

  void add_volume_commands() {
    CLI::App& volume = add_group(app_, "volume", "Create, list, remove, import and export volumes",
                                 {"volume ls", "-p shop volume export data data.tar"});
    CLI::App& create = add(volume, "create", "Make a volume that projects can use as an external one",
                           {"volume create media", "volume create -o type=none -o o=bind -o device=/srv/media media"},
                           create_volume, resource_);
    create.add_option("NAME", resource_.name, "What to call it (default: a random name)");
    add_option(create, "-o,--opt", resource_.options, "KEY=VALUE",
               "With type=none, o=bind and device=FOLDER, it is that folder");
    add_creation_flags(create, "local");
    add_listing_flags(add(volume, "ls", "List volumes, and say which are in use", {"volume ls", "volume ls --json"},
                          list_volumes, resource_));
    CLI::App& rm =
        add(volume, "rm", "Delete volumes and their data", {"volume rm shop_data"}, remove_volumes, resource_);
    add_argument(rm, "NAME", resource_.names, "The volumes");
    rm.add_flag("-f,--force", resource_.force, "Even if they are in use");
    CLI::App& in = add(volume, "import", "Fill a new or empty volume from a tar", {"volume import data data.tar"},
                       import_volume, resource_);
    add_option(in, "--backend", resource_.backend, "NAME", "Make it on this backend");
    CLI::App& out = add(volume, "export", "Write a volume as a tar, as it is at one moment",
                        {"volume export data data.tar"}, export_volume, resource_);
    add_option(out, "--pause-limit", resource_.pause_limit, "TIME",
               "Fail if its writers would be paused for longer (default 30s)");
    for (CLI::App* command : {&in, &out}) {
      add_argument(*command, "NAME", resource_.name, "The volume");
      command->add_option("FILE", resource_.file, "The tar; by default a standard stream");
    }
    for (CLI::App* command : {&rm, &in, &out})
      add_option(*command, "--node", resource_.node, "NODE", "In a cluster, the node that has it, or is to get it");
  }

  void add_network_commands() {
    CLI::App& network =
        add_group(app_, "network", "Create, list and remove networks", {"network create edge", "network ls"});
    CLI::App& create = add(network, "create", "Make a network that projects can join as an external one",
                           {"network create edge", "network create --internal --label tier=data back",
                            "network create --subnet 172.28.0.0/24 --ipv6 mail"},
                           create_network, resource_);
    add_argument(create, "NAME", resource_.name, "What to call it");
    create.add_flag("--internal", resource_.internal, "It gives no way out");
    add_option(create, "--subnet", resource_.subnets, "CIDR", "Its containers' addresses come from here");
    add_option(create, "--gateway", resource_.gateways, "ADDRESS", "The node's address in a subnet");
    add_option(create, "--ip-range", resource_.ip_ranges, "CIDR", "The part of a subnet that berth chooses from");
    create.add_flag("--ipv6", resource_.ipv6, "Its containers get IPv6 addresses too");
    add_option(create, "-o,--opt", resource_.options, "KEY=VALUE", "Only com.docker.network.driver.mtu=BYTES");
    create.add_flag("--attachable")->description("Any project can join it, as is always so");
    add_creation_flags(create, "bridge");
    add_listing_flags(add(network, "ls", "List networks, and the services on them", {"network ls", "network ls --json"},
                          list_networks, resource_));
    CLI::App& rm =
        add(network, "rm", "Remove networks that no service is on", {"network rm edge"}, remove_networks, resource_);
    add_argument(rm, "NAME", resource_.names, "The networks");
    rm.add_flag("-f,--force", resource_.force, "Do not fail for one that does not exist");
  }

  void add_creation_flags(CLI::App& command, const std::string& driver) {
    add_option(command, "--label", resource_.labels, "KEY=VALUE", "Give it a label");
    command.add_option("-d,--driver")
        ->description("The only one that there is")
        ->type_name("NAME")
        ->check(CLI::IsMember({driver}));
  }

  void add_listing_flags(CLI::App& command) {
    command.add_flag("--json", resource_.json, "Print an array of objects");
    command.add_flag("-q,--quiet", resource_.quiet, "Print only their full names")->excludes("--json");
  }

  void add_token_commands() {
    CLI::App& token = add_group(app_, "token", "Create, list and remove tokens for the API over TCP",
                                {"token create --project shop ci", "token ls"});
    CLI::App& create = add(token, "create", "Print a new token, this once", {"token create --read-only monitor"},
                           create_token, name_, scope_, project_, lifetime_, json_);
    create.add_option("NAME", name_, "What to call it");
    const auto scope = [this](const char* name) { return [this, name] { scope_ = name; }; };
    create.add_flag_callback("--admin", scope("admin"), "It can do anything");
    create.add_flag_callback("--read-only", scope("read-only"), "It can see every project, and change nothing")
        ->excludes("--admin");
    add_option(create, "--project", project_, "NAME", "It can run this project, and nothing that reaches the node");
    add_option(create, "--expires", lifetime_, "TIME",
               "It stops working after this long, such as 30d (default: never)");
    create.add_flag("--json", json_, "Print an object");
    add_listing(token, "ls", "List tokens", "token ls", list_tokens);
    CLI::App& rm = add(token, "rm", "Revoke tokens", {"token rm ci"}, remove_tokens, names_);
    add_argument(rm, "NAME", names_, "Their names or ids");
  }

  void add_job_commands() {
    add_listing(app_, "jobs", "List jobs, oldest first", "jobs", list_jobs);
    add_listing(app_, "scopes", "Show each scope's slots and budgets", "scopes", list_scopes);

    CLI::App& logs = add(app_, "logs", "Print a service's or a job's output", {"logs web", "logs -f --tail 20 3f9a"},
                         [this](const Client& client) { return show_logs(client, for_services(client), log_flags_); });
    add_argument(logs, "NAME", log_flags_.id, "A service, or the start of a job's id");
    add_replica(logs, log_flags_.replica);
    logs.add_flag("-f,--follow", log_flags_.follow, "Go on until it ends");
    add_option(logs, "-n,--tail", log_flags_.tail, "N", "Begin this many lines from the end");
    add_option(logs, "--since", log_flags_.since, "TIME", "Begin at this time, such as 10m or 2026-01-31T09:30:00Z");

    CLI::App& abort = add(app_, "abort", "Stop jobs, and wait until they have ended",
                          {"abort 3f9a", "abort -s KILL 3f9a"}, abort_jobs, names_, signal_);
    add_argument(abort, "JOB", names_, "Their ids");
    add_option(abort, "-s,--signal", signal_, "SIGNAL", "Send this instead of the job's stop signal");
  }

  void add_node_commands() {
    const auto tiers = CLI::IsMember({"discovered", "paired", "trusted"});
    CLI::App& nodes = add(app_, "nodes", "List nodes, or at a controller change them",
                          {"nodes", "nodes add 192.0.2.5 --key KEY --tier paired"}, list_nodes, json_, refresh_);
    nodes.add_flag("--json", json_, "Print an array of objects");
    nodes.add_flag("--refresh", refresh_, "Have the controller describe every node again first");

    CLI::App& added = add(nodes, "add", "Learn the node at an address, or pin another key there",
                          {"nodes add 192.0.2.5:7420 --key KEY --tier trusted"}, [this](const Client& client) {
                            return add_node(client, name_, key_, choice_.empty() ? "discovered" : choice_);
                          });
    add_argument(added, "ADDRESS", name_, "Its cluster.listen");
    add_option(added, "--key", key_, "KEY", "As `berthd --identity` prints it (default: the first that answers)");
    added.add_option("--tier", choice_, "How far to trust it (default: discovered, which gets no work)")->check(tiers);

    CLI::App& tier =
        add(nodes, "tier", "Set how far a node is trusted", {"nodes tier 3f9a trusted"}, [this](const Client& client) {
          return change_nodes(client, {name_}, Json::object({{"tier", choice_}}));
        });
    add_argument(tier, "NODE", name_, "Its id, address or host name");
    add_argument(tier, "TIER", choice_)->check(tiers);

    CLI::App& drain = add(nodes, "drain", "Move off what can move, and place nothing new",
                          {"nodes drain 3f9a", "nodes drain --undo 3f9a"}, [this](const Client& client) {
                            return change_nodes(client, names_, Json::object({{"draining", !switched_on_}}));
                          });
    drain.add_flag("--undo", switched_on_, "Let it take work again");
    CLI::App& remove = add(nodes, "rm", "Forget nodes, and all that was placed on them", {"nodes rm 3f9a"},
                           remove_nodes, names_, switched_on_);
    remove.add_flag("-f,--force", switched_on_, "Even if work may still run there, or has its volumes there");
    for (CLI::App* command : {&drain, &remove})
      add_argument(*command, "NODE", names_, "Their ids, addresses or host names");

    CLI::App& sweep = add(nodes, "sweep", "Remove a node's instances and containers that are not on record",
                          {"nodes sweep 3f9a"}, sweep_node, name_);
    add_argument(sweep, "NODE", name_, "Its id, address or host name");

    CLI::App& admin = add(nodes, "admin", "Ask a node for its status, to reload its file, or to prune its images",
                          {"nodes admin 3f9a reload"}, administer_node, name_, choice_);
    add_argument(admin, "NODE", name_, "Its id, address or host name");
    add_argument(admin, "ACTION", choice_)->check(CLI::IsMember({"status", "reload", "prune"}));
  }

  void add_instance_commands() {
    CLI::App& instance =
        add_group(app_, "instance", "Show, start, stop or unload one replica's instance", {"instance status 3f9a"});
    CLI::App& status = add(instance, "status", "Show what was last heard of it, asking no node",
                           {"instance status 3f9a --json"}, show_instance, name_, json_);
    add_argument(status, "ID", name_, "As in `berth ps --json`");
    status.add_flag("--json", json_, "Print an object");
    for (const auto& verb :
         {std::pair("start", "Start its replica, if it has stopped"),
          std::pair("stop", "Stop its replica until it is started"),
          std::pair("unload",
                    "Destroy it and forget it, with its log. A replica that is still wanted gets a new one.")}) {
      CLI::App& command =
          add(instance, verb.first, verb.second, {cat("instance ", verb.first, " 3f9a")},
              [this, verb](const Client& client) { return command_instances(client, names_, verb.first); });
      add_argument(command, "ID", names_, "As in `berth ps --json`");
    }
  }

  void add_audit_commands() {
    CLI::App& audit = add(app_, "audit", "List what a controller has decided and refused, oldest first",
                          {"audit --tail 20", "audit verify"}, list_audit, json_, count_);
    add_option(audit, "-n,--tail", count_, "N", "Only the last entries")->check(CLI::PositiveNumber);
    audit.add_flag("--json", json_, "Print an array of objects");
    CLI::App& verify = add(audit, "verify", "Exit 1 if an entry was edited, removed, reordered or cut off",
                           {"audit verify"}, verify_audit, json_, count_);
    add_option(verify, "--since", count_, "INDEX", "Pass over the damage before this entry")
        ->check(CLI::PositiveNumber);
    verify.add_flag("--json", json_, "Print an object");
  }

  void add_local_commands() {
    CLI::App& plugin = add_group(app_, "plugin", "Write and check backends",
                                 {"plugin new mine", "plugin check mine/build/libbackend_mine.so"});
    CLI::App& fresh = add_local(plugin, "new", "Write a folder that builds a working backend, and its Debian package",
                                {"plugin new mine --lang cpp"}, [this] { return new_plugin(name_, language_); });
    add_argument(fresh, "NAME", name_, "What to call it");
    fresh.add_option("--lang", language_, "Its language (default c)")->check(CLI::IsMember({"c", "cpp", "rust", "go"}));

    // This and `doctor` become a helper program, which has the parts of a node that the CLI is too small to carry.
    CLI::App& check =
        add_local(plugin, "check", "Run the conformance suite on a backend",
                  {"plugin check build/libbackend_mine.so",
                   "plugin check --case feature --settings '{level: 3}' --junit report.xml libbackend_mine.so",
                   "plugin check --case replies --under 'gdb --args' --trace libbackend_mine.so"},
                  [this] {
                    return become_helper({"berth-plugin-check", to_json(check_).text()}, "berth again");
                  });
    check.footer(check.get_footer() +
                 "\n\nExit codes: 0 it conforms, 1 a case failed, 2 bad usage, 3 no workload could be run.");
    add_argument(check, "LIBRARY", check_.library, "The libbackend_NAME.so");
    add_option(check, "--settings", check_.settings, "YAML", "The backend's settings, as in the node's file");
    add_option(check, "--name", check_.name, "NAME", "Open it under this name, and not the manifest's");
    add_option(check, "--image", check_.image, "FILE", "Another test workload, in any file that `image import` reads");
    add_option(check, "--case", check_.cases, "NAME", "Only this case, or this group of cases");
    check.add_option("--hosting", check_.hosting, "Only in this mode")->check(CLI::IsMember({"daemon", "process"}));
    add_option(check, "--patience", check_.timeout_seconds, "SECONDS", "How long any one step may take (default 20)")
        ->check(CLI::Range(1, 3600).description(""));
    add_option(check, "--under", check_.under, "COMMAND", "Run the one case under this, with no deadlines");
    check.add_flag("--trace", check_.trace, "Print every call and its reply on standard error");
    check.add_option("--format", check_.format, "What to print")->check(CLI::IsMember({"table", "json", "junit"}));
    const auto as_json = [this] { check_.format = "json"; };
    check.add_flag_callback("--json", as_json, "The same as --format json")->excludes("--format");
    add_option(check, "--junit", check_.junit_file, "FILE", "Also write a JUnit report");

    CLI::App& doctor =
        add_local(app_, "doctor", "Say what on this machine would hinder a node, and what to do about it",
                  {"doctor", "doctor --config berthd.yaml --json"}, [this] {
                    return become_helper({"berth-doctor", json_ ? "json" : "table", file_},
                                         "berth-node, since doctor examines a node");
                  });
    add_option(doctor, "-c,--config", file_, "FILE", "The node's file (default /etc/berth/berthd.yaml)");
    doctor.add_flag("--json", json_, "Print an array of objects");
  }

  CLI::App app_{"Runs services and jobs on a berth node, or through a controller.", "berth"};
  CLI::App* run_ = nullptr;
  CLI::App* exec_ = nullptr;
  Invocation invocation_;
  Command berth_{app_, invocation_};
  std::function<Exit()>& action_ = invocation_.action;
  std::string& host_ = invocation_.host;
  std::string& project_ = invocation_.project;
  // Only one command runs, so they share these.
  std::string name_, file_, signal_, replica_, scope_, key_, choice_, lifetime_;
  std::string language_ = "c";
  Strings names_;
  int64_t count_ = 0;
  bool json_ = false;
  bool refresh_ = false;
  bool switched_on_ = false;  ///< The one flag of its own that a command has.
  config::ComposeOptions compose_;
  ApplyFlags apply_;
  RunFlags run_flags_;
  LogFlags log_flags_;
  ResourceFlags resource_;
  CheckOrder check_;
};

}  // namespace
}  // namespace berth

int main(int argc, char** argv) try {
  berth::CommandLine command_line;
  const int code = command_line.run({argv + 1, argv + argc});
  std::cout.flush();
  std::quick_exit(code);  // A thread may still be waiting for input or a signal.
} catch (const std::exception& exception) {
  (void)std::fprintf(stderr, "berth: %s\n", exception.what());
  return 1;
}
