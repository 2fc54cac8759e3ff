// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <semaphore>
#include <set>

#include "core/base/digest.hpp"
#include "core/build/cache.hpp"
#include "core/build/progress.hpp"
#include "core/build/step_runner.hpp"
#include "support/files.hpp"

namespace berth::build {

/// What all the steps of one build share.
struct Session {
  const BuildRequest& request;
  std::string project;
  bool is_confined = false;  ///< For a project's token. It then shares no cache with anyone else.
  Requester& requester;
  StepRunner& runner;
  images::Images& images;
  Cache& cache;
  Flag cancelled;  ///< Raised when the requester leaves, or a step fails.
  Plan plan;
  std::counting_semaphore<> free_jobs{8};
  std::mutex emptying;
  std::set<std::string> emptied_mounts;

  [[nodiscard]] Deadline deadline() const { return {.cancel_fd = cancelled.fd()}; }
  /// For the cache, from whatever makes a thing what it is.
  [[nodiscard]] std::string key_of(const Strings& parts) const {
    return digest_of(cat(is_confined ? project : "", ' ', to_json(parts).text()));
  }
};

/// Where a step takes files from.
struct Source {
  std::shared_ptr<const FileTree> tree;
  std::string version;  ///< A snapshot's digest, which stands for all its files. A context has none.
  std::string title;    ///< For errors.
};

/// One step, on its way.
struct StepWork {
  Session& session;
  const StepReport& report;
  Snapshot lower;
  std::string base;  ///< As in StepJob.
  bool no_cache = false;
  /// It waits for a stage to be built.
  std::function<Result<Source>(const Origin&)> source_of;
  bool was_cached = true;

  /// What the cache has for this step with these further parts of its key, or else what `make` makes.
  Result<StepOutcome> remembered(Strings parts, const std::function<Result<StepOutcome>()>& make);
};

}  // namespace berth::build
