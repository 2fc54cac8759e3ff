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

/// All that a site's score depends on, kept close together: the facts of thousands of sites do not fit in a cache.
struct Standing {
  Demand used;
  Demand capacity;
  int placements = 0;
  int copies = 0;
  int preferences = 0;
  bool has_image = false;
  int64_t sure_room = 0;  ///< See `sure_room_on`.

  Standing() = default;
  Standing(const Site& site, const Order& order)
      : used(site.facts->local_use + site.placed),
        capacity(site.facts->capacity),
        placements(site.placements),
        copies(site.copies),
        has_image(contains(site.facts->images, order.digest)),
        sure_room(sure_room_on(site, order)) {
    for (const std::string& selector : order.siting.prefer) preferences += selects(selector, *site.facts) ? 1 : 0;
    for (const std::string& selector : order.siting.avoid) preferences -= selects(selector, *site.facts) ? 1 : 0;
  }

  [[nodiscard]] int64_t score(const Demand& demand, const Weights& weights) const {
    const Demand then = used + demand;
    const double load =
        std::max({share(then.memory_bytes, capacity.memory_bytes), share(then.cpu_millis, capacity.cpu_millis),
                  placements / (placements + half_load_placements)});
    return base_score - int64_t{weights.spread} * copies -
           static_cast<int64_t>(weights.load * std::clamp(load, 0.0, 1.0)) +
           (copies > 0 || has_image ? weights.image : 0) + int64_t{weights.preference} * preferences;
  }
};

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
    standings_.resize(sites_.size());
    judge_all();
  }

  Decision run() {
    Decision decision{verdicts_};
    std::stable_sort(decision.ranking.begin(), decision.ranking.end(),
                     [](const Assessment& a, const Assessment& b) { return a.score > b.score; });
    decision.choices.reserve(order_.replicas.size());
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
    standings_[index] = {sites_[index], order_};
    verdict.score = standings_[index].score(order_.demand, weights_);
    eligible_.emplace(-*verdict.score, index);
  }

  /// After a copy that cannot have brought a reason against the site.
  void rescore(size_t index) {
    Standing& standing = standings_[index];
    standing.used = standing.used + order_.demand;
    ++standing.placements;
    ++standing.copies;
    std::optional<int64_t>& score = verdicts_[index].score;
    auto entry = eligible_.extract({-score.value_or(0), index});
    score = standing.score(order_.demand, weights_);
    entry.value().first = -*score;
    eligible_.insert(std::move(entry));
  }

  void judge_all() {
    for (size_t index = 0; index < sites_.size(); ++index) judge(index);
  }

  [[nodiscard]] size_t best_for(const std::string& before) const {
    if (before.empty()) return eligible_.begin()->second;
    const auto old = std::lower_bound(sites_.begin(), sites_.end(), before,
                                      [](const Site& site, const std::string& id) { return site.id < id; });
    const size_t index = old - sites_.begin();
    if (old == sites_.end() || old->id != before || !verdicts_[index].score) return eligible_.begin()->second;
    if (order_.returning) return index;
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
    if (narrows) {
      judge_all();
    } else {
      --standings_[index].sure_room > 0 ? rescore(index) : judge(index);
    }
    return choice;
  }

  std::vector<Site> sites_;
  Order order_;
  const TrustConfig& trust_;
  const Weights& weights_;
  std::vector<Assessment> verdicts_;
  std::vector<Standing> standings_;                ///< Of the eligible.
  std::set<std::pair<int64_t, size_t>> eligible_;  ///< The best first.
};

}  // namespace

Decision decide(std::span<const Site> sites, const Order& order, const TrustConfig& trust, const KindRegistry& kinds) {
  const auto kind = kinds.find(order.kind);
  if (kind == kinds.end()) return {.refusal = invalid("this controller knows no workload of kind ", quote(order.kind))};
  return Engine(sites, order, trust, kind->second.weights).run();
}

}  // namespace berth
