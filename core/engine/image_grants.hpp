// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/images/images.hpp"

namespace berth::engine {

/// Which images a project's token may use. All projects share one store, so that a name being there proves nothing: a
/// project has the images that anyone could pull, those that it has pulled itself, and those that it was given.
/// Any thread.
class ImageGrants {
 public:
  explicit ImageGrants(store::Store& store) : store_(store) {}

  Result<> load();
  /// Adds a project, unless that is empty, to those that have the name, and says whether all the others have it too.
  Result<> grant(const ImageName& name, const std::string& project, bool to_all);
  void forget(const Strings& names);
  [[nodiscard]] bool allows(const ImageName& name, const std::string& project);

  /// Whether it is named like Docker's official images, such as `redis`. Those are for all, unless a grant says not.
  static bool is_official(const ImageName& name) {
    return name.registry == default_registry && name.repository.starts_with("library/");
  }

 private:
  struct Grant {
    static constexpr std::string_view kind = record_kinds::image_grant;

    std::string name;
    Strings projects;
    bool to_all = false;

    bool operator==(const Grant&) const = default;
    void fields(auto& field) {
      field.required("name", name);
      BERTH_FIELDS(field.optional, projects, to_all);
    }
  };

  /// Needs the mutex.
  [[nodiscard]] Grant grant_of(const ImageName& name) const;

  store::Store& store_;
  std::mutex mutex_;
  std::map<std::string, Grant> grants_;  ///< By the full name.
};

}  // namespace berth::engine
