// The command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <cstdlib>

#include "core/model/node_config.hpp"
#include "hosts/berth/commands.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int exit_usage = 2;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "berth " BERTH_VERSION);
    app_.add_option("-H,--host", host_, "The node's socket")->envname("BERTH_HOST")->type_name("unix://PATH");
    app_.add_option("-p,--project", project_, "Act in this project only")->type_name("NAME");
    app_.require_subcommand(1);
    app_.footer(examples({"image import redis.tar redis", "run redis redis-server --version", "run --help"}));
    add_run();
    add_job_commands();
    add_image_commands();
    add_listing(app_, "backends", "List the node's backends, and say why any is not ready", "backends", list_backends);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& asked) {
      return app_.exit(asked);
    } catch (const CLI::ParseError& error) {
      return refuse(error);
    }
    const auto client = Client::at(host_, project_);
    const Exit exit = client ? action_(*client) : client.error();
    if (exit) return *exit;
    complain(exit.error().message);
    return run_->parsed() ? exit_launch_failed : 1;
  }

 private:
  using Action = std::function<Exit(const Client&)>;

  static std::string examples(const Strings& lines) { return cat("Examples:\n  berth ", join(lines, "\n  berth ")); }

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
      problem = cat("unknown flag ", quote(extra[0]));
    } else if (!commands.empty() && error.get_name() == "RequiredError") {
      problem = extra.empty() ? cat("name a command: ", join(commands))
                              : cat("unknown command ", quote(extra[0]), suggestion(extra[0], commands));
    }
    complain(cat(problem, "; see `", path, " --help`"));
    return run_->parsed() ? exit_launch_failed : exit_usage;
  }

  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses,
                Action action) {
    CLI::App* command = parent.add_subcommand(name, purpose)->footer(examples(uses));
    return *command->callback([this, action = std::move(action)] { action_ = action; });
  }

  CLI::App& add_listing(CLI::App& parent, const std::string& name, const std::string& purpose, const std::string& use,
                        Exit (*list)(const Client&, bool)) {
    CLI::App& command = add(parent, name, purpose, {use, use + " --json"},
                            [this, list](const Client& client) { return list(client, json_); });
    command.add_flag("--json", json_, "Print an array of objects");
    return command;
  }

  void add_run() {
    RunFlags& flags = run_flags_;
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
    const auto value = [this](const char* name, auto& target, const char* type, const char* meaning) {
      return run_->add_option(name, target, meaning)->type_name(type)->allow_extra_args(false);
    };
    run_->add_flag("-d,--detach", flags.detach, "Print the job's id once it has started, and leave it running");
    run_->add_flag("-i,--interactive", flags.interactive, "Pass standard input to the job");
    run_->add_flag("-t,--tty", flags.tty, "Give the job a terminal");
    run_->add_flag("-q,--quiet", flags.quiet, "Show no progress while pulling");
    run_->add_flag("--rm")->description("Remove the job's files when it ends, which is always done");
    run_->add_flag("--read-only", flags.read_only, "Make the root file system read-only");
    value("--backend", flags.backend, "NAME", "Run on this backend");
    value("--isolation", flags.isolation, "CLASS", "At least none, container, sandbox or vm");
    value("--options", flags.options, "JSON", "Settings of the backend's own");
    value("--network", flags.network, "MODE", "default, none or host");
    value("--timeout", flags.timeout, "TIME", "Stop the job after this long, such as 90s");
    value("--pull", flags.pull, "WHEN", "When to pull the image")->check(CLI::IsMember({"missing", "always", "never"}));
    value("-e,--env", flags.env, "NAME[=VALUE]", "Set a variable, or pass yours on");
    value("--env-file", flags.env_files, "FILE", "Read variables from a file");
    value("-v,--volume", flags.volumes, "SOURCE:TARGET[:ro]", "Mount a file or folder of the node");
    value("--tmpfs", flags.tmpfs, "TARGET[:OPTIONS]", "Mount an empty folder in memory");
    value("--device", flags.devices, "SOURCE[:TARGET][:rwm]", "Allow a device of the node");
    value("-u,--user", flags.user, "USER[:GROUP]", "Run as this user, by name or number");
    value("-w,--workdir", flags.working_dir, "FOLDER", "Start in this folder");
    value("-h,--hostname", flags.hostname, "NAME", "The job's host name");
    value("-m,--memory", flags.memory, "SIZE", "Limit memory, such as 256m");
    value("--cpus", flags.cpus, "CORES", "Limit processor time, such as 0.5");
    value("--pids-limit", flags.pids_limit, "N", "Limit processes and threads; -1 for none");
    value("--shm-size", flags.shm_size, "SIZE", "The size of /dev/shm");
    value("--ulimit", flags.ulimits, "NAME=SOFT[:HARD]", "Set a resource limit, such as nofile");
    value("--cap-add", flags.cap_add, "NAME", "Add a capability");
    value("--cap-drop", flags.cap_drop, "NAME", "Drop a capability, or ALL");
    value("--stop-signal", flags.stop_signal, "SIGNAL", "The signal that asks the job to stop");
    value("--stop-timeout", flags.stop_timeout, "TIME", "How long it may take to stop (default 10s)");
    run_->add_option_function<std::string>(
            "--entrypoint", [&flags](const std::string& program) { flags.entrypoint = program; },
            "Replace the image's entrypoint, and drop its command")
        ->type_name("PROGRAM");
  }

  void add_job_commands() {
    add_listing(app_, "jobs", "List jobs, oldest first", "jobs", list_jobs);

    CLI::App& logs = add(app_, "logs", "Print a job's output", {"logs 3f9a", "logs -f --tail 20 3f9a"},
                         [this](const Client& client) { return show_logs(client, log_flags_); });
    logs.add_option("JOB", log_flags_.id, "Its id, or the start of it")->required();
    logs.add_flag("-f,--follow", log_flags_.follow, "Go on until the job ends");
    logs.add_option("-n,--tail", log_flags_.tail, "Begin this many lines from the end")->type_name("N");
    logs.add_option("--since", log_flags_.since, "Begin at this time, such as 10m or 2026-01-31T09:30:00Z")
        ->type_name("TIME");

    CLI::App& abort =
        add(app_, "abort", "Stop jobs, and wait until they have ended", {"abort 3f9a", "abort -s KILL 3f9a"},
            [this](const Client& client) { return abort_jobs(client, names_, signal_); });
    abort.add_option("JOB", names_, "Their ids")->required();
    abort.add_option("-s,--signal", signal_, "Send this instead of the job's stop signal")->type_name("SIGNAL");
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
  }

  CLI::App app_{"Runs jobs on a berth node.", "berth"};
  CLI::App* run_ = nullptr;
  Action action_;
  std::string host_ = cat("unix://", default_socket);
  std::string project_, file_, name_, signal_;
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
  berth::fill_standard_streams();
  berth::CommandLine command_line;
  const int code = command_line.run(argc, argv);
  std::cout.flush();
  std::quick_exit(code);  // A thread may still be waiting for input or a signal.
} catch (const std::exception& exception) {
  (void)std::fprintf(stderr, "berth: %s\n", exception.what());
  return 1;
}
