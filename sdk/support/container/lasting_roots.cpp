// SPDX-License-Identifier: Apache-2.0
#include "support/container/lasting_roots.hpp"

#include "support/files.hpp"
#include "support/instance_folders.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

/// A link whose text is the id of the root's last instance.
constexpr const char* instance_link = "/instance";

}  // namespace

Result<std::string> LastingRoots::folder_of(const std::string& root) const {
  if (!is_instance_id(root)) return invalid(quote(root), " is not the id of a root");
  return cat(folder_, '/', root);
}

std::string LastingRoots::last_instance(const std::string& root) const {
  return read_link(AT_FDCWD, cat(folder_, '/', root, instance_link)).value_or("");
}

Result<std::string> LastingRoots::folder_if_free(const Call& call, const std::string& root) const {
  std::string folder = BERTH_TRY(folder_of(root));
  const std::string last = last_instance(root);
  if (last.empty()) return folder;
  const ListReply listed = BERTH_TRY(host_.call(services::keeper_list, {{last}}, call));
  for (const ListedInstance& instance : listed.instances) {
    if (instance.id == last && instance.state != Phase::exited)
      return fail(Status::conflict, "root ", root, " is in use by instance ", last);
  }
  return folder;
}

Result<std::string> LastingRoots::take(const Call& call, const StartRequest& request) const {
  std::string folder = BERTH_TRY(folder_if_free(call, request.lasting_root));
  BERTH_TRY(make_folders(folder));
  const std::string link = folder + instance_link;
  ::unlink(link.c_str());
  if (::symlink(request.id.c_str(), link.c_str()) != 0) return cannot("make ", link);
  return folder;
}

Result<RootListReply> LastingRoots::list() const {
  RootListReply reply;
  if (exists(folder_)) reply.roots = BERTH_TRY(list_folder(folder_));
  std::erase_if(reply.roots, [](const std::string& name) { return !is_instance_id(name); });
  return reply;
}

Result<Nothing> LastingRoots::remove(const Call& call, const RootRef& root) const {
  BERTH_TRY(remove_tree(BERTH_TRY(folder_if_free(call, root.root))));
  return Nothing{};
}

}  // namespace berth::container
