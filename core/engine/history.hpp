// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <deque>
#include <mutex>

#include "core/images/images.hpp"
#include "core/model/revision.hpp"

namespace berth::engine {

/// Each project's last revisions, and the images of the latest few. Any thread, but one at a time for a project.
class History {
 public:
  static constexpr size_t kept_revisions = 10;
  static constexpr size_t revisions_with_images = 5;

  History(store::Store& store, images::Images& images) : store_(store), images_(images) {}

  Result<> load();
  /// Oldest first.
  Result<std::vector<Revision>> of(const std::string& project);
  [[nodiscard]] bool has(const std::string& project);
  /// Gives it these services and the next number, and stores it, unless the last revision has the same services.
  Result<> add(Revision revision, const std::vector<ServiceRecord>& services);
  /// Revisions hold secrets, which must not outlive their project.
  Result<> erase(const std::string& project);

 private:
  struct Entry {
    int64_t number = 0;
    std::string digest;  ///< Of its services.
    std::vector<images::ImageLease> images;
  };

  std::deque<Entry> entries_of(const std::string& project);
  void remember(const Revision& revision);

  store::Store& store_;
  images::Images& images_;
  std::mutex mutex_;
  std::map<std::string, std::deque<Entry>> entries_;  ///< By project, oldest first.
};

}  // namespace berth::engine
