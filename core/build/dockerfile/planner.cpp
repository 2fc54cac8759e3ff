// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/planner.hpp"

#include "core/base/text_file.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "core/build/dockerfile/grammar.hpp"
#include "core/build/dockerfile/run_instruction.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/model/syntax/platform.hpp"
#include "internal/image_config.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

/// Each has a thread while it is built.
constexpr size_t most_stages = 500;

/// A FROM, and what follows it.
struct Section {
  const Instruction* from = nullptr;
  std::string name;
  std::vector<Instruction> instructions;
};

/// What a stage hands on to one that begins with it.
struct StageEnd {
  Settings settings;
  Strings arguments;  ///< The names that ARG has declared.
};

/// Marks an error that has its place already.
constexpr Cause placed{"placed"};

class Planner {
 public:
  Planner(const BuildRequest& request, std::string own_platform, const FindImage& find_image)
      : request_(request), own_platform_(std::move(own_platform)), find_image_(find_image) {}

  Result<Plan> run() {
    const std::string& name = request_.dockerfile_name;
    file_ = BERTH_TRY(parse_dockerfile(BERTH_TRY(normalise_text(request_.dockerfile).within(name)), name));
    BERTH_TRY(at(file_.syntax_line, check_syntax(file_.syntax)));
    BERTH_TRY(find_sections());
    const size_t target = BERTH_TRY(find_target());
    BERTH_TRY(set_global_arguments(sections_[target].name));
    const size_t last = BERTH_TRY(plan_section(target));
    for (const auto& [key, value] : request_.labels) ends_[last].settings.set_label(key, value);
    plan_.stages[last].settings = ends_[last].settings.json();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] std::string place_of(int line) const { return cat(request_.dockerfile_name, ':', line); }

  template <class T>
  Result<T> at(int line, Result<T> outcome) const {
    if (outcome || outcome.error().is(placed)) return outcome;
    return outcome.error().within(place_of(line)).because(placed);
  }

  Result<> find_sections() {
    for (const Instruction& instruction : file_.instructions) {
      BERTH_TRY(at(instruction.line, check_instruction(instruction)));
      const Strings& arguments = instruction.arguments;
      if (instruction.keyword == "FROM") {
        sections_.push_back({&instruction, arguments.size() == 3 ? lower(arguments[2]) : ""});
      } else if (!sections_.empty()) {
        sections_.back().instructions.push_back(instruction);
      } else if (instruction.keyword != "ARG") {
        return invalid(place_of(instruction.line), ": only ARG may come before the first FROM");
      }
    }
    if (sections_.size() > most_stages) return invalid(request_.dockerfile_name, " has over ", most_stages, " stages");
    return sections_.empty() ? invalid(request_.dockerfile_name, " has no FROM") : Result<>();
  }

  /// The last of that name before `end`.
  [[nodiscard]] std::optional<size_t> section_called(const std::string& name, size_t end) const {
    while (end-- > 0)
      if (!name.empty() && sections_[end].name == lower(name)) return end;
    return std::nullopt;
  }

  [[nodiscard]] Result<size_t> find_target() const {
    if (request_.target.empty()) return sections_.size() - 1;
    if (const auto found = section_called(request_.target, sections_.size())) return *found;
    Strings known;
    for (const Section& section : sections_)
      if (!section.name.empty()) known.push_back(section.name);
    return invalid(request_.dockerfile_name, " has no stage ", quote(request_.target),
                   known.empty() ? "" : suggestion(request_.target, known));
  }

  [[nodiscard]] std::optional<std::string> given(const std::string& name) const {
    const auto found = request_.arguments.find(name);
    return found != request_.arguments.end() ? std::optional(found->second) : std::nullopt;
  }

  Result<> set_global_arguments(const std::string& target) {
    const auto set = [this](const std::string& name, const std::string& usual) {
      set_variable(globals_, name, given(name).value_or(usual));
    };
    for (const auto& [prefix, platform] : {std::pair("BUILD", own_platform_), std::pair("TARGET", target_platform())}) {
      Strings parts = split(platform, '/');
      parts.resize(3);
      set(cat(prefix, "PLATFORM"), platform);
      set(cat(prefix, "OS"), parts[0]);
      set(cat(prefix, "ARCH"), parts[1]);
      set(cat(prefix, "VARIANT"), parts[2]);
    }
    set("TARGETSTAGE", target.empty() ? "default" : target);
    for (const Instruction* line = file_.instructions.data(); line->keyword == "ARG"; ++line) {
      for (const std::string& word : line->arguments) {
        const std::string name(cut(word, '=').first);
        if (const auto value = BERTH_TRY(at(line->line, value_of_argument(word, globals_))))
          set_variable(globals_, name, *value);
      }
    }
    for (const auto& [name, value] : request_.arguments) {
      if (!contains(words("http_proxy https_proxy ftp_proxy no_proxy all_proxy"), lower(name))) continue;
      for (const std::string& spelling : {lower(name), upper(name)})
        set_variable(plan_.proxy_env, spelling, given(spelling).value_or(value));
    }
    const std::string epoch = BERTH_TRY(value_of_argument("SOURCE_DATE_EPOCH", globals_)).value_or("");
    plan_.epoch = parse_integer<uint32_t>(epoch);
    if (epoch.empty() || plan_.epoch) return {};
    return invalid("SOURCE_DATE_EPOCH must be a number of seconds, not ", quote(epoch));
  }

  [[nodiscard]] std::string target_platform() const {
    return request_.platform.empty() ? own_platform_ : normalise_platform(request_.platform);
  }

  /// For NAME or NAME=DEFAULT.
  Result<std::optional<std::string>> value_of_argument(std::string_view word, const Strings& variables) const {
    const auto [name, usual] = cut(word, '=');
    if (auto value = given(std::string(name))) return value;
    return usual ? BERTH_TRY(expand_word(*usual, variables, file_.escape)) : value_in(globals_, name);
  }

  Result<size_t> add_stage(Stage stage, StageEnd end) {
    if (plan_.stages.size() >= most_stages) return invalid("a build has at most ", most_stages, " stages and images");
    stage.settings = end.settings.json();
    plan_.stages.push_back(std::move(stage));
    ends_.push_back(std::move(end));
    return ends_.size() - 1;
  }

  /// What the request has put in the place of that stage or image.
  [[nodiscard]] const StringMap::value_type* context_called(const std::string& name) const {
    const auto image = ImageName::parse(name);
    for (const auto& context : request_.contexts)
      if (context.first == name || (image && ImageName::parse(context.first).value_or({}) == *image)) return &context;
    return nullptr;
  }

  /// Lets a stage begin with an image, with a context, or with nothing.
  Result<StageEnd> begin_with(Stage& stage, std::string name, const std::string& platform) {
    const auto* context = context_called(name);
    if (context != nullptr && context->second.empty()) {
      plan_.context_paths[context->first].emplace_back("/");
      const CopyStep all{.origin = {.context = context->first}, .sources = {{"/"}}, .destination = "/"};
      stage.steps.push_back({stage.place, cat("COPY --from=", name, " / /"), "COPY / /", all});
    }
    if (context != nullptr) name = context->second.empty() ? "scratch" : context->second;
    stage.platform = platform.empty() ? own_platform_ : normalise_platform(platform);
    if (name == "scratch") return StageEnd{Settings(Json::object({{"WorkingDir", "/"}}), file_.escape)};
    BERTH_TRY(ImageName::parse(name));
    const BaseImage base = BERTH_TRY(find_image_(name, platform));
    stage.image = base.digest;
    const std::string& variant = base.config["variant"].string();
    stage.platform =
        variant.empty() || split(base.platform, '/').size() != 2 ? base.platform : cat(base.platform, '/', variant);
    stage.author = base.config["author"].string();
    return StageEnd{Settings(base.config["config"], file_.escape)};
  }

  Result<StageEnd> begin_stage(Stage& stage, size_t index) {
    const Instruction& from = *sections_[index].from;
    const std::string base = BERTH_TRY(expand_word(from.arguments.front(), globals_, file_.escape));
    if (base.empty()) return invalid("FROM: ", quote(from.arguments.front()), " gives no name");
    const auto written = from.flag("--platform");
    const std::string platform = written ? BERTH_TRY(expand_word(*written, globals_, file_.escape)) : request_.platform;
    if (written && platform.empty()) return invalid("FROM: --platform=", printable(*written), " gives no platform");
    BERTH_TRY(check_platform(platform));
    stage.text = cat("FROM ", base);
    if (request_.contexts.contains(stage.name)) return begin_with(stage, stage.name, platform);
    const auto parent = section_called(base, index);
    if (!parent) return begin_with(stage, base, platform);
    stage.parent = BERTH_TRY(plan_section(*parent));
    stage.platform = plan_.stages[*stage.parent].platform;
    stage.author = plan_.stages[*stage.parent].author;
    return ends_[*stage.parent];
  }

  Result<size_t> plan_section(size_t index) {
    if (planned_.contains(index)) return planned_.at(index);
    const Section& section = sections_[index];
    const int line = section.from->line;
    Stage stage{section.name.empty() && sections_.size() > 1 ? cat("stage-", index) : section.name, place_of(line)};
    stage.no_cache = request_.no_cache || contains(request_.no_cache_stages, stage.name);
    StageEnd end = BERTH_TRY(at(line, begin_stage(stage, index)));
    std::vector<Instruction> instructions;
    for (const std::string& trigger : strings_of(end.settings.json()["OnBuild"])) {
      Instruction& added = instructions.emplace_back(BERTH_TRY(at(line, read_trigger(trigger).within("ONBUILD"))));
      added.line = line;
      added.text.insert(0, "ONBUILD ");
    }
    end.settings = end.settings.inherited();
    if (!value_in(strings_of(end.settings.json()["Env"]), "PATH")) end.settings.set_env("PATH", usual_path);
    if (!request_.contexts.contains(stage.name))
      instructions.insert(instructions.end(), section.instructions.begin(), section.instructions.end());
    for (const Instruction& instruction : instructions) {
      Step& step = stage.steps.emplace_back(Step{place_of(instruction.line), instruction.text});
      if (instruction.keyword == "MAINTAINER") stage.author = instruction.arguments.front();
      BERTH_TRY(at(instruction.line, plan_step(step, instruction, end, index)));
    }
    return planned_[index] = BERTH_TRY(at(line, add_stage(std::move(stage), std::move(end))));
  }

  /// What --from names, in the section of that index.
  Result<Origin> origin_called(const std::string& name, size_t user) {
    if (name.empty()) return Origin{};
    if (contains(name, '$'))
      return invalid("--from takes no variable; make a stage with FROM ", printable(name), " AS NAME, and name that");
    const auto number = parse_integer<size_t>(name);
    if (const auto section = number ? number : section_called(name, sections_.size())) {
      if (*section >= user) return invalid("stage ", quote(name), " does not come before this one");
      return Origin{BERTH_TRY(plan_section(*section))};
    }
    if (const auto* context = context_called(name); context != nullptr && context->second.empty())
      return Origin{.context = context->first};
    if (images_.contains(name)) return Origin{images_.at(name)};
    Stage stage{name, place_of(sections_[user].from->line), "FROM " + name};
    StageEnd end = BERTH_TRY(begin_with(stage, name, request_.platform));
    return Origin{images_[name] = BERTH_TRY(add_stage(std::move(stage), std::move(end)))};
  }

  void note_use(const Origin& origin, const std::string& path) {
    if (!origin.stage && !contains(plan_.context_paths[origin.context], path))
      plan_.context_paths[origin.context].push_back(path);
  }

  Result<> declare_arguments(Step& step, const Instruction& instruction, StageEnd& end) const {
    step.history = "ARG";
    for (const std::string& word : instruction.arguments) {
      const std::string name(cut(word, '=').first);
      const auto value = BERTH_TRY(value_of_argument(word, end.settings.variables()));
      if (value) end.settings.set_argument(name, *value);
      if (!contains(end.arguments, name)) end.arguments.push_back(name);
      step.history += cat(' ', name, value ? '=' + *value : "");
    }
    return {};
  }

  Result<> plan_run(Step& step, const Instruction& instruction, const StageEnd& end, size_t section) {
    RunStep run = BERTH_TRY(read_run(instruction, end.settings));
    if (run.network.empty()) run.network = request_.network;
    // As on Docker, a file that one merely builds cannot reach the node's network by itself.
    if (run.network == "host" && request_.network != "host")
      return invalid("--network=host needs the build to have the host's network too; give it --network host");
    for (Mount& mount : run.mounts) {
      if (mount.type != MountType::bind && (mount.type != MountType::cache || mount.from.empty())) continue;
      mount.origin = BERTH_TRY(origin_called(mount.from, section));
      note_use(*mount.origin, escape_wildcards(mount.source));
    }
    Strings shown;
    for (const std::string& name : end.arguments) shown.push_back(cat(name, '=', value_in(run.env, name).value_or("")));
    step.history =
        cat("RUN ", shown.empty() ? "" : cat('|', shown.size(), ' ', join(shown, " "), ' '), join(run.argv, " "));
    step.work = std::move(run);
    return {};
  }

  Result<> plan_copy(Step& step, const Instruction& instruction, const StageEnd& end, size_t section) {
    CopyStep copy = BERTH_TRY(read_copy(instruction, end.settings));
    copy.origin = BERTH_TRY(origin_called(instruction.flag("--from").value_or(""), section));
    for (const CopySource& source : copy.sources)
      if (!source.path.empty()) note_use(copy.origin, source.path);
    step.history = history_of(instruction.keyword, copy);
    step.work = std::move(copy);
    return {};
  }

  Result<> plan_step(Step& step, const Instruction& instruction, StageEnd& end, size_t section) {
    const std::string& keyword = instruction.keyword;
    const auto named = [&keyword](const Result<>& outcome) {
      return outcome || outcome.error().is(placed) ? outcome : outcome.error().within(keyword);
    };
    if (keyword == "ARG") return named(declare_arguments(step, instruction, end));
    if (keyword == "RUN") return named(plan_run(step, instruction, end, section));
    if (keyword == "COPY" || keyword == "ADD") return named(plan_copy(step, instruction, end, section));
    step.history = keyword == "MAINTAINER" ? instruction.text : BERTH_TRY(end.settings.apply(instruction));
    if (keyword == "WORKDIR")
      step.work = FolderStep{end.settings.from_working_dir("."), end.settings.json()["User"].string()};
    return {};
  }

  const BuildRequest& request_;
  const std::string own_platform_;
  const FindImage& find_image_;
  Dockerfile file_;
  std::vector<Section> sections_;
  Strings globals_;
  Plan plan_;
  std::vector<StageEnd> ends_;            ///< For each stage of the plan.
  std::map<size_t, size_t> planned_;      ///< The stage of each section.
  std::map<std::string, size_t> images_;  ///< The stage of each image that files are taken from.
};

}  // namespace

Result<Plan> plan_build(const BuildRequest& request, const std::string& own_platform, const FindImage& find_image) {
  return Planner(request, own_platform, find_image).run();
}

}  // namespace berth::build
