// SPDX-License-Identifier: Apache-2.0
// A file's owner, mode, extended attributes and time.
#pragma once

#include <sys/stat.h>

#include <berth/start.hpp>

namespace berth {

struct Attributes {
  mode_t mode = 0;  ///< With the type's bits.
  uid_t uid = 0;
  gid_t gid = 0;
  dev_t device = 0;
  timespec modified{};
  StringMap xattrs;
};

/// Of `name` itself, even if it is a link.
Result<Attributes> read_attributes(int folder, const std::string& name);

/// Leaves out overlayfs's own attributes, with which an image could redirect to files outside itself.
Result<> apply_attributes(int folder, const std::string& name, const Attributes& attributes);

/// Makes a folder, link, device or pipe, for its owner alone until apply_attributes().
Result<> make_node(int folder, const std::string& name, const Attributes& attributes, const std::string& link_target);

}  // namespace berth
