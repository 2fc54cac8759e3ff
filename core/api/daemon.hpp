#pragma once

#include "core/api/exchange.hpp"
#include "core/model/requests.hpp"
#include "core/model/scopes.hpp"
#include "core/node/events.hpp"
#include "core/node/job_feed.hpp"
#include "core/node/revision.hpp"
#include "core/node/volumes.hpp"
#include "core/trust/audit_chain.hpp"

namespace berth {

using Feed = std::shared_ptr<JobFeed>;

/// What stands behind the routes, so that a node and a controller answer alike. It is called on a connection's thread,
/// and may block. An empty project means all, or any.
class Daemon {
 public:
  virtual ~Daemon() = default;

  virtual const DaemonConfig& config() = 0;
  virtual const Identity& identity() = 0;
  virtual Images& images() = 0;
  virtual Trust& trust() = 0;
  virtual Events& events() = 0;
  virtual Json backends() = 0;
  virtual Json nodes() = 0;

  /// Fails with Status::unsupported unless a backend is to fetch the image itself.
  virtual Result<ImageId> pull_in_backend(const PullRequest& request) = 0;
  /// For the record: an image has been added, or is about to be signed.
  virtual Result<> note_image(const std::string& event, const std::string& name, const std::string& detail) = 0;
  /// A client hears of an instance's end just before it is destroyed. This waits a moment for that to be done.
  virtual void let_removals_finish() = 0;
  virtual Result<> revoke(const std::string& subject) = 0;

  virtual std::vector<ServiceStatus> statuses(const std::string& project) = 0;
  virtual Result<ServiceRecord> find_service(const std::string& project, const std::string& name) = 0;
  virtual Result<DeploymentReport> deploy(const Deployment& deployment) = 0;
  /// With no name, the whole project. Returns their keys.
  virtual Result<Strings> begin_removal(const std::string& project, const std::string& name) = 0;
  virtual Result<bool> are_removed(const Strings& keys) = 0;
  virtual Result<> command(Command what, const ServiceRecord& service, std::optional<int> replica) = 0;

  virtual std::vector<Job> jobs(const std::string& project) = 0;
  virtual Scopes scopes() = 0;
  virtual Result<> watch_job(const std::string& id, const std::string& project, const Feed& feed) = 0;
  virtual Result<> abort_job(const std::string& id, const std::string& project, std::optional<int> signal) = 0;
  /// Sends a job's output as frames, until it has ended.
  using Attend = std::function<Result<>(Exchange&)>;
  /// Its state goes to the feed from the start. With `attached`, the result attends to it.
  virtual Result<std::pair<Job, Attend>> submit(const std::string& project, JobSpec spec, bool attached,
                                                const Feed& feed) = 0;
  /// The reply has already begun.
  virtual Result<> send_job_log(Exchange& exchange, JobFeed& feed) = 0;

  using CatalogEdit = std::function<Result<>(Catalog&, const ServiceRecords&)>;
  /// Stores what `edit` changes, if anything, and then a controller audits `event` unless that has no name.
  virtual Result<> with_catalog(const AuditEvent& event, const CatalogEdit& edit) = 0;
  /// What backends hold. An empty node means all.
  virtual Result<std::vector<VolumeStatus>> held_volumes(const std::string& project, const std::string& node,
                                                         bool sizes) = 0;
  /// Of every project. A controller does not ask its nodes.
  virtual Result<Strings> held_volume_keys() = 0;
  virtual Result<> remove_volume(const VolumeStatus& volume, bool force) = 0;
  /// From the request's body. A volume that no backend holds yet has no backend or node.
  virtual Result<> import_volume(Exchange& exchange, const VolumeStatus& volume) = 0;

  // These answer the request themselves.
  virtual Result<> serve_logs(Exchange& exchange) = 0;
  virtual Result<> serve_exec(Exchange& exchange) = 0;
  virtual Result<> serve_attach(Exchange& exchange) = 0;
  virtual Result<> serve_stats(Exchange& exchange) = 0;
  virtual Result<> serve_volume_export(Exchange& exchange, const VolumeStatus& volume) = 0;
};

}  // namespace berth
