// SPDX-License-Identifier: Apache-2.0
#include "core/node/launch.hpp"

#include "core/base/digest.hpp"
#include "core/base/json_schema.hpp"
#include "core/base/late_mounts.hpp"
#include "core/model/syntax/log_tag.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/services/containers.hpp"
#include "core/runtime/placed_files.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

constexpr auto preflight_time = 30s;

Strings written_volumes(const StartRequest& request) {
  Strings keys;
  for (const VolumeMount& volume : request.volumes) {
    if (!volume.read_only) keys.push_back(cat(volume.project, '/', volume.name));
  }
  return keys;
}

class LaunchChecks : public std::enable_shared_from_this<LaunchChecks> {
 public:
  LaunchChecks(const NodeParts& parts, LaunchRequest launch, std::function<void(Result<LaunchPlan>)> done)
      : registry_(parts.registry),
        trust_(parts.trust),
        network_(parts.network),
        containers_(parts.containers),
        socket_binds_(parts.socket_binds),
        volume_locks_(parts.instances.volume_locks()),
        launch_(std::move(launch)),
        done_(std::move(done)) {
    launch_.names.use_resolver = parts.network_sync.has_resolver();
    launch_.labels["berth.project"] = launch_.project;
    if (!launch_.trial && !launch_.spec.volumes.empty())
      claim_ = volume_locks_.claim(named_volumes(launch_.project, launch_.spec));
  }

  void choose_backend() {
    if (!launch_.image && launch_.image.error().is(images::other_platform)) return done_(launch_.image.error());
    policy::BackendRequirements requirements = policy::requirements_of(launch_.spec, platform_of(launch_));
    StartRequest sharing;
    borrow(sharing);
    for (std::string& feature : features_needed(sharing)) requirements.features.push_back(std::move(feature));
    registry_.choose(requirements, [self = shared_from_this()](Result<backends::LoadedBackend*> backend) {
      if (!backend) return self->done_(backend.error());
      self->backend_ = *backend;
      self->prepare_image();
    });
  }

 private:
  [[nodiscard]] const BackendStatus& status() const { return registry_.status_of(*backend_); }
  [[nodiscard]] bool is_job() const { return launch_.container.empty(); }
  /// A client would take Status::not_found for a missing image, and pull it.
  [[nodiscard]] Error from_backend(Error error) const {
    if (error.status == Status::not_found) error.status = Status::invalid;
    return error.within("backend ", status().name);
  }

  void prepare_image() {
    const auto& image = launch_.image;
    if (!contains(status().operations, operations::prepare.name)) {
      if (!image) return done_(image.error());
      return preflight({image->first.name, image->first.digest}, image->second->config);
    }
    if (!image && !image.error().is(images::image_missing)) return done_(image.error());
    const PrepareRequest request =
        image ? PrepareRequest{image->first.name, image->first.digest}
              : PrepareRequest{ImageName::parse(launch_.spec.image)->full(), launch_.pinned_digest};
    backend_->dispatcher->call(operations::prepare, launch_.id, request, prepare_time,
                               [self = shared_from_this(), name = request.name](const Result<PrepareReply>& reply) {
                                 self->use_prepared(name, reply);
                               });
  }

  void use_prepared(const std::string& name, const Result<PrepareReply>& reply) {
    if (!reply) {
      const Error why = reply.error().within("backend ", status().name);
      return done_(why.status == Status::not_found ? why.because(images::image_missing) : why);
    }
    if (!reply->config && !launch_.image) return done_(from_backend(fail(Status::failed, "prepare gave no config")));
    preflight({name, reply->digest}, reply->config ? *reply->config : launch_.image->second->config);
  }

  Result<> check_options() const {
    if (launch_.spec.options.empty()) return {};
    const Json options = BERTH_TRY(Json::parse(launch_.spec.options.text));
    const Json schema = Json::parse(backend_->manifest.options_schema.text).value_or(Json::object());
    return check_schema(options, schema).within("the options for backend ", status().name);
  }

  Result<LaunchPlan> make_plan(const ImageId& image, const ImageConfig& config) {
    const policy::Action action{is_job() ? job_kind : service_kind, launch_.project, launch_.tier,
                                backend_->manifest.isolation};
    if (!launch_.for_files)
      BERTH_TRY(trust_.permit(action, launch_.trusted_as.empty() ? image.digest : launch_.trusted_as));
    const Strings& features = status().features;
    const StopPolicy stop = BERTH_TRY(resolve_stop(launch_.spec, config));
    LaunchPlan plan{{launch_.id, status().name, image.digest, {}, boot_id(), stop}};
    const std::string& hostname = !launch_.borrowed.hostname.empty() ? launch_.borrowed.hostname
                                  : is_job()                         ? launch_.id
                                                                     : launch_.container;
    StartRequest& request = plan.request =
        BERTH_TRY(resolve_start(launch_.spec, config, launch_.id, hostname, features));
    request.image = image;
    plan.record.container = launch_.container;
    add_defaults(request);
    if (!launch_.trial) BERTH_TRY(runtime::reread_files(request, launch_.file_sources));
    if (!launch_.trial) BERTH_TRY(check_binds_are_mounted(request));
    borrow(request);
    if (!request.journal.empty()) request.journal = journal_fields();
    if (launch_.image) plan.image = launch_.image->second;
    // Output can be had from the log instead, but input has no other way in.
    if (launch_.streams && (contains(features, "streams") || request.open_stdin)) request.streams = launch_.streams;
    BERTH_TRY(name_volumes(request, config));
    plan.mounts = {request.volumes, request.binds, request.read_only_binds};
    BERTH_TRY(socket_binds_.redirect(request, status(), launch_.trial));
    for (const VolumeMount& volume : request.volumes)
      plan.record.volumes.push_back(cat(volume.project, '/', volume.name));
    const Strings written = written_volumes(request);
    std::ranges::copy_if(plan.record.volumes, std::back_inserter(plan.record.read_only_volumes),
                         [&written](const std::string& key) { return !contains(written, key); });
    plan.record.resources.memory_bytes = request.memory_bytes;
    plan.record.log_limit = request.log_limit;
    if (contains(features, "labels")) request.labels = launch_.labels;
    plan.config = config;
    plan.can_exec = contains(status().operations, operations::exec.name);
    BERTH_TRY(check_options());
    if (contains(features, "network") && on_own_network(request)) BERTH_TRY(lease_address(plan));
    if (on_own_network(request)) {
      if (contains(features, "ports")) request.ports = launch_.own_networking.ports;
      if (contains(features, "networks")) request.networks = launch_.own_networking.networks;
    }
    StartRequest& networked = request.network_of.empty() ? request : launch_.borrowed.network;
    network::add_name_files(networked, features, launch_.names);
    std::tie(request.hosts_file, request.resolv_conf) = std::tie(networked.hosts_file, networked.resolv_conf);
    auto fit = policy::check_fit(status(), {.features = features_needed(request)});
    if (fit && launch_.spec.egress) fit = limit_egress(plan);
    if (!fit) {
      network_.release(launch_.id);
      return fit.error();
    }
    return plan;
  }

  static Result<> check_binds_are_mounted(const StartRequest& request) {
    for (const auto* binds : {&request.binds, &request.read_only_binds}) {
      for (const Bind& bind : *binds) BERTH_TRY(check_mounted(bind.source));
    }
    return {};
  }

  /// As Docker names them.
  [[nodiscard]] StringMap journal_fields() const {
    const std::string& id = is_job() ? launch_.id : launch_.container;
    const std::string& name = is_job() ? id : launch_.container_name;
    const std::string tag = expand_log_tag(*launch_.spec.journal_tag, {id, name, launch_.spec.image}).value_or(id);
    return {{"SYSLOG_IDENTIFIER", tag}, {"CONTAINER_TAG", tag},    {"CONTAINER_NAME", name},
            {"CONTAINER_ID", id},       {"CONTAINER_ID_FULL", id}, {"IMAGE_NAME", launch_.spec.image}};
  }

  void add_defaults(StartRequest& request) const {
    Strings wanted = default_features(launch_.spec, launch_.defaults, !is_job());
    std::erase_if(wanted, [this](const std::string& feature) { return !contains(status().features, feature); });
    if (contains(wanted, "lasting_root")) request.lasting_root = launch_.container;
    request.no_init |= contains(wanted, "no_init");
    request.new_privileges |= contains(wanted, "new_privileges");
    if (contains(wanted, "swap_bytes")) request.swap_bytes = request.memory_bytes;
    request.no_default_limits = contains(wanted, "no_default_limits");
    if (contains(wanted, "apparmor_profile")) request.apparmor_profile = launch_.spec.apparmor_profile;
  }

  void borrow(StartRequest& request) const {
    const Borrowed& from = launch_.borrowed;
    std::tie(request.network_of, request.pid_of, request.ipc_of) = std::tie(from.network_of, from.pid_of, from.ipc_of);
  }

  Result<> lease_address(LaunchPlan& plan) {
    const std::string gateway = network_.subnet().gateway().text();
    if (!launch_.trial && !is_job()) {
      plan.address_reused =
          BERTH_TRY(containers_.give_addresses(launch_.container, launch_.addresses, launch_.reserved));
      launch_.link.addresses = containers_.find(launch_.container)->all_addresses();
    }
    plan.request.network =
        launch_.trial ? Attachment{gateway, gateway} : BERTH_TRY(network_.lease(launch_.id, launch_.link));
    plan.record.address = plan.request.network->address;
    return {};
  }

  Result<> limit_egress(LaunchPlan& plan) {
    StartRequest& request = plan.request;
    AllowList allowed = BERTH_TRY(AllowList::parse(*launch_.spec.egress));
    if (request.network_host) return invalid("egress cannot be limited on the host's network");
    // A job has no neighbours to lose.
    if (!request.network && is_job() && launch_.spec.egress->empty() && contains(status().features, "network_none"))
      request.network_none = true;
    if (request.network_none) return {};
    if (!request.network)
      return invalid("backend ", status().name, " is not on berth's network, so its egress cannot be limited");
    if (!allowed.names.empty() && !launch_.names.use_resolver)
      return invalid("egress by name needs the node's resolver; see compute.dns");
    plan.record.egress = launch_.spec.egress;
    return launch_.trial ? Result<>() : network_.restrict(launch_.id, std::move(allowed));
  }

  Result<> name_volumes(StartRequest& request, const ImageConfig& config) const {
    for (const std::string& path : is_job() ? Strings{} : uncovered_volumes(request, config))
      request.volumes.push_back({.target = path});
    for (VolumeMount& volume : request.volumes) {
      if (volume.project.empty()) volume.project = launch_.project;
      if (!volume.name.empty()) continue;
      if (is_job()) return invalid("a job's volume needs a name");
      std::string readable = clean_path(volume.target).substr(0, 64);
      std::replace_if(
          readable.begin(), readable.end(), [](char it) { return !is_plain_name(cat('a', it)); }, '-');
      volume.name = cat(launch_.own_volumes, readable, '-',
                        digest_of(clean_path(volume.target) + launch_.volume_tag).substr(7, 8));
    }
    return {};
  }

  void preflight(const ImageId& image, const ImageConfig& config) {
    auto plan = make_plan(image, config);
    launch_.streams.reset();
    if (!plan) return done_(plan.error());
    if (launch_.for_files || !contains(status().operations, operations::preflight.name))
      return await_volumes(plan.take());
    StartRequest tried = plan->request;
    // The instances to share with may not exist yet.
    if (launch_.trial) tried.network_of = tried.pid_of = tried.ipc_of = "";
    backend_->dispatcher->call(operations::preflight, launch_.id, tried, preflight_time,
                               [self = shared_from_this(), plan](const Result<Nothing>& reply) {
                                 if (reply) return self->await_volumes(*plan);
                                 self->network_.release(plan->record.id);
                                 self->done_(self->from_backend(reply.error()));
                               });
  }

  void await_volumes(LaunchPlan plan) {
    if (launch_.trial || plan.record.volumes.empty()) return done_(std::move(plan));
    plan.volumes = claim_ = volume_locks_.claim(plan.record.volumes);  // Now with the anonymous ones.
    volume_locks_.when_free(plan.volumes, written_volumes(plan.request),
                            [self = shared_from_this(), plan] { self->done_(plan); });
  }

  backends::Registry& registry_;
  trust::Trust& trust_;
  network::Network& network_;
  runtime::Containers& containers_;
  DockerSocketBinds& socket_binds_;
  runtime::VolumeLocks& volume_locks_;
  runtime::VolumeLocks::Claim claim_;
  LaunchRequest launch_;
  std::function<void(Result<LaunchPlan>)> done_;
  backends::LoadedBackend* backend_ = nullptr;
};

}  // namespace

Result<std::pair<images::ImageRecord, images::ImageHandle>> find_image(const NodeParts& parts, const WorkloadSpec& spec,
                                                                       const std::string& platform) {
  images::PlatformChoice choice{platform, {}};
  policy::add_platforms(choice.runnable, parts.registry.statuses(), spec.backend);
  return parts.images.find(spec.image, choice);
}

LaunchRequest replica_request(const ServiceRecord& service, const ReplicaSpec& spec, int replica) {
  return {.spec = spec,
          .project = service.project,
          .own_volumes = cat(service.name, '@', replica, '@'),
          .names = {.search = service.standalone ? "" : cat(service.project, '.', dns::internal_domain),
                    .servers = spec.dns,
                    .extra_hosts = spec.extra_hosts,
                    .search_domains = spec.dns_search,
                    .options = spec.dns_options},
          .labels = {{"berth.service", service.name}, {"berth.replica", cat(replica)}},
          .defaults = service.policy.defaults,
          .platform = service.policy.platform,
          .file_sources = service.policy.file_sources,
          .container_name = policy::container_name(service, replica)};
}

void plan_launch(const NodeParts& parts, LaunchRequest launch, std::function<void(Result<LaunchPlan>)> done) {
  std::make_shared<LaunchChecks>(parts, std::move(launch), std::move(done))->choose_backend();
}

}  // namespace berth::node
