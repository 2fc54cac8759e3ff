// SPDX-License-Identifier: Apache-2.0
#include "core/node/builds/job_network.hpp"

#include <sched.h>
#include <sys/mount.h>

#include "core/build/context/scratch_folder.hpp"

namespace berth::node {
namespace {

Result<Fd> make_network_namespace() {
  const auto make = []() -> Result<Fd> {
    if (::unshare(CLONE_NEWNET) != 0) return cannot("make a network namespace");
    return open_file("/proc/thread-self/ns/net", O_RDONLY);
  };
  return std::async(std::launch::async, make).get();
}

/// Returns the text of its resolv.conf. On the loop's thread.
Result<std::string> lease_for(const NodeParts& parts, const std::string& id, const std::optional<Strings>& egress) {
  const network::NameSettings names{.use_resolver = parts.network_sync.has_resolver()};
  StartRequest request;
  request.network = BERTH_TRY(parts.network.lease(id));
  if (egress) BERTH_TRY(parts.network.restrict(id, BERTH_TRY(AllowList::parse(*egress))));
  network::add_name_files(request, {"resolv_conf"}, names);
  return request.resolv_conf;
}

/// For a thread that ends afterwards.
Result<> enter_job_network(int network_namespace, const std::string& resolv_conf) {
  if (::setns(network_namespace, CLONE_NEWNET) != 0 || ::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    return cannot("enter a job's network");
  // With no such file, names are looked up at the namespace's own loopback, where nothing answers.
  if (::mount(resolv_conf.c_str(), "/etc/resolv.conf", nullptr, MS_BIND, nullptr) != 0 && errno != ENOENT)
    return cannot("give a fetch a job's resolv.conf");
  return {};
}

}  // namespace

Result<> on_job_network(Node& node, const std::optional<Strings>& egress, const std::function<Result<>()>& work) {
  const NodeParts& parts = node.parts();
  const std::string id = new_id();
  const auto attempt = [&]() -> Result<> {
    const Fd inside = BERTH_TRY(make_network_namespace());
    build::ScratchFolder scratch(parts.images.scratch());
    const std::string resolv_conf = BERTH_TRY(scratch.new_path());
    BERTH_TRY(write_file(resolv_conf, BERTH_TRY(node.ask([&] { return lease_for(parts, id, egress); }))));
    BERTH_TRY(parts.network.wire(id, inside.get()));
    const auto enter_and_work = [&]() -> Result<> {
      BERTH_TRY(enter_job_network(inside.get(), resolv_conf));
      return work();
    };
    return std::async(std::launch::async, enter_and_work).get();
  };
  auto outcome = attempt();
  node.loop().post([&parts, id] { parts.network.release(id); });
  return outcome;
}

}  // namespace berth::node
