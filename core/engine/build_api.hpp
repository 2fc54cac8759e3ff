// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/build/builder.hpp"
#include "core/engine/client.hpp"

namespace berth::engine {

struct Engine;

/// One build, as it was asked for.
struct BuildOrder {
  Client& client;
  std::string project;
  BuildRequest request;
  build::Requester& requester;
};

class BuildApi {
 public:
  explicit BuildApi(Engine& engine) : engine_(engine) {}
  virtual ~BuildApi() = default;

  /// The checks that come before anything is done or asked.
  Result<> admit(const Caller& caller, const std::string& project, const BuildRequest& request);
  /// For a request that was admitted. It returns once the image has its tags, and stops when the client leaves.
  Result<BuildResult> build(BuildOrder& order);

  /// A node builds for a controller, which gives it the base images and then fetches the result. Nothing is named.
  virtual Result<> build_for_controller(Client& /*controller*/, const std::string& /*project*/,
                                        const BuildRequest& /*request*/) {
    return fail(Status::unsupported, "a controller builds for no other");
  }
  virtual Result<BuildCacheUse> cache_use() = 0;
  /// Removes what was last used before that time, and then as much as brings it down to `kept_bytes`. Returns that.
  virtual Result<BuildCacheUse> prune_cache(int64_t before_ms, int64_t kept_bytes) = 0;

 protected:
  virtual Result<build::Built> make(BuildOrder& order, const build::FindBase& find_base) = 0;
  /// A build's image has been stored, or it has failed.
  virtual void tidy() {}

  Engine& engine_;

 private:
  Result<> check_tag_of_token(const std::string& project, const std::string& tag);
  Result<BuildResult> check(BuildOrder& order);
  Result<BuildResult> make_and_name(BuildOrder& order);
  Result<images::ImageHandle> find_base(BuildOrder& order, const std::string& name, const std::string& platform);
};

}  // namespace berth::engine
