// SPDX-License-Identifier: Apache-2.0
#include "support/binds.hpp"

#include "support/files.hpp"

namespace berth {

Result<> check_bind_sources(const Sandbox& sandbox) {
  for (const auto* binds : {&sandbox.binds, &sandbox.read_only_binds}) {
    for (const Bind& bind : *binds) {
      if (!bind.create && ::access(bind.source.c_str(), F_OK) != 0)
        return invalid(cannot("mount ", bind.source).message);
    }
  }
  return {};
}

Result<> make_bind_source(const Bind& bind) {
  return bind.create && !exists(bind.source) ? make_folders(bind.source, 0755) : Result<>();
}

}  // namespace berth
