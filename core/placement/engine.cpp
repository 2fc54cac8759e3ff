// The engine's scores, and its choice among the sites that meet the constraints.
#include "core/placement/engine.hpp"

#include <set>

#include "support/text.hpp"

namespace berth {
namespace {

/// So that work which asks for nothing is still shared out: this many placements count as half of a node.
constexpr double half_load_placements = 8;
constexpr int64_t base_score = 1000;

double share(int64_t used, int64_t all) { return all > 0 ? static_cast<double>(used) / static_cast<double>(all) : 0; }

int64_t score_of(const Site& site, const Order& order, const Weights& weights) {
  const Facts& facts = *site.facts;
  const Demand used = facts.local_use + site.placed + order.demand;
  const double load = std::max({share(used.memory_bytes, facts.capacity.memory_bytes),
                                share(used.cpu_millis, facts.capacity.cpu_millis),
                                site.placements / (site.placements + half_load_placements)});
  int64_t score = base_score - int64_t{weights.spread} * site.copies -
                  static_cast<int64_t>(weights.load * std::clamp(load, 0.0, 1.0));
  if (site.copies > 0 || contains(facts.images, order.digest)) score += weights.image;
  for (const std::string& selector : order.siting.prefer) score += selects(selector, facts) ? weights.preference : 0;
  for (const std::string& selector : order.siting.avoid) score -= selects(selector, facts) ? weights.preference : 0;
  return score;
}

/// Nodes with the same reasons are named together, and only the first few of either.
Error refusal_from(const std::vector<Assessment>& verdicts) {
  constexpr size_t shown = 3;
  if (verdicts.empty()) return invalid("there is no node; add one under peers, or with `berth nodes add`");
  std::map<std::pair<bool, std::string>, Strings> nodes;
  for (const Assessment& verdict : verdicts)
    nodes[{verdict.lasting, join(verdict.reasons, ", and ")}].push_back(verdict.node);
  Strings parts;
  for (auto& [reason, ids] : nodes) {
    const size_t more = ids.size() - std::min(ids.size(), shown);
    ids.resize(ids.size() - more);
    parts.push_back(cat(join(ids), more > 0 ? cat(" and ", more, " more") : "", ": ", reason.second));
  }
  if (parts.size() > shown) {
    parts.resize(shown);
    parts.emplace_back("see --dry-run for the rest");
  }
  return fail(nodes.begin()->first.first ? Status::invalid : Status::unavailable, "no node fits: ", join(parts, "; "));
}

class Engine {
 public:
  Engine(std::span<const Site> sites, Order order, const TrustConfig& trust, const Weights& weights)
      : sites_(sites.begin(), sites.end()), order_(std::move(order)), trust_(trust), weights_(weights) {
    // It must go on holding once the first replica has given the backend a name.
    if (order_.wish.backend.empty() && !order_.wish.isolation) order_.wish.isolation = Isolation::container;
    std::sort(sites_.begin(), sites_.end(), [](const Site& a, const Site& b) { return a.id < b.id; });
    verdicts_.resize(sites_.size());
    judge_all();
  }

  Decision run() {
    Decision decision{verdicts_};
    std::stable_sort(decision.ranking.begin(), decision.ranking.end(),
                     [](const Assessment& a, const Assessment& b) { return a.score > b.score; });
    for (const std::string& before : order_.replicas) {
      if (eligible_.empty()) {
        decision.refusal = refusal_from(verdicts_);
        decision.crowded = std::any_of(verdicts_.begin(), verdicts_.end(), std::mem_fn(&Assessment::crowded));
        break;
      }
      decision.choices.push_back(take(best_for(before)));
    }
    return decision;
  }

 private:
  void judge(size_t index) {
    Assessment& verdict = verdicts_[index];
    if (verdict.score) eligible_.erase({-*verdict.score, index});
    verdict = examine_site(sites_[index], order_, trust_);
    if (!verdict.reasons.empty()) return;
    verdict.score = score_of(sites_[index], order_, weights_);
    eligible_.emplace(-*verdict.score, index);
  }

  void judge_all() {
    for (size_t index = 0; index < sites_.size(); ++index) judge(index);
  }

  [[nodiscard]] size_t best_for(const std::string& before) const {
    const auto old = std::lower_bound(sites_.begin(), sites_.end(), before,
                                      [](const Site& site, const std::string& id) { return site.id < id; });
    const size_t index = old - sites_.begin();
    if (old == sites_.end() || old->id != before || !verdicts_[index].score) return eligible_.begin()->second;
    return std::min(*eligible_.begin(), {-*verdicts_[index].score - weights_.stickiness, index}).second;
  }

  Choice take(size_t index) {
    Site& site = sites_[index];
    Choice choice{site.id, verdicts_[index].backend};
    site.placed = site.placed + order_.demand;
    ++site.placements;
    ++site.copies;
    // The first replica settles the backend for the rest, and the home of a volume that they share.
    const bool narrows = order_.wish.backend.empty() || (order_.together && order_.homes.size() != 1);
    order_.wish.backend = choice.backend;
    if (order_.together) order_.homes = {site.id};
    narrows ? judge_all() : judge(index);
    return choice;
  }

  std::vector<Site> sites_;
  Order order_;
  const TrustConfig& trust_;
  const Weights& weights_;
  std::vector<Assessment> verdicts_;
  std::set<std::pair<int64_t, size_t>> eligible_;  ///< The best first.
};

}  // namespace

Decision decide(std::span<const Site> sites, const Order& order, const TrustConfig& trust, const KindRegistry& kinds) {
  const auto kind = kinds.find(order.kind);
  if (kind == kinds.end()) return {.refusal = invalid("this controller knows no workload of kind ", quote(order.kind))};
  return Engine(sites, order, trust, kind->second.weights).run();
}

}  // namespace berth
