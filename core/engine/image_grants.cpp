// SPDX-License-Identifier: Apache-2.0
#include "core/engine/image_grants.hpp"

#include "support/text.hpp"

namespace berth::engine {

Result<> ImageGrants::load() {
  const auto stored = BERTH_TRY(store_.load<Grant>());
  for (const Grant& grant : stored) grants_[grant.name] = grant;
  return {};
}

ImageGrants::Grant ImageGrants::grant_of(const ImageName& name) const {
  const auto found = grants_.find(name.full());
  return found != grants_.end() ? found->second : Grant{name.full(), {}, is_official(name)};
}

Result<> ImageGrants::grant(const ImageName& name, const std::string& project, bool to_all) {
  const std::lock_guard lock(mutex_);
  Grant next = grant_of(name);
  next.to_all = to_all;
  if (!project.empty() && !contains(next.projects, project)) next.projects.push_back(project);
  if (next == grant_of(name)) return {};
  BERTH_TRY(store_.commit({store::Change::put(next.name, next)}));
  grants_[next.name] = next;
  return {};
}

void ImageGrants::forget(const Strings& names) {
  const std::lock_guard lock(mutex_);
  for (const std::string& name : names) {
    if (grants_.erase(name) > 0) store_.write_lazily({store::Change::erase<Grant>(name)});
  }
}

bool ImageGrants::allows(const ImageName& name, const std::string& project) {
  const std::lock_guard lock(mutex_);
  const Grant grant = grant_of(name);
  return grant.to_all || contains(grant.projects, project);
}

}  // namespace berth::engine
