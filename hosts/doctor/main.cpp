// SPDX-License-Identifier: Apache-2.0
// berth-doctor table|json FILE: what `berth doctor` runs. An empty FILE is the node's usual one, if it has any.
#include <csignal>

#include "core/base/log.hpp"
#include "core/base/table.hpp"
#include "core/config/daemon/node_file.hpp"
#include "core/node/node.hpp"
#include "hosts/doctor/diagnosis.hpp"
#include "hosts/doctor/kernel_features.hpp"
#include "hosts/doctor/traffic.hpp"
#include "support/helper_programs.hpp"

namespace berth::doctor {
namespace {

using Diagnoses = std::vector<Diagnosis>;

/// One that is away is a problem only if the node is set to rely on it, or has no other.
Diagnosis judge(const BackendStatus& backend, const ComputeConfig& config, bool any_is_ready) {
  const std::string check = "backend " + backend.name;
  if (backend.state == BackendState::ready) return {check, Severity::ok, "the backend is ready"};
  if (backend.state == BackendState::disabled) return {check, Severity::skipped, backend.reason};
  const bool matters =
      !any_is_ready || backend.name == config.default_backend || backend.state == BackendState::rejected;
  return {check, matters ? Severity::problem : Severity::warning,
          backend.state == BackendState::probing ? "the backend's probe is slow" : backend.reason,
          backend.remedy.empty() ? "see to its settings, or leave it out of compute.allow" : backend.remedy};
}

Result<Diagnoses> examine_backends(const NodeConfig& config) {
  const auto backends = BERTH_TRY(node::check_node(config, {BERTH_TRY(helper_folder())}));
  const bool any_is_ready = std::ranges::count(backends, BackendState::ready, &BackendStatus::state) > 0;
  Diagnoses found;
  for (const BackendStatus& backend : backends) found.push_back(judge(backend, *config.compute, any_is_ready));
  return found;
}

Diagnoses examine(const std::string& given) {
  const std::string path = given.empty() ? std::string(config::default_node_file) : given;
  const bool has_file = !given.empty() || exists(path);
  const auto config = has_file ? config::load_node_config(path) : NodeConfig{.compute = ComputeConfig{}};
  if (!config)
    return {{"file", Severity::problem, config.error().message,
             "correct it, and run this again; a controller's file is for `berth-controller --check`"}};
  if (!config->compute)
    return {
        {"file", Severity::problem, path + " has no compute section, so the node runs nothing", "add `compute: {}`"}};

  Diagnoses found{has_file
                      ? Diagnosis{"file", Severity::ok, path + " is valid"}
                      : Diagnosis{"file", Severity::warning, cat("there is no ", path, ", so every default is assumed"),
                                  "write one that holds `compute: {}`"}};
  const auto backends = examine_backends(*config);
  if (backends) found.insert(found.end(), backends->begin(), backends->end());
  if (!backends)
    found.push_back(
        {"start-up", Severity::problem, backends.error().message, "mend that; until then berthd cannot start"});
  std::ranges::copy(examine_traffic(*config->compute), std::back_inserter(found));
  found.insert(found.end(),
               {examine_port_53(*config->compute), examine_subnet(*config->compute), examine_disk(config->data_dir)});
  std::ranges::copy(examine_kernel(*config), std::back_inserter(found));
  return found;
}

std::string as_table(const Diagnoses& found) {
  const Strings lines = split(
      format_table(to_json(found), {column("CHECK", "check"), column("STATUS", "status"), column("DETAIL", "detail")}),
      '\n');
  const std::string indent(lines[0].find("DETAIL"), ' ');
  std::string table = lines[0] + '\n';
  for (size_t i = 0; i < found.size(); ++i) {
    table += lines[i + 1] + '\n';
    if (!found[i].remedy.empty()) table += cat(indent, "remedy: ", printable(found[i].remedy), '\n');
  }
  return table;
}

}  // namespace
}  // namespace berth::doctor

int main(int argc, char** argv) {
  using namespace berth;
  const Strings arguments(argv + 1, argv + argc);
  if (arguments == Strings{"--version"}) return write_all(STDOUT_FILENO, "berth-doctor " BERTH_VERSION "\n") ? 0 : 1;
  if (arguments.size() != 2) return write_all(STDERR_FILENO, "berth-doctor is started by `berth doctor`\n") ? 2 : 1;
  (void)std::signal(SIGPIPE, SIG_IGN);
  log::set_level(LogLevel::error);
  const auto found = doctor::examine(arguments[1]);
  const auto written =
      write_all(STDOUT_FILENO, arguments[0] == "json" ? to_json(found).indented() : doctor::as_table(found));
  const bool sound = std::ranges::count(found, doctor::Severity::problem, &doctor::Diagnosis::status) == 0;
  std::quick_exit(written && sound ? 0 : 1);  // A probe may still be stuck.
}
