// SPDX-License-Identifier: Apache-2.0
#include "core/engine/job_api.hpp"

#include "core/engine/engine.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/resources/resolution.hpp"

namespace berth::engine {

Result<JobApi::Submitted> JobApi::submit(const Caller& caller, const std::string& project, JobSpec spec,
                                         bool attached) {
  const std::string owner = project.empty() ? std::string(default_project) : project;
  BERTH_TRY(policy::check_unresolved(spec));
  BERTH_TRY(validate(spec));
  if (!is_project_name(owner)) return invalid(quote(owner), " is not a project name: use a-z, 0-9, - and _");
  if (const auto image = engine_.image_store.find(spec.image); !image && image.error().status == Status::invalid)
    return image.error();
  const auto lock = caller.is_confined() ? engine_.project_locks.take(owner) : nullptr;
  if (caller.is_confined()) BERTH_TRY(Confinement(engine_, owner).admit(spec));
  const auto empty = BERTH_TRY(spec.image.empty() ? engine_.image_store.provide_empty() : images::ImageLease{});
  BERTH_TRY(engine_.volumes->resolve_for(spec, project, caller));
  spec.defaults = caller.is_confined() ? Defaults::strict : Defaults::trusted;
  const Feed feed = std::make_shared<JobFeed>(BERTH_TRY(Flag::create()));
  return accept(owner, std::move(spec), attached, feed);
}

Result<Feed> JobApi::watch(const std::string& id, const std::string& project) {
  Feed feed = std::make_shared<JobFeed>(BERTH_TRY(Flag::create()));
  BERTH_TRY(add_feed(id, project, feed));
  return feed;
}

}  // namespace berth::engine
