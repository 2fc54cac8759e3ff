#pragma once

#include "core/backends/plugin.hpp"
#include "core/model/backend_status.hpp"

namespace berth::checker {

/// The backend under test, and what every case of one run shares.
struct BackendUnderTest {
  std::string library;
  backends::PluginDescription description;
  RawJson settings;
  std::string helper_dir;
  std::string manual;  ///< The folder of the pages that state the rules.
  std::string folder;  ///< Stands for a node's data folder.
  /// The owner's id. Every instance and volume of the run begins with it, and no other is ever removed.
  std::string owner;
  std::chrono::seconds timeout{};
  bool has_built_in_image = true;

  // These differ from case to case.
  Hosting hosting = Hosting::daemon;
  int round = 0;

  /// An empty folder of the node's, to which links in the built-in image lead.
  [[nodiscard]] std::string outside() const { return folder + "/outside"; }
};

/// The system codes of errors which say only that a case cannot run, or is not for this backend.
inline constexpr int skip_code = -1;
inline constexpr int unclaimed_code = -2;

Error skip(const auto&... why) { return {Status::unsupported, cat(why...), skip_code}; }
inline Error unclaimed() { return {Status::unsupported, "the backend does not claim this", unclaimed_code}; }
Error broken(const auto&... what) { return fail(Status::failed, what...); }

Result<> expect(bool holds, const auto&... otherwise) { return holds ? Result<>() : broken(otherwise...); }

}  // namespace berth::checker
