#pragma once

#include "core/api/daemon.hpp"
#include "core/api/server.hpp"
#include "core/cluster/member.hpp"

namespace berth {

class NodeDaemon : public Daemon {
 public:
  NodeDaemon(Node& node, Member& member);

  const DaemonConfig& config() override { return node_.config(); }
  const Identity& identity() override { return node_.identity(); }
  Images& images() override { return node_.images(); }
  Trust& trust() override { return node_.parts().trust; }
  Events& events() override { return node_.parts().events; }
  Json backends() override;
  Json nodes() override;
  Result<ImageId> pull_in_backend(const PullRequest& request) override;
  Result<> note_image(const std::string& event, const std::string& name, const std::string& detail) override;
  void let_removals_finish() override;
  Result<> revoke(const std::string& subject) override;

  std::vector<ServiceStatus> statuses(const std::string& project) override;
  Result<ServiceRecord> find_service(const std::string& project, const std::string& name) override;
  Result<DeploymentReport> deploy(const Deployment& deployment) override;
  Result<Strings> begin_removal(const std::string& project, const std::string& name) override;
  Result<bool> are_removed(const Strings& keys) override;
  Result<> command(Command what, const ServiceRecord& service, std::optional<int> replica) override;

  std::vector<Job> jobs(const std::string& project) override;
  Scopes scopes() override;
  Result<> watch_job(const std::string& id, const std::string& project, const Feed& feed) override;
  Result<> abort_job(const std::string& id, const std::string& project, std::optional<int> signal) override;
  Result<std::pair<Job, Attend>> submit(const std::string& project, JobSpec spec, bool attached,
                                        const Feed& feed) override;
  Result<> send_job_log(Exchange& exchange, JobFeed& feed) override;

  Result<> with_catalog(const AuditEvent& event, const CatalogEdit& edit) override;
  Result<std::vector<VolumeStatus>> held_volumes(const std::string& project, const std::string& node,
                                                 bool sizes) override;
  Result<Strings> held_volume_keys() override;
  Result<> remove_volume(const VolumeStatus& volume, bool force) override;
  Result<> import_volume(Exchange& exchange, const VolumeStatus& volume) override;

  Result<> serve_logs(Exchange& exchange) override;
  Result<> serve_exec(Exchange& exchange) override;
  Result<> serve_attach(Exchange& exchange) override;
  Result<> serve_stats(Exchange& exchange) override;
  Result<> serve_volume_export(Exchange& exchange, const VolumeStatus& volume) override;

  // For controllers, in for_controllers.cpp.
  /// Answers one request for logs, streams or volumes.
  void serve_tunnel(Connection& connection, const TunnelRequest& request);
  /// `reread` gives the node's file as it is now.
  Result<Json> administer(AdminAction action, const std::function<Result<NodeConfig>()>& reread);

 private:
  Result<> serve_job_streams(Exchange& exchange);
  Result<> attend(Exchange& exchange, ClientStreams* streams, JobFeed& feed);
  void recount_volumes();

  Node& node_;
  Member& member_;
  HttpRoutes tunnel_routes_;
};

}  // namespace berth
