// berth-cli: the whole command line. berth hands over to it.
#include <cstdlib>

#include "hosts/berth/front/flag_table.hpp"
#include "hosts/berth/local_table.hpp"
#include "support/launch.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int exit_usage = 2;

class CommandLine : LocalTable {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "berth " BERTH_VERSION);
    app_.add_option("-H,--host", host_,
                    "The node or controller: unix://PATH, or https://HOST:PORT with BERTH_TOKEN and BERTH_CA")
        ->envname("BERTH_HOST")
        ->type_name("ADDRESS");
    app_.add_option("-p,--project", project_, "Act in this project only")->type_name("NAME");
    app_.require_subcommand(1);
    app_.footer(examples({"apply -f compose.yaml --wait", "ps", "image import redis.tar redis",
                          "run redis redis-server --version", "run --help"}));
    add_run();
    add_exec();
    add_service_commands();
    add_volume_commands();
    add_network_commands();
    add_token_commands();
    add_job_commands();
    add_image_commands();
    add_node_commands();
    add_instance_commands();
    add_audit_commands();
    add_listing(app_, "backends", "List the node's backends, and say why any is not ready", "backends", list_backends);
    add_local_commands();
  }

  int run(int argc, char** argv) {
    if (const auto text = describe_self({argv + 1, argv + argc})) return print(*text).value_or(1);
    try {
      Strings words = with_empty_values({argv + 1, argv + argc});
      std::reverse(words.begin(), words.end());
      app_.parse(words);
    } catch (const CLI::Success& asked) {
      return app_.exit(asked);
    } catch (const CLI::ParseError& error) {
      return refuse(error);
    }
    const Exit exit = local_action_ ? local_action_() : act_through_daemon();
    if (exit) return *exit;
    complain(exit.error().message);
    return run_->parsed() || exec_->parsed() ? exit_launch_failed : 1;
  }

 private:
  /// CLI11 would take the word after `--flag=` as its value.
  Strings with_empty_values(const Strings& words) {
    Strings spelt;
    const CLI::App* command = &app_;
    for (auto word = words.begin(); word != words.end(); ++word) {
      const bool is_empty = word->starts_with("--") && word->find('=') == word->size() - 1;
      const std::string& name = spelt.emplace_back(word->substr(0, word->size() - (is_empty ? 1 : 0)));
      const CLI::Option* option = name.starts_with('-') ? command->get_option_no_throw(name) : nullptr;
      const auto inner = command->get_subcommands([&name](const CLI::App* it) { return it->check_name(name); });
      if (!inner.empty()) {
        command = inner.front();
      } else if (!name.starts_with('-') && command->get_prefix_command()) {
        spelt.insert(spelt.end(), word + 1, words.end());  // The rest is the workload's.
        break;
      } else if (option != nullptr && option->get_expected_min() > 0 && (is_empty || word + 1 != words.end())) {
        spelt.push_back(is_empty ? "" : *++word);
      }
    }
    return spelt;
  }

  Exit act_through_daemon() {
    compose_.project = project_;
    return action_(BERTH_TRY(Client::at(host_, project_, dial)));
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
                              : cat("unknown command ", quote(extra[0]),
                                    suggestion(extra[0] == "up" ? "apply" : extra[0], commands));
    }
    complain(cat(problem, "; see `", path, " --help`"));
    return run_->parsed() ? exit_launch_failed : exit_usage;
  }

  CLI::App& add_listing(CLI::App& parent, const std::string& name, const std::string& purpose, const std::string& use,
                        Exit (*list)(const Client&, bool)) {
    CLI::App& command = add(parent, name, purpose, {use, use + " --json"},
                            [this, list](const Client& client) { return list(client, json_); });
    command.add_flag("--json", json_, "Print an array of objects");
    return command;
  }

  void add_flags(CLI::App& command, std::span<const RunFlag> table) {
    for (const RunFlag& flag : table) {
      const std::string names(flag.names);
      const std::string meaning(flag.meaning);
      const auto add_one = [&]<class Value>(Value RunFlags::*member) {
        Value& value = run_flags_.*member;
        if constexpr (std::is_same_v<Value, bool>) {
          command.add_flag(names, value, meaning);
        } else if constexpr (std::is_same_v<Value, std::optional<std::string>>) {
          // CLI11 would take an empty value for none.
          command
              .add_option_function<std::string>(
                  names, [&value](const std::string& text) { value = text; }, meaning)
              ->type_name(std::string(flag.type));
        } else {
          command.add_option(names, value, meaning)->type_name(std::string(flag.type))->allow_extra_args(false);
        }
      };
      std::visit(add_one, flag.member);
    }
  }

  void add_run() {
    run_ = &add(
        app_, "run", "Run an image once, as a job, and exit with its code",
        {"run busybox echo hello", "run -it busybox sh", "run -m 256m --network none -v ./src:/src:ro -w /src gcc make",
         "run -d --timeout 1h -e TARGET=db backup"},
        [this](const Client& client) {
          run_flags_.image_and_command = run_->remaining();
          return run_job(client, run_flags_);
        });
    run_->footer("After the options come IMAGE [COMMAND [ARGUMENT...]].\n\n" + run_->get_footer() +
                 "\n\nExit codes: the job's own, or 124 timed out, 125 refused or failed, 126 not executable, 127 no "
                 "such command.");
    // The image and command are taken raw: as a positional option, CLI11 would split an argument like [a,b].
    run_->prefix_command()->set_help_flag("--help", "Print this help message and exit");
    add_flags(*run_, flags_of_run());
  }

  void add_job_commands() {
    add_listing(app_, "jobs", "List jobs, oldest first", "jobs", list_jobs);
    add_listing(app_, "scopes", "Show each scope's slots and budgets", "scopes", list_scopes);

    CLI::App& logs = add(app_, "logs", "Print a service's or a job's output", {"logs web", "logs -f --tail 20 3f9a"},
                         [this](const Client& client) { return show_logs(client, log_flags_); });
    logs.add_option("NAME", log_flags_.id, "A service, or the start of a job's id")->required();
    add_replica(logs, log_flags_.replica);
    logs.add_flag("-f,--follow", log_flags_.follow, "Go on until it ends");
    logs.add_option("-n,--tail", log_flags_.tail, "Begin this many lines from the end")->type_name("N");
    logs.add_option("--since", log_flags_.since, "Begin at this time, such as 10m or 2026-01-31T09:30:00Z")
        ->type_name("TIME");

    CLI::App& abort =
        add(app_, "abort", "Stop jobs, and wait until they have ended", {"abort 3f9a", "abort -s KILL 3f9a"},
            [this](const Client& client) { return abort_jobs(client, names_, signal_); });
    abort.add_option("JOB", names_, "Their ids")->required();
    abort.add_option("-s,--signal", signal_, "Send this instead of the job's stop signal")->type_name("SIGNAL");
  }

  static void add_replica(CLI::App& command, std::string& target) {
    command.add_option("--replica", target, "Only this replica, counted from 1")->type_name("N");
  }

  CLI::App& with_files(CLI::App& command) {
    command.add_option("-f,--file", compose_.files, "The Compose file; later ones are laid over it")
        ->type_name("FILE")
        ->allow_extra_args(false);
    command.add_option("--profile", compose_.profiles, "Turn a profile on")->type_name("NAME")->allow_extra_args(false);
    command.add_option("--env-file", compose_.env_files, "Read variables from this instead of .env")
        ->type_name("FILE")
        ->allow_extra_args(false);
    return command;
  }

  void add_service_commands() {
    with_files(add(app_, "config", "Print a Compose file resolved; needs no daemon", {"config -f compose.yaml --json"},
                   [this](const Client&) { return show_config(compose_, json_); }))
        .add_flag("--json", json_, "Print JSON, as `docker compose config --format json` does");

    CLI::App& apply = with_files(add(app_, "apply", "Keep a Compose file's services running",
                                     {"apply --wait", "-p shop apply -f a.yaml -f b.yaml --pull"},
                                     [this](const Client& client) { return apply_project(client, compose_, apply_); }));
    apply.add_flag("--wait", apply_.wait, "Exit 0 once all is running and healthy, or 1 once something has failed");
    apply.add_option("--wait-timeout", apply_.wait_timeout, "Wait, for at most this long")->type_name("TIME");
    apply.add_flag("--dry-run", apply_.dry_run, "Check it, and say what would change and where it could run");
    apply.add_flag("--json", apply_.json, "Print a dry run as an object")->needs("--dry-run");
    apply.add_flag("--remove-orphans", apply_.remove_orphans, "Remove the project's services that are not in the file");
    apply.add_option("--pull", apply_.pull, "Pull every image first, or as WHEN says")
        ->expected(0, 1)
        ->default_str("always")
        ->type_name("[WHEN]")
        ->check(CLI::IsMember({"missing", "always", "never"}));

    with_files(add(app_, "down", "Remove a project's services and networks",
                   {"down -f compose.yaml", "-p shop down -v"},
                   [this](const Client& client) { return take_down(client, compose_, all_); }))
        .add_flag("-v,--volumes", all_, "Delete its volumes too, but for those that are external or that others use");
    add_listing(app_, "ps", "List replicas, and say why any is not running", "ps", list_replicas);
    CLI::App& stats = add(app_, "stats", "Show what running replicas use", {"stats", "stats --json web"},
                          [this](const Client& client) { return list_stats(client, names_, json_); });
    stats.add_option("NAME", names_, "The services (default: all)");
    stats.add_flag("--json", json_, "Print an array of objects");

    using Verb = std::array<const char*, 4>;
    for (const Verb& verb :
         {Verb{"stop", "POST", "/stop", "Stop services until they are started"},
          Verb{"start", "POST", "/start", "Start services that have stopped, or retry a halted update"},
          Verb{"restart", "POST", "/restart", "Replace services' instances, whatever their restart policy"},
          Verb{"rm", "DELETE", "", "Remove services, and keep their volumes"}}) {
      CLI::App& command = add(
          app_, verb[0], verb[3], {cat(verb[0], " web"), cat("-p shop ", verb[0], " web db")},
          [this, verb](const Client& client) { return command_services(client, verb[1], verb[2], names_, replica_); });
      command.add_option("NAME", names_, "The services")->required();
      if (*verb[2] != '\0') add_replica(command, replica_);
    }
  }

  void add_exec() {
    RunFlags& flags = run_flags_;
    exec_ =
        &add(app_, "exec", "Run a command in a service's replica, and exit with its code",
             {"exec db pg_dump shop > shop.sql", "exec -it --replica 2 web sh"}, [this](const Client& client) -> Exit {
               run_flags_.image_and_command = exec_->remaining();
               return exec_in_service(client, run_flags_);
             });
    exec_->prefix_command()->footer("After the options come NAME COMMAND [ARGUMENT...].\n\n" + exec_->get_footer());
    add_flags(*exec_, flags_of_exec());

    CLI::App& attach =
        add(app_, "attach", "Connect to the streams of a service's replica", {"attach -i console"},
            [this](const Client& client) { return attach_to_service(client, names_.front(), run_flags_, replica_); });
    attach.add_option("NAME", names_, "The service")->required()->expected(1);
    attach.add_flag("-i,--interactive", flags.interactive, "Pass standard input to a service that has stdin_open");
    attach.add_flag("-t,--tty", flags.tty, "Pass every key, and the window's size, to a service that has tty");
    add_replica(attach, replica_);
  }

  void add_token_commands() {
    CLI::App& token =
        *app_.add_subcommand("token", "Create, list and remove tokens for the API over TCP")->require_subcommand(1);
    token.footer(examples({"token create --project shop ci", "token ls"}));
    CLI::App& create =
        add(token, "create", "Print a new token, this once", {"token create --read-only monitor"},
            [this](const Client& client) { return create_token(client, name_, scope_, project_, json_); });
    create.add_option("NAME", name_, "What to call it");
    create.add_flag_callback(
        "--admin", [this] { scope_ = "admin"; }, "It can do anything");
    create
        .add_flag_callback(
            "--read-only", [this] { scope_ = "read-only"; }, "It can see every project, and change nothing")
        ->excludes("--admin");
    create.add_option("--project", project_, "It can run this project, and nothing that reaches the node")
        ->type_name("NAME");
    create.add_flag("--json", json_, "Print an object");
    add_listing(token, "ls", "List tokens", "token ls", list_tokens);
    add(token, "rm", "Revoke tokens", {"token rm ci"},
        [this](const Client& client) { return remove_tokens(client, names_); })
        .add_option("NAME", names_, "Their names or ids")
        ->required();
  }

  void add_image_commands() {
    CLI::App& image = *app_.add_subcommand("image", "Import, pull, list and remove images")->require_subcommand(1);
    image.footer(examples({"image pull redis:7", "image import app.tar app:1", "image ls"}));

    CLI::App& import = add(image, "import", "Add an OCI archive or folder, a `docker save` file, or a root tar",
                           {"image import app.tar app:1", "image import - base < root.tar.gz"},
                           [this](const Client& client) { return import_image(client, file_, name_); });
    import.add_option("FILE", file_, "The file or folder, or - for standard input")->required();
    import.add_option("NAME", name_, "What to call it")->required();

    CLI::App& pull = add(image, "pull", "Fetch an image from its registry, signed in as `docker login` left you",
                         {"image pull redis:7", "image pull registry.example:5000/team/app@sha256:DIGEST"},
                         [this](const Client& client) { return pull_image(client, name_, quiet_); });
    pull.add_option("NAME", name_, "The image")->required();
    pull.add_flag("-q,--quiet", quiet_, "Show no progress");

    add_listing(image, "ls", "List images", "image ls", list_images).alias("list");
    add(image, "rm", "Remove names, and the content that no other needs", {"image rm app:1"},
        [this](const Client& client) { return remove_images(client, names_); })
        .add_option("NAME", names_, "Their names or digests")
        ->required();
    add(image, "prune", "Delete content that has no name and is not in use", {"image prune", "image prune --all"},
        [this](const Client& client) { return prune_images(client, all_); })
        .add_flag("-a,--all", all_, "Also remove every image that is not in use");

    CLI::App& sign = add(image, "sign", "Sign an image, for nodes that list the signer under trust.signers",
                         {"image sign app:1", "image sign --key release.pem app:1"},
                         [this](const Client& client) { return sign_image(client, name_, key_); });
    sign.add_option("NAME", name_, "The image")->required();
    sign.add_option("--key", key_, "An Ed25519 private key in PEM (default: the daemon's own)")->type_name("FILE");
    add(app_, "revoke", "Stop all that runs from an image or a signer's images, for good",
        {"revoke sha256:DIGEST", "revoke KEY", "revoke"},
        [this](const Client& client) { return revoke(client, names_); })
        .add_option("SUBJECT", names_, "Digests, images, or signers' keys; with none, list those that are revoked");
  }

  CLI::App* run_ = nullptr;
  CLI::App* exec_ = nullptr;
  std::string host_, project_, name_, signal_, replica_, scope_, key_;
  std::string file_ = "-";
  ComposeOptions compose_;
  ApplyFlags apply_;
  Strings names_;
  bool json_ = false;
  bool quiet_ = false;
  bool all_ = false;
  RunFlags run_flags_;
  LogFlags log_flags_;
};

}  // namespace
}  // namespace berth

int main(int argc, char** argv) try {
  berth::CommandLine command_line;
  const int code = command_line.run(argc, argv);
  std::cout.flush();
  std::quick_exit(code);  // A thread may still be waiting for input or a signal.
} catch (const std::exception& exception) {
  (void)std::fprintf(stderr, "berth: %s\n", exception.what());
  return 1;
}
