// SPDX-License-Identifier: Apache-2.0
// The commands that only berth-cli has.
#pragma once

#include "core/base/table.hpp"
#include "core/config/compose/compose.hpp"
#include "hosts/berth/command.hpp"

namespace berth {

Exit reload_backends(const Client& client);
Exit list_backends(const Client& client, bool json);
Exit list_images(const Client& client, bool json);
Exit list_jobs(const Client& client, bool json);
Exit list_scopes(const Client& client, bool json);
Exit list_replicas(const Client& client, bool json);
/// Without names, of every service.
Exit list_stats(const Client& client, const Strings& names, bool json);
Exit list_tokens(const Client& client, bool json);

// Each declares a family of commands.
void add_build_commands(const Command& berth);
void add_image_commands(const Command& berth);
void add_login_commands(const Command& berth);

struct ApplyFlags {
  bool wait = false;
  bool dry_run = false;
  bool remove_orphans = false;
  bool json = false;
  bool build = false;
  bool no_build = false;
  bool detach = false;
  std::string wait_timeout = "0";
  std::string pull;  ///< In place of each service's own policy.
};

Exit show_config(const config::ComposeOptions& options, bool json);
Exit apply_project(const Client& client, const config::ComposeOptions& options, const ApplyFlags& flags);
Exit show_history(const Client& client, const config::ComposeOptions& options, bool json);
/// With `revision` at zero, to the one before the last.
Exit roll_back(const Client& client, const config::ComposeOptions& options, int64_t revision, const ApplyFlags& flags);
Exit take_down(const Client& client, const config::ComposeOptions& options, bool with_volumes);
Exit command_services(const Client& client, std::string_view method, std::string_view action, const Strings& names,
                      const std::string& replica);

struct ResourceFlags {
  std::string name;
  Strings names;
  Strings labels;
  Strings options;
  std::string file = "-";
  std::string backend;
  std::string pause_limit;
  std::string node;  ///< Empty is whichever has the volume.
  Strings subnets;
  Strings gateways;
  Strings ip_ranges;
  bool ipv6 = false;
  bool internal = false;
  bool force = false;
  bool json = false;
  bool quiet = false;
};

/// A job that names a volume belongs to the current project.
Exit run_job_here(const Client& client, RunFlags flags);
Exit create_volume(const Client& client, const ResourceFlags& flags);
Exit list_volumes(const Client& client, const ResourceFlags& flags);
Exit remove_volumes(const Client& client, const ResourceFlags& flags);
Exit import_volume(const Client& client, const ResourceFlags& flags);
Exit export_volume(const Client& client, const ResourceFlags& flags);

Exit create_network(const Client& client, const ResourceFlags& flags);
Exit list_networks(const Client& client, const ResourceFlags& flags);
Exit remove_networks(const Client& client, const ResourceFlags& flags);

Exit create_token(const Client& client, const std::string& name, const std::string& scope, const std::string& project,
                  const std::string& lifetime, bool json);
Exit remove_tokens(const Client& client, const Strings& names);

Exit list_nodes(const Client& client, bool json, bool refresh);
Exit add_node(const Client& client, const std::string& address, const std::string& key, const std::string& tier);
Exit change_nodes(const Client& client, const Strings& names, const Json& change);
Exit remove_nodes(const Client& client, const Strings& names, bool force);
Exit sweep_node(const Client& client, const std::string& name);
Exit administer_node(const Client& client, const std::string& name, const std::string& action);
Exit show_instance(const Client& client, const std::string& id, bool json);
Exit command_instances(const Client& client, const Strings& ids, const std::string& action);
/// With `tail` at zero, all of it.
Exit list_audit(const Client& client, bool json, int64_t tail);
Exit verify_audit(const Client& client, bool json, int64_t since);

/// Writes the folder `name`, and says what to do next.
Exit new_plugin(const std::string& name, const std::string& language);

Exit show_rows(const Json& rows, bool json, std::vector<Column> columns);
/// How long ago a time in milliseconds was.
Column age(std::string heading, std::string key);
Column yes_or_no(std::string heading, const char* key);
/// For an array of strings.
Column joined(std::string heading, const char* key, const char* separator);
/// Makes the request once for each name, which goes between `folder` and `rest` in the path.
Exit call_each(const Client& client, std::string_view method, const std::string& folder, const Strings& names,
               std::string_view rest = {}, const Query& query = {}, const Json& body = {});

}  // namespace berth
