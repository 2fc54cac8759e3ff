#include "core/cluster/orders.hpp"

#include "core/model/image_name.hpp"
#include "core/node/launches.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

bool shares_any(const Strings& held, const Strings& wanted) {
  return std::any_of(wanted.begin(), wanted.end(), [&held](const std::string& name) {
    return std::any_of(held.begin(), held.end(), [&name](const std::string& it) {
      return name.ends_with('@') ? it.starts_with(name) : it == name;
    });
  });
}

std::vector<Site> sites_for(const ClusterState& state, const Targets& targets, const Order& order,
                            const StringMap& refusals, bool agentless, const Placement* without) {
  std::map<std::string_view, Site> sites;
  for (const auto& [id, target] : state.targets.all()) {
    if (agentless ? id != order.siting.node : target.origin == Origin::agentless) continue;
    Site& site = sites[id] = {id,
                              target.tier,
                              target.facts ? &*target.facts : nullptr,
                              targets.silence_of(id),
                              targets.is_fresh(target),
                              target.draining};
    if (refusals.contains(id)) site.hindrance = "it refused: " + refusals.at(id);
    if (std::string reason = targets.network_problem(target); !reason.empty()) site.hindrance = std::move(reason);
    for (const AssignmentReport& stranger : targets.contact(id).strangers) {
      if (stranger.over || state.placements.find(stranger.decision) != nullptr) continue;
      site.placed = site.placed + stranger.demand;
      // As after a restore. A second copy could open the same volume.
      if (stranger.row && stranger.row->project == order.project && stranger.row->name == order.name)
        site.hindrance = "it runs a copy that is not on record here; see `berth nodes sweep`";
    }
  }
  for (const auto& [decision, placement] : state.placements.all()) {
    const auto found = sites.find(placement.node);
    if (found == sites.end() || &placement == without) continue;
    Site& site = found->second;
    const bool same = placement.project == order.project && placement.name == order.name;
    if (!same && !order.ports.empty() && !placement.is_job()) {
      const ServiceRecord* service = state.services.find(placement.key());
      const bool reported = placement.report && placement.report->row;
      for (const auto* ports : {reported ? &placement.report->row->ports : nullptr,
                                service != nullptr ? &service->policy.ports : nullptr}) {
        if (ports != nullptr) site.ports.insert(site.ports.end(), ports->begin(), ports->end());
      }
    }
    if (placement.ended()) continue;
    site.placed = site.placed + placement.demand;
    ++site.placements;
    site.copies += same ? 1 : 0;
  }
  std::vector<Site> listed;
  for (auto& [id, site] : sites) listed.push_back(std::move(site));
  return listed;
}

Decision choose_agentless(Site site, const Order& order, const std::string& image, const TrustConfig& trust) {
  const auto name = ImageName::parse(image);
  if (!name || name->tag == "latest")
    return {.refusal = invalid(
                "an agentless target takes only an image with a version: a digest, or a tag other than latest")};
  Decision decision{{examine_site(site, order, trust)}};
  for (size_t count = 0; count < order.replicas.size() && !decision.refusal; ++count, ++site.copies) {
    const Assessment verdict = examine_site(site, order, trust);
    if (verdict.reasons.empty()) {
      decision.choices.push_back({site.id, verdict.backend});
    } else {
      decision.refusal = fail(verdict.lasting ? Status::invalid : Status::unavailable, "target ", site.id, ": ",
                              join(verdict.reasons, ", and "));
    }
    decision.crowded = verdict.crowded;
    site.placed = site.placed + order.demand;
  }
  return decision;
}

}  // namespace

Order order_for(const ClusterState& state, const std::string& kind, const std::string& project,
                const WorkloadSpec& spec, const Siting& siting, const std::string& digest) {
  const auto standing = state.env.trust.check_revocation(digest);
  Order order{.kind = kind,
              .project = project,
              .wish = wish_of(spec),
              .siting = siting,
              .demand = {spec.memory_bytes},
              .host_network = spec.network_host,
              .has_bind = has_bind(spec),
              .digest = digest,
              .signers = state.env.trust.signers(digest),
              .revocation = standing ? "" : standing.error().message};
  order.wish.platform.clear();  // It is the image's that counts, and not this machine's.
  return order;
}

Strings holders_of(const ClusterState& state, const Strings& volumes) {
  if (volumes.empty()) return Strings{};
  std::set<std::string> used;
  std::set<std::string> holding;
  for (const auto& [decision, placement] : state.placements.all()) {
    if (shares_any(placement.volumes, volumes)) used.insert(placement.node);
  }
  for (const auto& [id, target] : state.targets.all()) {
    if (target.facts && shares_any(target.facts->volumes, volumes)) holding.insert(id);
  }
  const std::set<std::string>& homes = used.empty() ? holding : used;
  return {homes.begin(), homes.end()};
}

Result<Strings> homes_of(const ClusterState& state, const Strings& volumes, const Siting& siting) {
  Strings homes = holders_of(state, volumes);
  if (homes.size() <= 1 || !siting.node.empty()) return homes;
  return invalid("its volumes are on several nodes, ", join(homes), "; say which is meant with x-berth.node or --node");
}

Decision choose_sites(const ClusterState& state, const Targets& targets, const Order& order, const std::string& image,
                      const StringMap& refusals, const Placement* without) {
  const Target* pinned = state.targets.find(order.siting.node);
  const bool agentless = pinned != nullptr && pinned->origin == Origin::agentless;
  const std::vector<Site> sites = sites_for(state, targets, order, refusals, agentless, without);
  const auto named = [&order](const Site& site) {
    return site.facts != nullptr && selects(order.siting.node, *site.facts);
  };
  if (!order.siting.node.empty() && std::count_if(sites.begin(), sites.end(), named) > 1)
    return {.refusal = invalid("several nodes are called ", printable(order.siting.node), "; pin it by id")};
  const TrustConfig trust = state.env.trust.config();
  return agentless ? choose_agentless(sites.front(), order, image, trust)
                   : decide(sites, order, trust, state.env.kinds);
}

const BackendStatus* backend_on(const ClusterState& state, const std::string& node, const std::string& backend) {
  const Target* target = state.targets.find(node);
  if (target == nullptr || !target->facts) return nullptr;
  const auto& offered = target->facts->backends;
  const auto found = std::find_if(offered.begin(), offered.end(), [&](const auto& it) { return it.name == backend; });
  return found != offered.end() ? &*found : nullptr;
}

Result<> permit_again(const ClusterState& state, const Placement& placement) {
  const BackendStatus* backend = backend_on(state, placement.node, placement.backend);
  if (backend == nullptr)
    return fail(Status::unavailable, "node ", placement.node, " does not offer backend ", placement.backend, " now");
  return state.env.trust.permit({placement.workload_kind, placement.project, state.targets.at(placement.node).tier,
                                 backend->isolation.value_or(Isolation::none)},
                                placement.image.digest);
}

}  // namespace berth
