#include "core/node/launches.hpp"

#include <set>

#include "core/dns/names.hpp"
#include "core/model/identity.hpp"
#include "core/runtime/placed_files.hpp"
#include "core/trust/digest.hpp"
#include "support/json_schema.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto preflight_time = 30s;

class Gates : public std::enable_shared_from_this<Gates> {
 public:
  Gates(const NodeParts& parts, LaunchOrder order, std::function<void(Result<LaunchPlan>)> done)
      : registry_(parts.registry),
        trust_(parts.trust),
        network_(parts.network),
        containers_(parts.containers),
        order_(std::move(order)),
        done_(std::move(done)) {
    order_.names.use_resolver = parts.has_resolver;
    order_.labels["berth.project"] = order_.project;
  }

  void choose_backend() {
    Wish wish = wish_of(order_.spec);
    StartRequest sharing;
    borrow(sharing);
    for (std::string& feature : features_needed(sharing)) wish.features.push_back(std::move(feature));
    registry_.choose(wish, [self = shared_from_this()](Result<LoadedBackend*> backend) {
      if (!backend) return self->done_(backend.error());
      self->backend_ = *backend;
      self->find_image();
    });
  }

 private:
  [[nodiscard]] const BackendStatus& status() const { return registry_.status_of(*backend_); }
  [[nodiscard]] bool is_job() const { return order_.own_volumes.empty(); }
  [[nodiscard]] Error from_backend(Error error) const {
    if (error.status == Status::not_found) error.status = Status::invalid;
    return error.within("backend ", status().name);
  }

  void find_image() {
    const auto& image = order_.image;
    if (!contains(status().operations, operations::prepare.name)) {
      if (!image) return done_(image.error());
      return preflight({image->first.name, image->first.digest}, image->second->config);
    }
    if (!image && image.error().status != Status::not_found) return done_(image.error());
    const PrepareRequest request =
        image ? PrepareRequest{image->first.name, image->first.digest}
              : PrepareRequest{ImageName::parse(order_.spec.image)->full(), order_.pinned_digest};
    backend_->dispatcher->call(operations::prepare, order_.id, request, prepare_time,
                               [self = shared_from_this(), name = request.name](const Result<PrepareReply>& reply) {
                                 self->use_prepared(name, reply);
                               });
  }

  void use_prepared(const std::string& name, const Result<PrepareReply>& reply) {
    if (!reply) return done_(reply.error().within("backend ", status().name));
    if (!reply->config && !order_.image) return done_(from_backend(fail(Status::failed, "prepare gave no config")));
    preflight({name, reply->digest}, reply->config ? *reply->config : order_.image->second->config);
  }

  Result<> check_options() const {
    if (order_.spec.options.empty()) return {};
    const Json options = BERTH_TRY(Json::parse(order_.spec.options.text));
    const Json schema = Json::parse(backend_->manifest.options_schema.text).value_or(Json::object());
    return check_schema(options, schema).within("the options for backend ", status().name);
  }

  Result<LaunchPlan> make_plan(const ImageId& image, const ImageConfig& config) {
    const Action action{is_job() ? job_kind : service_kind, order_.project, order_.tier, backend_->manifest.isolation};
    BERTH_TRY(trust_.permit(action, image.digest));
    const Strings& features = status().features;
    const StopPolicy stop = BERTH_TRY(resolve_stop(order_.spec, config));
    LaunchPlan plan{{order_.id, status().name, image.digest, {}, boot_id(), stop}};
    const std::string& hostname = !order_.borrowed.hostname.empty() ? order_.borrowed.hostname
                                  : is_job()                        ? order_.id
                                                                    : order_.container;
    StartRequest& request = plan.request = BERTH_TRY(resolve_start(order_.spec, config, order_.id, hostname, features));
    request.image = image;
    plan.record.container = order_.container;
    add_defaults(request);
    if (!order_.trial) BERTH_TRY(reread_files(request, order_.file_sources));
    borrow(request);
    if (order_.image) plan.image = order_.image->second;
    // Output can be had from the log instead, but input has no other way in.
    if (order_.streams && (contains(features, "streams") || request.open_stdin)) request.streams = order_.streams;
    BERTH_TRY(name_volumes(request, config));
    for (const VolumeMount& volume : request.volumes)
      plan.record.volumes.push_back(cat(volume.project, '/', volume.name));
    plan.record.demand.memory_bytes = request.memory_bytes;
    plan.record.log_limit = request.log_limit;
    if (contains(features, "labels")) request.labels = order_.labels;
    plan.config = config;
    plan.can_exec = contains(status().operations, operations::exec.name);
    BERTH_TRY(check_options());
    if (contains(features, "network") && on_own_network(request)) BERTH_TRY(lease_address(plan));
    if (on_own_network(request)) {
      if (contains(features, "ports")) request.ports = order_.own_networking.ports;
      if (contains(features, "networks")) request.networks = order_.own_networking.networks;
    }
    StartRequest& networked = request.network_of.empty() ? request : order_.borrowed.network;
    add_name_files(networked, features, order_.names);
    std::tie(request.hosts_file, request.resolv_conf) = std::tie(networked.hosts_file, networked.resolv_conf);
    auto fit = check_fit(status(), {.features = features_needed(request)});
    if (fit && order_.spec.egress) fit = limit_egress(plan);
    if (!fit) {
      network_.release(order_.id);
      return fit.error();
    }
    return plan;
  }

  void add_defaults(StartRequest& request) const {
    Strings wanted = default_features(order_.spec, order_.defaults, !is_job());
    std::erase_if(wanted, [this](const std::string& feature) { return !contains(status().features, feature); });
    if (contains(wanted, "lasting_root")) request.lasting_root = order_.container;
    request.no_init |= contains(wanted, "no_init");
    request.new_privileges |= contains(wanted, "new_privileges");
    if (contains(wanted, "swap_bytes")) request.swap_bytes = request.memory_bytes;
    request.no_default_limits = contains(wanted, "no_default_limits");
  }

  void borrow(StartRequest& request) const {
    const Borrowed& from = order_.borrowed;
    std::tie(request.network_of, request.pid_of, request.ipc_of) = std::tie(from.network_of, from.pid_of, from.ipc_of);
  }

  Result<> lease_address(LaunchPlan& plan) {
    const std::string gateway = network_.subnet().gateway().text();
    std::optional<Address> kept;
    if (!order_.trial && !is_job()) {
      const AddressBook::Taken taken = BERTH_TRY(containers_.address_for(order_.container));
      kept = taken.address;
      plan.address_reused = taken.reused;
    }
    plan.request.network =
        order_.trial ? Attachment{gateway, gateway} : BERTH_TRY(network_.lease(order_.id, order_.group, kept));
    plan.record.address = plan.request.network->address;
    return {};
  }

  Result<> limit_egress(LaunchPlan& plan) {
    StartRequest& request = plan.request;
    AllowList allowed = BERTH_TRY(AllowList::parse(*order_.spec.egress));
    if (request.network_host) return invalid("egress cannot be limited on the host's network");
    // A job has no neighbours to lose.
    if (!request.network && is_job() && order_.spec.egress->empty() && contains(status().features, "network_none"))
      request.network_none = true;
    if (request.network_none) return {};
    if (!request.network)
      return invalid("backend ", status().name, " is not on berth's network, so its egress cannot be limited");
    if (!allowed.names.empty() && !order_.names.use_resolver)
      return invalid("egress by name needs the node's resolver; see compute.dns");
    plan.record.egress = order_.spec.egress;
    return order_.trial ? Result<>() : network_.restrict(order_.id, std::move(allowed));
  }

  Result<> name_volumes(StartRequest& request, const ImageConfig& config) const {
    for (const std::string& path : is_job() ? Strings{} : uncovered_volumes(request, config))
      request.volumes.push_back({.target = path});
    for (VolumeMount& volume : request.volumes) {
      if (volume.project.empty()) volume.project = order_.project;
      if (!volume.name.empty()) continue;
      if (is_job()) return invalid("a job's volume needs a name");
      std::string readable = clean_path(volume.target).substr(0, 64);
      std::replace_if(
          readable.begin(), readable.end(), [](char it) { return !is_plain_name(cat('a', it)); }, '-');
      volume.name =
          cat(order_.own_volumes, readable, '-', digest_of(clean_path(volume.target) + order_.volume_tag).substr(7, 8));
    }
    return {};
  }

  void preflight(const ImageId& image, const ImageConfig& config) {
    auto plan = make_plan(image, config);
    order_.streams.reset();
    if (!plan || !contains(status().operations, operations::preflight.name)) return done_(std::move(plan));
    StartRequest tried = plan->request;
    // The instances to share with may not exist yet.
    if (order_.trial) tried.network_of = tried.pid_of = tried.ipc_of = "";
    backend_->dispatcher->call(operations::preflight, order_.id, tried, preflight_time,
                               [self = shared_from_this(), plan](const Result<Nothing>& reply) {
                                 if (reply) return self->done_(plan);
                                 self->network_.release(plan->record.id);
                                 self->done_(self->from_backend(reply.error()));
                               });
  }

  Registry& registry_;
  Trust& trust_;
  Network& network_;
  Containers& containers_;
  LaunchOrder order_;
  std::function<void(Result<LaunchPlan>)> done_;
  LoadedBackend* backend_ = nullptr;
};

}  // namespace

LaunchOrder replica_order(const ServiceRecord& service, const ReplicaSpec& spec, int replica) {
  return {.spec = spec,
          .project = service.project,
          .own_volumes = cat(service.name, '@', replica, '@'),
          .names = {.search = cat(service.project, '.', internal_domain),
                    .servers = spec.dns,
                    .extra_hosts = spec.extra_hosts,
                    .search_domains = spec.dns_search,
                    .options = spec.dns_options},
          .labels = {{"berth.service", service.name}, {"berth.replica", cat(replica)}},
          .defaults = service.policy.defaults,
          .file_sources = service.policy.file_sources};
}

Strings uncovered_volumes(const Sandbox& sandbox, const ImageConfig& config) {
  std::set<std::string> covered{""};
  const auto cover = [&covered](const auto& mounts) {
    for (const auto& mount : mounts) covered.insert(clean_path(mount.target));
  };
  cover(sandbox.volumes);
  cover(sandbox.binds);
  cover(sandbox.read_only_binds);
  cover(sandbox.tmpfs);
  Strings paths;
  for (const std::string& path : config.volumes) {
    if (covered.insert(clean_path(path)).second) paths.push_back(cat('/', clean_path(path)));
  }
  return paths;
}

Wish wish_of(const WorkloadSpec& spec) {
  return {spec.backend, spec.isolation, features_needed(request_from(spec)), node_platform()};
}

void plan_launch(const NodeParts& parts, LaunchOrder order, std::function<void(Result<LaunchPlan>)> done) {
  std::make_shared<Gates>(parts, std::move(order), std::move(done))->choose_backend();
}

}  // namespace berth
