// SPDX-License-Identifier: Apache-2.0
#include "core/backends/call_guard.hpp"

#include <sys/stat.h>

#include <mutex>
#include <set>

#include "core/backends/unknown_fields.hpp"
#include "core/base/log.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

/// Enough of an argv to know it again.
struct CommandLine {
  std::string program;
  size_t arguments = 0;  ///< Their hash.

  static CommandLine of(const Json& argv) {
    CommandLine line{argv.at(0).string()};
    for (size_t index = 1; index < argv.size(); ++index)
      line.arguments = line.arguments * 31 + std::hash<std::string>()(argv.at(index).string());
    return line;
  }

  /// Putting the image's folder before the program changes no root.
  [[nodiscard]] bool runs(const CommandLine& workload) const {
    const bool is_absolute = workload.program.starts_with('/');
    return arguments == workload.arguments &&
           (program == workload.program || program.ends_with(is_absolute ? workload.program : '/' + workload.program));
  }
  bool operator==(const CommandLine&) const = default;
};

/// A keeper's working folder is "/".
bool is_the_nodes_root(const std::string& root) {
  struct stat given {};
  struct stat own {};
  return root.empty() || (::stat(('/' + root).c_str(), &given) == 0 && ::stat("/", &own) == 0 &&
                          given.st_dev == own.st_dev && given.st_ino == own.st_ino);
}

/// The confining field of a spawn request that an unknown one was meant for. It is empty if there is none.
std::string_view confinement_meant_by(const UnknownField& field) {
  const std::string name = lower(field.name);
  if (!field.parent.empty()) return {};
  for (const std::string_view known : {"root", "namespaces", "cgroup"}) {
    // The first letter, or "host" would be a misspelt root.
    const bool is_misspelt = field.meant == known && name.starts_with(known.front());
    if (is_misspelt || name.find(known == "namespaces" ? "namespace" : known) != std::string::npos) return known;
  }
  return {};
}

}  // namespace

class CallGuard::State {
 public:
  State(const Manifest& manifest, Report report) : report_(std::move(report)), claimed_(manifest.isolation) {}

  /// Whether a probe may yet claim isolation for the first time.
  bool is_undecided() {
    const std::lock_guard lock(mutex_);
    return claimed_ == Isolation::none && !probed_;
  }

  /// A backend may spawn after the call has returned, so an instance's commands are kept until it is destroyed.
  void note_command(const Json& request) {
    constexpr size_t most_commands = 64;
    CommandLine line = CommandLine::of(request["argv"]);
    const std::lock_guard lock(mutex_);
    std::vector<CommandLine>& lines = commands_[request["id"].string()];
    if (contains(lines, line)) return;
    if (lines.size() == most_commands) lines.erase(lines.begin() + 1);  // The first is that of its start.
    lines.push_back(std::move(line));
  }

  void note_reply(const std::string& operation, const Json& request, const Json& reply) {
    for (const UnknownField& field : unknown_in_reply(operation, reply)) report("the reply to " + operation, field);
    const std::lock_guard lock(mutex_);
    if (operation == operations::destroy.name) commands_.erase(request["id"].string());
    if (operation != operations::probe.name) return;
    probed_ = true;
    if (reply["isolation"].is_null()) return;
    claimed_ = std::max(claimed_, enum_from<Isolation>(reply["isolation"].string()).value_or(Isolation::none));
  }

  Result<> admit(const std::string& service, const Json& request) {
    const std::vector<UnknownField> unknown = unknown_in_request(service, request);
    const bool spawns = service == services::keeper_spawn.name || service == services::keeper_exec.name;
    if (spawns) BERTH_TRY(admit_spawn(service, request, unknown));
    for (const UnknownField& field : unknown) report("the request to " + service, field);
    return {};
  }

 private:
  Result<> admit_spawn(const std::string& service, const Json& request, const std::vector<UnknownField>& unknown) {
    std::unique_lock lock(mutex_);
    const Isolation claimed = claimed_;
    if (claimed == Isolation::none) return {};
    const bool is_workload = runs_a_workload(request);
    lock.unlock();
    const std::string slip = slip_in_spawn(request, unknown, is_workload);
    if (slip.empty()) return {};
    const std::string why = cat(service, " is refused, since the backend claims isolation ", name_of(claimed), slip);
    report_once(why, {});
    return invalid(why);
  }

  static std::string slip_in_spawn(const Json& request, const std::vector<UnknownField>& unknown, bool is_workload) {
    const auto lacks = [&request](std::string_view field) {
      const Json& given = request[field];
      return field == "root" ? is_the_nodes_root(given.string()) : !given.descriptor() && given.size() == 0;
    };
    for (const UnknownField& field : unknown) {
      if (const std::string_view meant = confinement_meant_by(field); !meant.empty() && lacks(meant))
        return cat(" and the request has the unknown field ", quote(field.name), " (did you mean ", quote(meant), "?)");
    }
    if (!is_workload || !lacks("root")) return {};
    return cat(" and the workload would run on the node's own files: ",
               request["root"].string().empty() ? "the request has no \"root\"" : "its \"root\" is the node's");
  }

  /// Under the lock.
  [[nodiscard]] bool runs_a_workload(const Json& request) const {
    // Such a launcher's argv is only what it is told.
    if (request["program"].descriptor() && request["reports"].boolean()) return false;
    const CommandLine line = CommandLine::of(request["argv"]);
    const auto has_it = [&line](const auto& instance) {
      return std::ranges::any_of(instance.second, [&line](const CommandLine& it) { return line.runs(it); });
    };
    // keeper.exec takes any id.
    const auto own = commands_.find(request["id"].string());
    return own != commands_.end() ? has_it(*own) : std::ranges::any_of(commands_, has_it);
  }

  void report(const std::string& document, const UnknownField& field) {
    report_once(cat(document, " has the unknown field ", quote(field.parent + field.name),
                    field.meant.empty() ? "" : suggestion(field.name, {field.meant}), ", which the host ignores"),
                field.name);
  }

  void report_once(const std::string& slip, const std::string& field) {
    constexpr size_t most_reports = 200;  // For a backend that makes names up as it goes.
    std::unique_lock lock(mutex_);
    if (reported_.size() >= most_reports || !reported_.insert(slip).second) return;
    lock.unlock();
    report_(slip, field);
  }

  const Report report_;
  std::mutex mutex_;
  Isolation claimed_;  ///< The strongest that the manifest or any probe has given.
  bool probed_ = false;
  std::map<std::string, std::vector<CommandLine>> commands_;  ///< By instance.
  std::set<std::string> reported_;
};

class CallGuard::GuardedPlugin : public Plugin {
 public:
  GuardedPlugin(std::unique_ptr<Plugin> plugin, std::shared_ptr<State> state)
      : plugin_(std::move(plugin)), state_(std::move(state)) {}

  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    if (operation == operations::start.name || operation == operations::exec.name) {
      // Work can overtake the first probe, after a restart or a reload.
      if (state_->is_undecided()) BERTH_TRY(call(operations::probe.name, Json::object(), deadline));
      state_->note_command(request);
    }
    auto reply = plugin_->call(operation, request, deadline);
    if (reply) state_->note_reply(operation, request, *reply);
    return reply;
  }

  void give_up() override { plugin_->give_up(); }
  std::optional<Effort> effort() override { return plugin_->effort(); }

 private:
  const std::unique_ptr<Plugin> plugin_;
  const std::shared_ptr<State> state_;
};

CallGuard::CallGuard(const Manifest& manifest)
    : CallGuard(manifest, [name = manifest.name](const std::string& slip, const std::string& /*field*/) {
        log::warning("backend ", name, ": ", slip);
      }) {}

CallGuard::CallGuard(const Manifest& manifest, Report report)
    : state_(std::make_shared<State>(manifest, std::move(report))) {}

std::unique_ptr<Plugin> CallGuard::of_operations(std::unique_ptr<Plugin> plugin) const {
  return std::make_unique<GuardedPlugin>(std::move(plugin), state_);
}

NamedCall CallGuard::of_services(NamedCall services) const {
  return [state = state_, serve = std::move(services)](const std::string& name, const Json& request,
                                                       const Deadline& deadline) -> Result<Json> {
    BERTH_TRY(state->admit(name, request));
    return serve(name, request, deadline);
  };
}

}  // namespace berth::backends
