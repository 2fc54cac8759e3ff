// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/backends/plugin.hpp"
#include "core/model/backend_status.hpp"

namespace berth::checker {

/// The backend under test, and what every case of one run shares.
struct BackendUnderTest {
  std::string library;
  backends::PluginDescription description;
  std::string name;  ///< To open it under.
  RawJson settings;
  std::string helper_dir;
  std::string manual;  ///< The folder of the pages that state the rules.
  std::string folder;  ///< Stands for a node's data folder.
  /// The owner's id. Every instance and volume of the run begins with it, and no other is ever removed.
  std::string owner;
  std::chrono::seconds timeout{};
  bool has_built_in_image = true;
  bool trace = false;

  // These differ from case to case.
  Hosting hosting = Hosting::daemon;
  int round = 0;

  /// An empty folder of the node's, to which links in the built-in image lead.
  [[nodiscard]] std::string outside() const { return folder + "/outside"; }

  /// For a case that runs under a debugger. The timeout goes apart.
  void fields(auto& field) {
    BERTH_FIELDS(field.required, library, description, name, helper_dir, folder, owner, has_built_in_image, trace,
                 hosting, round);
    field.optional("settings", settings);
  }
};

// The system codes of the errors that are no failure.
inline constexpr int skip_code = -1;          ///< The case cannot run.
inline constexpr int unclaimed_code = -2;     ///< It is not for this backend.
inline constexpr int missing_step_code = -3;  ///< The workload does not know one of its steps.
inline constexpr int flag_code = -4;          ///< It found something that is allowed, but that an operator should know.

Error skip(const auto&... why) { return {Status::unsupported, cat(why...), skip_code}; }
inline Error unclaimed() { return {Status::unsupported, "the backend does not claim this", unclaimed_code}; }
Error flag(const auto&... what) { return {Status::unsupported, cat(what...), flag_code}; }
Error broken(const auto&... what) { return fail(Status::failed, what...); }

Result<> expect(bool holds, const auto&... otherwise) { return holds ? Result<>() : broken(otherwise...); }

}  // namespace berth::checker
