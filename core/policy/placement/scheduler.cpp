// SPDX-License-Identifier: Apache-2.0
// The scheduler's scores, and its choice among the candidates that meet the constraints.
#include "core/policy/placement/scheduler.hpp"

#include <functional>
#include <set>

#include "support/text.hpp"

namespace berth::policy {
namespace {

/// So that work which asks for nothing is still shared out: this many placements count as half of a node.
constexpr double half_load_placements = 8;
constexpr int64_t base_score = 1000;

double share(int64_t used, int64_t all) { return all > 0 ? static_cast<double>(used) / static_cast<double>(all) : 0; }

/// All that a candidate's score depends on, kept close together: the info of thousands of nodes does not fit in a
/// cache.
struct Standing {
  Resources used;
  Resources capacity;
  int placements = 0;
  int copies = 0;
  int preferences = 0;
  bool has_image = false;
  int64_t sure_room = 0;  ///< See `sure_room_on`.

  Standing() = default;
  Standing(const Candidate& candidate, const ScheduleRequest& request)
      : used(candidate.info->local_use + candidate.placed),
        capacity(candidate.info->capacity),
        placements(candidate.placements),
        copies(candidate.copies),
        has_image(contains(candidate.info->images, request.digest)),
        sure_room(sure_room_on(candidate, request)) {
    for (const std::string& selector : request.constraints.prefer)
      preferences += selects(selector, *candidate.info, candidate.info->backends) ? 1 : 0;
    for (const std::string& selector : request.constraints.avoid)
      preferences -= selects(selector, *candidate.info, candidate.info->backends) ? 1 : 0;
  }

  [[nodiscard]] int64_t score(const Resources& resources, const Weights& weights) const {
    const Resources then = used + resources;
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
  Engine(std::span<const Candidate> candidates, ScheduleRequest request, const TrustConfig& trust,
         const Weights& weights)
      : sites_(candidates.begin(), candidates.end()), request_(std::move(request)), trust_(trust), weights_(weights) {
    // It must go on holding once the first replica has given the backend a name.
    if (request_.requirements.backend.empty() && !request_.requirements.isolation)
      request_.requirements.isolation = Isolation::container;
    std::ranges::sort(sites_, {}, &Candidate::id);
    verdicts_.resize(sites_.size());
    standings_.resize(sites_.size());
    judge_all();
  }

  Decision run() {
    Decision decision{verdicts_};
    std::ranges::stable_sort(decision.ranking,
                             [](const Assessment& a, const Assessment& b) { return a.score > b.score; });
    decision.choices.reserve(request_.replicas.size());
    for (const std::string& before : request_.replicas) {
      if (eligible_.empty()) {
        decision.refusal = refusal_from(verdicts_);
        decision.crowded = std::ranges::any_of(verdicts_, &Assessment::crowded);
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
    verdict = examine_candidate(sites_[index], request_, trust_);
    if (!verdict.reasons.empty()) return;
    standings_[index] = {sites_[index], request_};
    verdict.score = standings_[index].score(request_.resources, weights_);
    eligible_.emplace(-*verdict.score, index);
  }

  /// After a copy that cannot have brought a reason against the candidate.
  void rescore(size_t index) {
    Standing& standing = standings_[index];
    standing.used = standing.used + request_.resources;
    ++standing.placements;
    ++standing.copies;
    std::optional<int64_t>& score = verdicts_[index].score;
    auto entry = eligible_.extract({-score.value_or(0), index});
    score = standing.score(request_.resources, weights_);
    entry.value().first = -*score;
    eligible_.insert(std::move(entry));
  }

  void judge_all() {
    for (size_t index = 0; index < sites_.size(); ++index) judge(index);
  }

  [[nodiscard]] size_t best_for(const std::string& before) const {
    if (before.empty()) return eligible_.begin()->second;
    const auto old =
        std::lower_bound(sites_.begin(), sites_.end(), before,
                         [](const Candidate& candidate, const std::string& id) { return candidate.id < id; });
    const size_t index = old - sites_.begin();
    if (old == sites_.end() || old->id != before || !verdicts_[index].score) return eligible_.begin()->second;
    if (request_.returning) return index;
    return std::min(*eligible_.begin(), {-*verdicts_[index].score - weights_.stickiness, index}).second;
  }

  Choice take(size_t index) {
    Candidate& candidate = sites_[index];
    Choice choice{candidate.id, verdicts_[index].backend};
    candidate.placed = candidate.placed + request_.resources;
    ++candidate.placements;
    ++candidate.copies;
    // The first replica decides the backend for the rest, and the home of a volume that they share.
    const bool narrows = request_.requirements.backend.empty() || (request_.together && request_.homes.size() != 1);
    request_.requirements.backend = choice.backend;
    if (request_.together) request_.homes = {candidate.id};
    if (narrows) {
      judge_all();
    } else {
      --standings_[index].sure_room > 0 ? rescore(index) : judge(index);
    }
    return choice;
  }

  std::vector<Candidate> sites_;
  ScheduleRequest request_;
  const TrustConfig& trust_;
  const Weights& weights_;
  std::vector<Assessment> verdicts_;
  std::vector<Standing> standings_;                ///< Of the eligible.
  std::set<std::pair<int64_t, size_t>> eligible_;  ///< The best first.
};

}  // namespace

Decision decide(std::span<const Candidate> candidates, const ScheduleRequest& request, const TrustConfig& trust,
                const KindRegistry& kinds) {
  const auto kind = kinds.find(request.kind);
  if (kind == kinds.end())
    return {.refusal = invalid("this controller knows no workload of kind ", quote(request.kind))};
  return Engine(candidates, request, trust, kind->second.weights).run();
}

}  // namespace berth::policy
