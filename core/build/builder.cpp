// SPDX-License-Identifier: Apache-2.0
#include "core/build/builder.hpp"

#include <future>

#include "core/base/utc.hpp"
#include "core/build/context/listing.hpp"
#include "core/build/context_copy.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "core/build/dockerfile/planner.hpp"
#include "core/build/selection.hpp"
#include "core/build/steps.hpp"
#include "core/model/syntax/units.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

struct BuiltStage {
  Snapshot files;
  std::string base;
  Json history = Json::array();
  /// When its last step was first done. So a build that is all cached gives the same image again.
  std::string created;
};

class Builder {
 public:
  Builder(Session& session, const FindBase& find_base) : session_(session), find_base_(find_base) {}

  Result<Built> run() {
    plan_ = BERTH_TRY(plan_build(session_.request, node_platform(), std::bind_front(&Builder::describe_base, this)));
    for (const auto& [name, paths] : plan_.context_paths) BERTH_TRY(open_context(name, paths));
    Built built{BERTH_TRY(digest_of_source())};
    if (session_.request.only_check) return built;
    const BuiltStage last = BERTH_TRY(build_stages());
    const auto config_for = [&](const std::string& /*none*/) { return config_of(plan_.stages.back(), last); };
    built.image = BERTH_TRY(images::assemble_image(session_.images.content(), last.files->layers, {}, config_for));
    built.files = last.files;
    return built;
  }

 private:
  Result<BaseImage> describe_base(const std::string& name, const std::string& platform) {
    images::ImageHandle& image = found_[{name, platform}];
    if (!image) image = BERTH_TRY(find_base_(name, platform));
    BERTH_TRY(images::check_can_derive(*image));
    bases_[image->manifest.digest] = image;
    auto config = BERTH_TRY(session_.images.content().config_document(*image));
    return BaseImage{image->manifest.digest, image->platform, std::move(config)};
  }

  Result<> open_context(const std::string& name, const Strings& paths) {
    if (const auto uploaded = name.empty() ? session_.requester.uploaded_context() : nullptr) {
      contexts_[name] = std::make_shared<ListedTree>(BERTH_TRY(gather(*uploaded, paths)));
      return {};
    }
    const BuildRequest& request = session_.request;
    const std::string key = session_.key_of({"context", request.context_key, request.target, name});
    const Cache::Claim& folder = claims_.emplace_back(BERTH_TRY(session_.cache.claim(key, Sharing::own, {})));
    const StepReport report(session_.requester, {.text = name.empty() ? "context" : "context " + name});
    auto copy = copy_context(session_.requester, name, paths, *folder, session_.images.content().max_layer_bytes());
    if (copy)
      report.print(cat("sent ", copy->sent_files, copy->sent_files == 1 ? " file, " : " files, ",
                       format_bytes(copy->sent_bytes), '\n'));
    contexts_[name] = std::make_shared<ListedTree>(BERTH_TRY(report.end_with(std::move(copy))).tree);
    return {};
  }

  [[nodiscard]] Result<std::string> digest_of_source() const {
    const BuildRequest& request = session_.request;
    Digester digester;
    digester.add(to_json(Strings{request.dockerfile, request.target, request.platform}).text());
    for (const StringMap* values : {&request.arguments, &request.labels, &request.contexts})
      digester.add(to_json(*values).text());
    for (const auto& [name, tree] : contexts_) BERTH_TRY(add_to_digest(digester, BERTH_TRY(select_path(*tree, {}))));
    return digester.finish();
  }

  Result<Source> source_of(const Origin& origin) {
    if (!origin.stage) {
      const std::string title = origin.context.empty() ? "the context" : "context " + quote(origin.context);
      return Source{contexts_.at(origin.context), {}, title + ", or .dockerignore leaves it out"};
    }
    const Snapshot files = BERTH_TRY(await_stage(*origin.stage)).files;
    return Source{BERTH_TRY(tree_of(session_.images, files)), files->manifest.digest,
                  quote(plan_.stages[*origin.stage].name)};
  }

  Result<BuiltStage> await_stage(size_t index) const {
    const auto stage = std::shared_future(stages_[index]).get();
    return stage ? stage : fail(Status::cancelled, "cancelled");
  }

  [[nodiscard]] std::string time_of(int64_t ms) const {
    return format_utc(plan_.epoch.value_or(ms / 1000) * 1'000'000'000 + (plan_.epoch ? 0 : ms % 1000 * 1'000'000));
  }

  Result<BuiltStage> begin_stage(const Stage& stage) {
    if (stage.parent) return await_stage(*stage.parent);
    BuiltStage built{.base = stage.image, .created = time_of(0)};
    std::vector<images::Layer> layers;
    if (!stage.image.empty()) {
      layers = bases_.at(stage.image)->layers;
      const Json config = BERTH_TRY(session_.images.content().config_document(*bases_.at(stage.image)));
      built.history = images::history_of(config);
      if (!plan_.epoch && !config["created"].string().empty()) built.created = config["created"].string();
    }
    built.files = BERTH_TRY(snapshot_of(session_.images, stage.platform, layers));
    return built;
  }

  Result<> do_step(const Stage& stage, const Step& step, const StepReport& report, BuiltStage& built) {
    StepWork work{session_,   report,         built.files,
                  built.base, stage.no_cache, std::bind_front(&Builder::source_of, this)};
    const auto outcome = std::visit(
        [&work]<class Kind>(const Kind& kind) -> Result<StepOutcome> {
          if constexpr (std::is_same_v<Kind, std::monostate>)
            return StepOutcome{work.lower};
          else
            return carry_out(work, kind);
        },
        step.work);
    if (!outcome && outcome.error().status == Status::cancelled) return outcome.error();
    report.end(!outcome ? StepState::failed : work.was_cached ? StepState::cached : StepState::done);
    if (!outcome) return outcome.error().within(step.place, ": ", brief(step.text));
    std::tie(built.files, built.created) = std::pair(outcome->snapshot, time_of(outcome->created_ms));
    return {};
  }

  /// On one line, and short enough to leave room for the cause.
  static std::string brief(const std::string& text) {
    constexpr size_t longest = 120;
    const std::string line = printable(without_passwords(join(words(text), " ")));
    return line.size() > longest ? line.substr(0, line.rfind(' ', longest)) + " ..." : line;
  }

  Result<BuiltStage> build_stage(const Stage& stage) {
    const auto has_work = [](const Step& step) { return !std::holds_alternative<std::monostate>(step.work); };
    BuildProgress heading{.stage = stage.name,
                          .total = static_cast<int>(std::ranges::count_if(stage.steps, has_work)) + 1};
    const auto announce = [&](const std::string& text) {
      ++heading.number;
      heading.text = without_passwords(text);
      return StepReport(session_.requester, heading);
    };
    if (stage.parent) BERTH_TRY(await_stage(*stage.parent));
    const StepReport from = announce(stage.text);
    BuiltStage built = BERTH_TRY(from.end_with(begin_stage(stage)).within(stage.place));
    for (const Step& step : stage.steps) {
      BERTH_TRY(session_.deadline().pause({}));
      const size_t layers = built.files->layers.size();
      if (has_work(step)) BERTH_TRY(do_step(stage, step, announce(step.text), built));
      Json& entry = built.history.append(Json::object({{"created", built.created}, {"created_by", step.history}}));
      if (built.files->layers.size() == layers) entry.put("empty_layer", true);
    }
    return built;
  }

  /// Each on a thread of its own. The first to fail stops the others.
  Result<BuiltStage> build_stages() {
    std::vector<std::promise<Result<BuiltStage>>> outcomes(plan_.stages.size());
    for (auto& outcome : outcomes) stages_.emplace_back(outcome.get_future());
    {
      WorkerPool threads(outcomes.size());
      for (size_t index = 0; index < outcomes.size(); ++index) {
        threads.submit([this, index, &outcomes] {
          auto built = build_stage(plan_.stages[index]);
          if (!built) session_.cancelled.raise();
          outcomes[index].set_value(std::move(built));
        });
      }
    }
    for (const auto& stage : stages_)
      if (!stage.get() && stage.get().error().status != Status::cancelled) return stage.get();
    return stages_.back().get();
  }

  static Json config_of(const Stage& stage, const BuiltStage& built) {
    Json config = bare_config(stage.platform, built.files->layers);
    config.put("created", built.created);
    if (!stage.author.empty()) config.put("author", stage.author);
    config.put("config", stage.settings);
    config.put("history", built.history);
    return config;
  }

  Session& session_;
  const FindBase& find_base_;
  Plan& plan_ = session_.plan;
  std::map<std::pair<std::string, std::string>, images::ImageHandle> found_;  ///< By name and platform.
  std::map<std::string, images::ImageHandle> bases_;                          ///< By digest.
  std::vector<Cache::Claim> claims_;
  std::map<std::string, std::shared_ptr<const FileTree>> contexts_;
  std::vector<std::shared_future<Result<BuiltStage>>> stages_;
};

}  // namespace

Result<Built> build_image(Session& session, const FindBase& find_base) { return Builder(session, find_base).run(); }

}  // namespace berth::build
