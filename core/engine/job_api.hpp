// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/job_feed.hpp"
#include "core/engine/replica_api.hpp"
#include "core/policy/jobs/job_book.hpp"

namespace berth::engine {

struct Engine;

class JobApi {
 public:
  struct Submitted {
    Job job;
    Feed feed;
    /// For one that was submitted `attached`: carries its input and output until it has ended.
    std::function<Result<>(Client&)> attach;
  };

  explicit JobApi(Engine& engine) : engine_(engine) {}
  virtual ~JobApi() = default;

  Result<Submitted> submit(const Caller& caller, const std::string& project, JobSpec spec, bool attached);
  /// By its id, or any start of it that no other shares.
  Result<Feed> watch(const std::string& id, const std::string& project);

  /// Oldest first.
  virtual std::vector<Job> list(const std::string& project) = 0;
  virtual std::vector<policy::ScopeStatus> scopes() = 0;
  virtual Result<> abort(const std::string& id, const std::string& project, std::optional<int> signal) = 0;
  /// The client's output must have begun, here and in the next.
  virtual Result<> logs(Client& client, JobFeed& job, const LogOptions& request) = 0;
  /// Carries the streams of a job that a controller has placed, until it has ended.
  virtual Result<> attach_placed(Client& client, JobFeed& job) = 0;
  /// Tells a node that the client of a placed job has gone for good, so that the job is not kept waiting for it.
  virtual void detach_placed(const Job& /*job*/) {}

 protected:
  /// The job's state goes to the feed from the start.
  virtual Result<Submitted> accept(const std::string& project, JobSpec spec, bool attached, const Feed& feed) = 0;
  virtual Result<> add_feed(const std::string& id, const std::string& project, const Feed& feed) = 0;

  Engine& engine_;
};

}  // namespace berth::engine
