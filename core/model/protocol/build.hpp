// SPDX-License-Identifier: Apache-2.0
// What a daemon and its client say to each other about a build. api.md describes the conversation.
#pragma once

#include "core/model/workload.hpp"

namespace berth {

struct BuildRequest {
  std::string dockerfile;  ///< Its text.
  std::string dockerfile_name = "Dockerfile";
  Strings tags;
  std::string target;
  StringMap arguments;
  StringMap labels;
  std::string platform;
  /// The same for each build of the same files, so that those are not sent again.
  std::string context_key;
  /// By name, the further contexts. One that is an image has that image's name, and one of the client's has none.
  StringMap contexts;
  StringMap secrets_b64;
  Strings agents;  ///< The ids of the SSH agents that the client has.
  bool no_cache = false;
  Strings no_cache_stages;
  bool pull = false;        ///< Even the base images that are here.
  bool only_check = false;  ///< Build nothing, and say whether the first tag was made from this source.
  // The rest is for each RUN.
  std::string backend;
  std::optional<Isolation> isolation;
  std::string network;  ///< Empty, `none` or `host`.
  std::optional<Strings> egress;
  StringMap extra_hosts;
  int64_t memory_bytes = 0;
  int64_t cpu_millis = 0;
  int64_t shm_bytes = 0;
  std::map<std::string, Ulimit> ulimits;

  void fields(auto& field) {
    field.required("dockerfile", dockerfile);
    BERTH_FIELDS(field.optional, dockerfile_name, tags, target, arguments, labels, platform, context_key, contexts,
                 secrets_b64, agents, no_cache, no_cache_stages, pull, only_check, backend, isolation, network, egress,
                 extra_hosts, memory_bytes, cpu_millis, shm_bytes, ulimits);
  }
};

/// What the job of each RUN has from the request. It has no image or command yet.
inline WorkloadSpec job_spec_of(const BuildRequest& request) {
  WorkloadSpec spec;
  std::tie(spec.backend, spec.isolation, spec.egress) = std::tie(request.backend, request.isolation, request.egress);
  std::tie(spec.memory_bytes, spec.cpu_millis) = std::tie(request.memory_bytes, request.cpu_millis);
  std::tie(spec.shm_bytes, spec.ulimits) = std::tie(request.shm_bytes, request.ulimits);
  spec.network_none = request.network == "none";
  spec.network_host = request.network == "host";
  return spec;
}

enum class StepState { started, output, errors, cached, done, failed };
constexpr std::array<std::string_view, 6> names(StepState /*tag*/) {
  return {"started", "output", "errors", "cached", "done", "failed"};
}

/// News of one step. Each is `started` before any other state.
struct BuildProgress {
  int step = 0;
  StepState state = StepState::started;
  std::string stage;  ///< With `started`, this and the next three.
  int number = 0;     ///< In its stage, from 1. Zero for what is no instruction, such as sending the context.
  int total = 0;
  std::string text;
  std::string data_b64;  ///< What it printed.
  int64_t ms = 0;        ///< How long it took.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, step, state);
    BERTH_FIELDS(field.optional, stage, number, total, text, data_b64, ms);
  }
};

enum class Asked {
  listing,      ///< What the context `name` has at those `paths`, which may have wildcards.
  files,        ///< The contents of the files at those places in the last listing, one after another.
  credentials,  ///< A CredentialMap, for pulling the image `name`.
  agent,        ///< The reply of the SSH agent `name` to a message.
  image,        ///< Only of a controller: the digest of the image `name`, whose blobs it then serves.
};
constexpr std::array<std::string_view, 5> names(Asked /*tag*/) {
  return {"listing", "files", "credentials", "agent", "image"};
}

/// What a build asks of its client. It asks one thing at a time.
struct BuildQuestion {
  Asked wants = Asked::listing;
  std::string name;
  Strings paths;
  std::vector<int64_t> places;
  std::string message_b64;
  std::string platform;

  void fields(auto& field) {
    field.required("wants", wants);
    BERTH_FIELDS(field.optional, name, paths, places, message_b64, platform);
  }
};

enum class BuildState { built, missing, current, outdated };
constexpr std::array<std::string_view, 4> names(BuildState /*tag*/) {
  return {"built", "missing", "current", "outdated"};
}

struct BuildResult {
  BuildState state = BuildState::built;  ///< The others answer `only_check`.
  std::string digest;
  std::string source;  ///< A digest of the Dockerfile, the request, and the files that it used.

  void fields(auto& field) {
    field.required("state", state);
    BERTH_FIELDS(field.optional, digest, source);
  }
};

struct BuildCacheUse {
  int64_t entries = 0;
  int64_t bytes = 0;

  void fields(auto& field) { BERTH_FIELDS(field.required, entries, bytes); }
};

}  // namespace berth
