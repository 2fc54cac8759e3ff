// SPDX-License-Identifier: Apache-2.0
// What a Dockerfile asks for, with every variable filled in: stages, and their steps.
#pragma once

#include <variant>

#include "core/model/protocol/build.hpp"
#include "support/json.hpp"

namespace berth::build {

/// Where files come from: an earlier stage of the plan, or else a context. The main one has no name.
struct Origin {
  std::optional<size_t> stage;
  std::string context;
};

enum class MountType { bind, cache, tmpfs, secret, ssh };
constexpr std::array<std::string_view, 5> names(MountType /*tag*/) {
  return {"bind", "cache", "tmpfs", "secret", "ssh"};
}

enum class Sharing { shared, locked, own };
constexpr std::array<std::string_view, 3> names(Sharing /*tag*/) { return {"shared", "locked", "private"}; }

struct Mount {
  MountType type = MountType::bind;
  std::string target;  ///< A secret that is only a variable has none.
  std::string from;
  std::string source;
  std::optional<Origin> origin;  ///< What a bind shows, or a new cache begins with.
  std::string id;
  bool read_only = false;
  bool required = false;
  Sharing sharing = Sharing::shared;
  std::string variable;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t bytes = 0;

  // Here and below, these are what a step's key in the cache is made of, beside the files that it reads.
  void fields(auto& field) {
    BERTH_FIELDS(field.optional, type, target, source, id, read_only, variable, mode, uid, gid, bytes);
  }
};

struct InlineFile {
  std::string name;
  std::string content;

  void fields(auto& field) { BERTH_FIELDS(field.optional, name, content); }
};

struct RunStep {
  Strings argv;
  Strings env;
  std::string user;
  std::string working_dir;
  std::string network;  ///< As in BuildRequest.
  std::vector<Mount> mounts;
  std::optional<InlineFile> script;  ///< A program, by its path.

  void fields(auto& field) { BERTH_FIELDS(field.optional, argv, env, user, working_dir, network, mounts, script); }
};

struct GitSource {
  std::string repository;
  std::string ref;
  std::string folder;
  bool keeps_git_dir = false;
};

/// One source of a COPY or an ADD. It is a path, unless it is one of the others.
struct CopySource {
  std::string path;
  std::optional<InlineFile> text;
  std::string url;
  std::optional<GitSource> git;
};

struct CopyStep {
  Origin origin;
  std::vector<CopySource> sources;
  std::string destination;  ///< Absolute. It ends with a slash if it must be a folder.
  std::string owner;
  std::string mode;
  std::string checksum;
  Strings excludes;
  bool link = false;
  bool parents = false;
  bool unpacks_files = false;
  bool unpacks_downloads = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, destination, owner, mode, link, parents, unpacks_files, unpacks_downloads);
  }
};

/// Makes a WORKDIR.
struct FolderStep {
  std::string path;
  std::string owner;

  void fields(auto& field) { BERTH_FIELDS(field.optional, path, owner); }
};

struct Step {
  std::string place;  ///< FILE:LINE.
  std::string text;
  std::string history;
  std::variant<std::monostate, RunStep, CopyStep, FolderStep> work;  ///< None if it changes only settings.
};

struct Stage {
  std::string name;
  std::string place;
  std::string text;  ///< Its FROM.
  /// It begins with an earlier stage, or with the image of that digest, or else with nothing.
  std::optional<size_t> parent;
  std::string image;
  std::string platform;
  std::vector<Step> steps;
  Json settings;  ///< After its last step.
  std::string author;
  bool no_cache = false;
};

struct Plan {
  /// Only those that the target needs. Each comes after all that it uses, and so the target is the last.
  std::vector<Stage> stages;
  std::map<std::string, Strings> context_paths;  ///< By context, the paths and patterns that are read from it.
  std::optional<int64_t> epoch;                  ///< SOURCE_DATE_EPOCH.
  Strings proxy_env;                             ///< For each RUN, but for no key and no history.
};

}  // namespace berth::build
