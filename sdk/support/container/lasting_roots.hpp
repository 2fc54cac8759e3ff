// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

namespace berth::container {

/// A folder for each root that outlasts its instances, for a backend whose instances have keepers. Any thread.
///
/// Nothing here is synced. A workload's first fsync commits the folders above its file too, and until then there is
/// nothing to lose.
class LastingRoots {
 public:
  LastingRoots(Host host, std::string folder) : host_(host), folder_(std::move(folder)) {}

  /// Gives the request's root to its instance, and returns the root's folder, which is made if it is missing.
  Result<std::string> take(const Call& call, const StartRequest& request) const;
  Result<RootListReply> list() const;
  /// A root whose removal was cut short stays listed.
  Result<Nothing> remove(const Call& call, const RootRef& root) const;
  /// Whether or not it exists.
  Result<std::string> folder_of(const std::string& root) const;
  /// The id of the instance that was last given it, if any.
  [[nodiscard]] std::string last_instance(const std::string& root) const;

 private:
  /// Fails if the root's last instance has not ended.
  Result<std::string> folder_if_free(const Call& call, const std::string& root) const;

  Host host_;
  std::string folder_;
};

}  // namespace berth::container
