// Only main.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include "hosts/berth/local_commands.hpp"
#include "hosts/berth/manual.hpp"
#include "hosts/berth/resource_table.hpp"

namespace berth {

/// The commands that need no daemon.
class LocalTable : protected ResourceTable {
 protected:
  void add_local_commands() {
    CLI::App& plugin = *app_.add_subcommand("plugin", "Write and check backends")->require_subcommand(1);
    plugin.footer(examples({"plugin new mine", "plugin check mine/build/libbackend_mine.so"}));
    CLI::App& fresh = add_local(plugin, "new", "Write a folder that builds a working backend, and its Debian package",
                                {"plugin new mine --lang cpp"}, [this] { return new_plugin(plugin_name_, language_); });
    fresh.add_option("NAME", plugin_name_, "What to call it")->required();
    fresh.add_option("--lang", language_, "Its language (default c)")->check(CLI::IsMember({"c", "cpp"}));
    add_check(plugin);

    CLI::App& doctor = add_local(
        app_, "doctor", "Say what on this machine would hinder a node, and what to do about it",
        {"doctor", "doctor --config berthd.yaml --json"}, [this] { return run_doctor(node_file_, doctor_json_); });
    doctor.add_option("-c,--config", node_file_, "The node's file (default /etc/berth/berthd.yaml)")->type_name("FILE");
    doctor.add_flag("--json", doctor_json_, "Print an array of objects");
  }

  /// `berth __man` and `berth __complete WORD...` are for the build and for shells.
  std::optional<std::string> describe_self(const Strings& arguments) const {
    if (arguments == Strings{"__man"}) return man_page(entry_of(app_));
    if (arguments.empty() || arguments[0] != "__complete") return std::nullopt;
    const Strings offers = completions(entry_of(app_), {arguments.begin() + 1, arguments.end()});
    return offers.empty() ? "" : join(offers, "\n") + '\n';
  }

  std::function<Exit()> local_action_;

 private:
  CLI::App& add_local(CLI::App& parent, const std::string& name, const std::string& purpose, const Strings& uses,
                      std::function<Exit()> action) {
    return *parent.add_subcommand(name, purpose)->footer(examples(uses))->callback([this, action = std::move(action)] {
      local_action_ = action;
    });
  }

  void add_check(CLI::App& plugin) {
    CLI::App& check =
        add_local(plugin, "check", "Run the conformance suite on a backend",
                  {"plugin check build/libbackend_mine.so",
                   "plugin check --case feature --settings '{level: 3}' --junit report.xml libbackend_mine.so"},
                  [this] { return check_plugin(check_); });
    check.footer(check.get_footer() +
                 "\n\nExit codes: 0 it conforms, 1 a case failed, 2 bad usage, 3 no workload could be run.");
    check.add_option("LIBRARY", check_.library, "The libbackend_NAME.so")->required();
    check.add_option("--settings", check_.settings, "The backend's settings, as in the node's file")->type_name("YAML");
    check.add_option("--image", check_.image, "Another test workload, in any file that `image import` reads")
        ->type_name("FILE");
    check.add_option("--case", check_.cases, "Only this case, or this group of cases")
        ->type_name("NAME")
        ->allow_extra_args(false);
    check.add_option("--hosting", check_.hosting, "Only in this mode")->check(CLI::IsMember({"daemon", "process"}));
    check.add_option("--patience", check_.patience_seconds, "How long any one step may take (default 20)")
        ->type_name("SECONDS")
        ->check(CLI::Range(1, 3600).description(""));
    check.add_option("--format", check_.format, "What to print")->check(CLI::IsMember({"table", "json", "junit"}));
    check
        .add_flag_callback(
            "--json", [this] { check_.format = "json"; }, "The same as --format json")
        ->excludes("--format");
    check.add_option("--junit", check_.junit_file, "Also write a JUnit report")->type_name("FILE");
  }

  static OptionEntry entry_of(const CLI::Option& option) {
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

  static CommandEntry entry_of(const CLI::App& app) {
    CommandEntry entry{app.get_name(), app.get_description(), app.get_footer()};
    for (const CLI::Option* option : app.get_options()) {
      if (option != app.get_help_ptr() || app.get_parent() == nullptr) entry.options.push_back(entry_of(*option));
    }
    for (const CLI::App* command : app.get_subcommands({})) entry.commands.push_back(entry_of(*command));
    return entry;
  }

  std::string plugin_name_;
  std::string language_ = "c";
  CheckOrder check_;
  std::string node_file_;
  bool doctor_json_ = false;
};

}  // namespace berth
