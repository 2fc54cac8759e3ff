// SPDX-License-Identifier: Apache-2.0
// Compose files, read as Docker Compose reads them.
#pragma once

#include "core/config/yaml.hpp"
#include "core/model/protocol/build.hpp"
#include "core/model/service.hpp"
#include "support/json.hpp"

namespace berth::config {

inline constexpr Cause no_compose_file{"no_compose_file"};

struct ComposeOptions {
  Strings files;  ///< None: $COMPOSE_FILE, or else the usual names in `folder` or above it.
  std::string folder = ".";
  std::string project;
  Strings profiles;
  Strings env_files;  ///< In place of .env.
  StringMap environment;
};

/// Merged, interpolated, and in long form throughout.
struct ComposeProject {
  std::string name;
  Yaml document;
  Strings inactive;  ///< Services that were left out for their profiles.
  StringMap variables;
  StringMap included_values;  ///< By the place of a secret's or config's `environment`, its value in an included file.
  Strings warnings;
};

/// Reads any valid file, whether or not berth can run it.
Result<ComposeProject> load_compose(const ComposeOptions& options);

/// The name that load_compose() would give, from no more of the files than that takes. Empty if no variable gives one
/// and there is no file.
Result<std::string> find_project_name(const ComposeOptions& options);

/// In the shape of `docker compose config --format json`.
Json compose_json(const ComposeProject& project);
/// Block YAML, with every string quoted.
std::string as_yaml(const Json& json);

/// A build, as a command line or a service's `build` describes it on the client's machine.
struct BuildSpec {
  BuildRequest request;  ///< Its Dockerfile, contexts, secrets and agents are still to be filled in from the rest.
  std::string context;   ///< A folder, or a git repository's address.
  /// Relative to the context, or absolute. Empty for the usual one, or if the request has the text.
  std::string dockerfile;
  StringMap contexts;  ///< Each is like `context`, or is docker-image://NAME or service:NAME.
  std::map<std::string, Result<std::string>> secrets;  ///< One that cannot be read matters only if there is a build.
  StringMap agents;                                    ///< By id, their sockets. An empty one is $SSH_AUTH_SOCK.
  bool may_be_pulled = false;                          ///< Its service names its image.
};

struct RunnableProject {
  ProjectSpec spec;
  StringMap pull_policies;                  ///< By service: missing, always, never or build.
  std::map<std::string, BuildSpec> builds;  ///< By service.
  Strings warnings;
};

/// Refuses, by name and line, whatever berth cannot honour: the error has a line for each such key. Reads the files of
/// secrets and configs.
Result<RunnableProject> runnable(const ComposeProject& project);

}  // namespace berth::config
