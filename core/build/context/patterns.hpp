// SPDX-License-Identifier: Apache-2.0
// The patterns of .dockerignore and of --exclude. Paths are relative, as clean_path() gives them.
#pragma once

#include <berth/start.hpp>

namespace berth::build {

/// Whether one name matches a pattern with *, ? and [...].
bool matches_name(const std::string& pattern, const std::string& name);
bool has_wildcard(std::string_view pattern);

/// Which paths are left out. The last pattern that matches a path, or a folder above it, decides. One that begins with
/// `!` lets it in again, and `**` stands for any number of folders.
class PathFilter {
 public:
  static Result<PathFilter> of(const Strings& patterns);
  /// An error begins with NAME:LINE. Here an exception with a wildcard reaches into a folder that is left out only if
  /// that was by `*` or `**` alone. So `!**/README.md` does not bring back a part of `node_modules`.
  static Result<PathFilter> from_ignore_file(std::string_view text, const std::string& name);

  [[nodiscard]] bool excludes(const std::string& path) const;
  /// Whether something in a folder that is left out could be let in again.
  [[nodiscard]] bool may_admit_below(const std::string& folder) const;
  /// Whether an exception spells out a path through that folder.
  [[nodiscard]] bool names_below(const std::string& folder) const;

 private:
  struct Rule {
    Strings parts;
    bool admits = false;
  };

  Result<> add(std::string_view pattern);

  /// The last that matches.
  [[nodiscard]] const Rule* rule_for(const Strings& names) const;

  std::vector<Rule> rules_;
  bool is_ignore_file_ = false;
};

}  // namespace berth::build
