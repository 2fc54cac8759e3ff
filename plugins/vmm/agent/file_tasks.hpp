// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/vmm/channel/protocol.hpp"

namespace berth::vmm {

/// What the agent sends to the program that performs a task, on its first passed descriptor.
struct FileOrder {
  FileTask task;
  container::ContainerPlan plan;
  SharedFd process;  ///< A pidfd of the container's, if that runs.

  void fields(auto& field) {
    BERTH_FIELDS(field.required, task, plan);
    field.optional("process", process);
  }
};

/// That program. Returns its exit code.
int perform_file_task();

}  // namespace berth::vmm
