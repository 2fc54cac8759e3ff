#pragma once

#include "core/api/controller/relay.hpp"
#include "core/api/daemon.hpp"

namespace berth {

class ControllerDaemon : public Daemon {
 public:
  explicit ControllerDaemon(Controller& controller) : controller_(controller), relay_(controller) {}

  const DaemonConfig& config() override { return controller_.config(); }
  const Identity& identity() override { return controller_.identity(); }
  Images& images() override { return controller_.images(); }
  Trust& trust() override { return controller_.trust(); }
  Events& events() override { return controller_.events(); }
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

 private:
  ControlPlane& plane() { return controller_.plane(); }
  Result<std::pair<ImageTraits, ImageHandle>> traits_of(const std::string& image, const std::optional<ImageId>& before);
  /// Waits a moment for the nodes that are being tried for the first time, or are starting.
  void await_facts();
  Result<std::string> record(const AuditEvent& event);
  Result<std::vector<ReplicaStatus>> rows_of(const Exchange& exchange);
  Result<> enter(Exchange& exchange, const std::string& action, Query query, const std::string& body);
  Result<> attend(Exchange& exchange, JobFeed& feed);
  Result<> change_volume(const VolumeStatus& volume, const std::string& event, NodeRequest request);

  Controller& controller_;
  NodeRelay relay_;
};

}  // namespace berth
