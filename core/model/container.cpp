// SPDX-License-Identifier: Apache-2.0
#include "core/model/container.hpp"

namespace berth {

void add_mounts(Sandbox& sandbox, const Mounts& lent, std::optional<bool> read_only) {
  const auto is_new = [&sandbox](const std::string& target) {
    return !uncovered_volumes(sandbox, {.volumes = {target}}).empty();
  };
  for (VolumeMount volume : lent.volumes) {
    volume.read_only = volume.read_only || read_only == true;
    volume.no_copy = true;
    if (is_new(volume.target)) sandbox.volumes.push_back(volume);
  }
  for (const Bind& bind : lent.binds) {
    if (is_new(bind.target)) (read_only == true ? sandbox.read_only_binds : sandbox.binds).push_back(bind);
  }
  for (const Bind& bind : lent.read_only_binds) {
    if (is_new(bind.target)) sandbox.read_only_binds.push_back(bind);
  }
}

}  // namespace berth
