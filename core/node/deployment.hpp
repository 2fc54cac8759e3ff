#pragma once

#include "core/node/node.hpp"

namespace berth {

struct Deployment {
  std::string project;
  ProjectSpec spec;
  bool dry_run = false;
  bool remove_orphans = false;
  bool whole_file = true;  ///< Otherwise the project's other services are no orphans.
};

struct DeploymentReport {
  StringMap actions;       ///< By service: create, update, change, unchanged, remove or orphan.
  StringMap backends;      ///< By service.
  Strings missing_images;  ///< Services that lack theirs, which only a dry run allows.

  void fields(auto& field) {
    field.always("actions", actions);
    field.always("backends", backends);
    field.always("missing_images", missing_images);
  }
};

/// Checks everything, and then changes all of the services or none. It blocks, so it is not for the loop's thread.
Result<DeploymentReport> deploy(Node& node, const Deployment& deployment);

}  // namespace berth
