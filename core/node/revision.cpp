#include "core/node/revision.hpp"

#include "core/model/identity.hpp"
#include "core/model/short_syntax.hpp"
#include "core/trust/digest.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t max_services = 1000;
constexpr int64_t max_replicas_in_a_file = 100'000;

bool is_working(const Service& service, const Version& version) {
  return std::any_of(service.replicas.begin(), service.replicas.end(), [&version](const Replica& replica) {
    return replica.revision == version.revision && replica.live() && !replica.dismissed &&
           (replica.proven || replica.serving());
  });
}

}  // namespace

Result<> about(const Deployment& deployment, const std::string& name, Result<> outcome) {
  const std::string& place = deployment.spec.services.at(name).place;
  return std::move(outcome).within(place, place.empty() ? "" : ": ", "service ", quote(name));
}

Result<> validate(const Deployment& deployment) {
  if (!is_project_name(deployment.project))
    return invalid(quote(deployment.project), " is not a project name: use a-z, 0-9, - and _");
  if (deployment.spec.services.size() > max_services)
    return invalid("a file holds at most ", max_services, " services");
  int64_t replicas = 0;
  for (const auto& [name, spec] : deployment.spec.services) {
    BERTH_TRY(about(deployment, name, validate(name, spec)));
    replicas += spec.replicas;
  }
  if (replicas > max_replicas_in_a_file)
    return invalid("a file holds at most ", max_replicas_in_a_file, " replicas in all");
  return {};
}

Result<> check_platform(const std::string& asked, const std::string& actual, std::string_view holder) {
  const std::string wanted = normalise_platform(asked);
  if (wanted.empty() || wanted == "linux" || cat(wanted, '/').starts_with(actual + '/')) return {};
  return invalid("platform: it is for ", printable(asked), ", and ", holder, " is ", actual);
}

bool is_orphan(const Deployment& deployment, const ServiceRecord& record) {
  return record.project == deployment.project && deployment.whole_file &&
         !deployment.spec.services.contains(record.name) && !contains(deployment.spec.inactive, record.name);
}

Result<Strings> order_of(const Deployment& deployment, const std::vector<const ServiceRecord*>& staying) {
  std::map<std::string, std::map<std::string, Dependency>> needs;
  for (const ServiceRecord* record : staying) {
    for (auto& [name, dependency] : needs[record->name] = record->policy.depends_on) dependency.optional = true;
  }
  for (const auto& [name, spec] : deployment.spec.services) needs[name] = spec.depends_on;
  Strings order = BERTH_TRY(dependency_order(needs));
  std::erase_if(order, [&deployment](const std::string& name) { return !deployment.spec.services.contains(name); });
  return order;
}

bool follows_update(const ServiceSpec& spec, const DeploymentReport& report) {
  return std::any_of(spec.depends_on.begin(), spec.depends_on.end(), [&report](const auto& need) {
    return need.second.restart && report.actions.contains(need.first) &&
           contains(Strings{"update", "restart"}, report.actions.at(need.first));
  });
}

std::string fingerprint_of(const Version& version) {
  return digest_of(version.image.digest + to_json(version.spec).text()).substr(7, 32);
}

bool same_replicas(const Version& a, const Version& b) {
  return a.backend == b.backend && a.own_networking == b.own_networking && fingerprint_of(a) == fingerprint_of(b);
}

ServiceRecord with_version(const Service& service, Version next) {
  ServiceRecord record = service.record;
  // A return to the version before finds its containers, even those that are not running.
  const auto is_previous = [&record](const Replica& it) { return it.revision == record.previous->revision; };
  if (record.previous && same_replicas(*record.previous, next) &&
      std::any_of(service.replicas.begin(), service.replicas.end(), is_previous))
    next = *record.previous;
  const bool previous_works =
      record.previous && record.previous->revision != next.revision && is_working(service, *record.previous);
  if (!previous_works)
    record.previous = is_working(service, record.current) ? std::optional(record.current) : std::nullopt;
  record.current = std::move(next);
  record.halted.clear();
  record.stopped.clear();
  return record;
}

void bring_up(ServiceRecord& record, const ServiceSpec& spec, bool is_new, const std::string& tag) {
  const int before = is_new ? 0 : record.policy.replicas;
  if (spec.replicas > before) {
    std::erase_if(record.volume_tags, [before](const VolumeTag& it) { return it.from > before; });
    record.volume_tags.push_back({before + 1, tag});
  }
  record.policy = spec;
  record.stopped.clear();
  record.halted.clear();
}

bool is_down(const Service& service) {
  const ServiceRecord& record = service.record;
  const auto has_ended = [&record](const Replica& it) {
    return !it.live() && !it.dismissed && it.revision == record.current.revision;
  };
  return !record.stopped.empty() || !record.halted.empty() ||
         std::any_of(service.replicas.begin(), service.replicas.end(), has_ended);
}

std::string action_for(const ServiceRecord* old, const ServiceRecord& record, bool update, bool down) {
  if (old == nullptr) return "create";
  if (update) return "update";
  if (record.restart_owed) return "restart";
  // What the daemon itself fills in is no change of the user's.
  ServicePolicy before = old->policy;
  std::tie(before.defaults, before.file_sources) = std::tie(record.policy.defaults, record.policy.file_sources);
  if (to_json(before).text() != to_json(record.policy).text() || old->published != record.published) return "change";
  return down ? "start" : "unchanged";
}

void warn_of_missing_defaults(DeploymentReport& report, const std::string& name, const ServiceSpec& spec,
                              const BackendStatus& backend) {
  const StringMap consequences{{"lasting_root", "starts with fresh files each time"},
                               {"no_init", "is not PID 1"},
                               {"new_privileges", "may gain nothing from set-id programs"}};
  if (backend.state != BackendState::ready) return;
  for (const std::string& feature : default_features(spec, spec.defaults, true)) {
    if (contains(backend.features, feature) || !consequences.contains(feature)) continue;
    report.warnings.push_back(cat("service ", quote(name), ' ', consequences.at(feature), ", since backend ",
                                  backend.name, " lacks the feature ", feature));
  }
}

std::string lacks_check_warning(const std::string& name, const std::string& needed) {
  return cat("service ", quote(needed), " has no health check, so service ", quote(name), " waits only for it to run");
}

Result<ServiceRecord> after_command(ServiceRecord record, Command what, std::optional<int> replica) {
  if (replica && (*replica < 1 || *replica > record.policy.replicas))
    return fail(Status::not_found, "service ", record.name, " has no replica ", *replica);
  const auto chosen = [&replica](int number) { return replica.value_or(number) == number; };
  if (what != Command::unload) std::erase_if(record.stopped, chosen);
  for (int number = 1; what == Command::stop && number <= record.policy.replicas; ++number) {
    if (chosen(number)) record.stopped.push_back(number);
  }
  if (what == Command::start) record.halted.clear();
  return record;
}

}  // namespace berth
