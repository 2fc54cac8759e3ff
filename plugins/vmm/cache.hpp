// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/start.hpp>
#include <functional>
#include <mutex>

namespace berth::vmm {

/// A folder of files that take a while to make. Each is there whole or not at all, across a power cut too. Any thread.
class Cache {
 public:
  /// Clears away what an interrupted making left.
  explicit Cache(std::string folder);

  /// Opens it, having `make` write it at the given path if it is missing. Callers for one name wait for each other.
  Result<Fd> open(const std::string& name, const Deadline& deadline,
                  const std::function<Result<>(const std::string& path)>& make);
  /// Removes the others. A guest that has one open keeps it.
  void keep_only(const std::function<bool(const std::string& name)>& wanted) const;

  /// Renames a finished file into place, durably. It never replaces one.
  static Result<> publish(const std::string& temporary, const std::string& path);

 private:
  std::string folder_;
  std::mutex mutex_;
  Strings making_;
};

}  // namespace berth::vmm
