// From files to one document: variables, include, extends and merging.
#include "core/config/compose.hpp"
#include "core/config/compose_finish.hpp"
#include "core/config/compose_shapes.hpp"
#include "core/config/variables.hpp"
#include "core/model/identity.hpp"
#include "core/model/text_file.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace compose;

/// Bounds include and extends, and so stops their cycles.
constexpr int max_depth = 16;
constexpr int max_files = 1000;

std::string value_or_empty(const StringMap& map, const std::string& key) {
  return map.contains(key) ? map.at(key) : "";
}

Result<Strings> usual_files(const std::string& start) {
  for (std::string folder = start;; folder = parent_of(folder)) {
    for (const std::string& stem : words("compose docker-compose")) {
      for (const char* ending : {".yaml", ".yml"}) {
        Strings files{cat(folder, '/', stem, ending)};
        if (!exists(files[0])) continue;
        for (const char* other : {".override.yaml", ".override.yml"}) {
          if (files.size() == 1 && exists(cat(folder, '/', stem, other)))
            files.push_back(cat(folder, '/', stem, other));
        }
        return files;
      }
    }
    if (folder == "/") return invalid("there is no compose.yaml in ", start, " or above it; name a file with -f");
  }
}

/// `outer` wins over the files, and a later file over an earlier one.
Result<StringMap> with_env_files(const StringMap& outer, Strings files, const std::string& folder) {
  struct stat status {};
  if (files.empty() && ::stat((folder + "/.env").c_str(), &status) == 0 && !S_ISDIR(status.st_mode))
    files.push_back(folder + "/.env");
  StringMap variables = outer;
  for (const std::string& file : files) {
    const StringMap found = BERTH_TRY(parse_env_file(BERTH_TRY(read_text_file(file)), variables).within(file));
    for (const auto& [name, value] : found) {
      if (!outer.contains(name)) variables[name] = value;
    }
  }
  return variables;
}

Result<> interpolate_tree(Yaml& node, const Context& context) {
  if (contains(node.text, '$')) {
    Strings unset;
    node.text = BERTH_TRY(node.here(interpolate(node.text, context.variables, unset)));
    node.plain = false;
    for (const std::string& name : unset) {
      context.warnings.push_back(cat(node.place.text(), ": the variable ", name, " is not set, so it is empty"));
    }
  }
  for (Yaml& child : node.children) BERTH_TRY(interpolate_tree(child, context));
  return {};
}

class Loader {
 public:
  Result<Yaml> read(const std::string& file) {
    if (++files_read_ > max_files) return invalid("more than ", max_files, " files are included or extended");
    if (!documents_.contains(file)) documents_[file] = BERTH_TRY(Yaml::load(file == "-" ? "/dev/stdin" : file));
    return documents_[file];
  }

  Result<Yaml> load_all(const Strings& files, const Context& context, int depth) {
    Yaml merged;
    for (const std::string& file : files) {
      Yaml document = BERTH_TRY(load_one(file, context));
      const Yaml unextended = document;
      for (Yaml& service : submap(document, "services").children) BERTH_TRY(extend(service, unextended, context, 0));
      for (const Yaml& entry : take(document, "include").value_or(Yaml{}).children) {
        BERTH_TRY(include(document, entry, context, depth));
      }
      merge(merged, std::move(document));
    }
    return merged;
  }

 private:
  Result<Yaml> load_one(const std::string& file, const Context& context) {
    Yaml document = BERTH_TRY(read(file));
    if (document.kind == Yaml::Kind::null) return invalid(file, " is empty");
    BERTH_TRY(interpolate_tree(document, context));
    BERTH_TRY(canonicalise(document, context));
    return document;
  }

  Result<> extend(Yaml& service, const Yaml& document, const Context& context, int depth) {
    const auto extends = take(service, "extends");
    if (!extends) return {};
    if (depth > max_depth) return extends->error("services extend each other in a circle");
    const std::string file = extends->text_of("file");
    const Context inner{file.empty() ? context.folder : parent_of(file), context.variables, context.warnings};
    const Yaml source = file.empty() ? document : BERTH_TRY(load_one(file, inner));
    const Yaml* found = source["services"].find(extends->text_of("service"));
    if (found == nullptr) return extends->error("there is no service ", quote(extends->text_of("service")));
    Yaml base = *found;
    BERTH_TRY(extend(base, source, inner, depth + 1));
    std::tie(base.key, base.key_place, base.place) = std::tie(service.key, service.key_place, service.place);
    merge(base, std::move(service));
    service = std::move(base);
    return {};
  }

  Result<> include(Yaml& document, const Yaml& entry, const Context& context, int depth) {
    if (depth > max_depth) return entry.error("files include each other in a circle");
    const Strings files = BERTH_TRY(entry["path"].as_strings());
    if (files.empty()) return entry.error("name a file to include");
    const std::string folder =
        entry.find("project_directory") != nullptr ? entry.text_of("project_directory") : parent_of(files[0]);
    const StringMap variables =
        BERTH_TRY(with_env_files(context.variables, BERTH_TRY(entry["env_file"].as_strings()), folder));
    Yaml included = BERTH_TRY(load_all(files, {folder, variables, context.warnings}, depth + 1));
    // Entry by entry, so that the document's own !reset tags are still there when it is laid over earlier files.
    for (Yaml& section : included.children) {
      for (Yaml& brought : section.children) {
        Yaml* own = member(submap(document, section.key), brought.key);
        if (own != nullptr) merge(brought, std::move(*own));
        (own != nullptr ? *own : submap(document, section.key).children.emplace_back()) = std::move(brought);
      }
    }
    return {};
  }

  std::map<std::string, Yaml> documents_;
  int files_read_ = 0;
};

Result<std::string> project_name(const ComposeOptions& options, const Strings& files, Loader& loader,
                                 const Context& context) {
  std::string name =
      !options.project.empty() ? options.project : value_or_empty(context.variables, "COMPOSE_PROJECT_NAME");
  if (name.empty()) {
    name = base_name(context.folder);
    for (const std::string& file : files) {
      const Yaml document = BERTH_TRY(loader.read(file));
      Strings unset;
      const std::string written =
          BERTH_TRY(document["name"].here(interpolate(document.text_of("name"), context.variables, unset)));
      if (!written.empty()) name = written;
    }
    const std::string given = name;
    name = lower(name);
    std::erase_if(name, [](char character) { return !is_project_name(cat('a', character)); });
    name.erase(0, name.find_first_not_of("-_"));
    if (name.empty()) name = given;
    if (name != lower(given))
      context.warnings.push_back(
          cat("the project is called ", name, ", since ", quote(given), " has characters that a name cannot"));
  }
  if (!is_project_name(name))
    return invalid(quote(name), " is not a project name; give one of a-z, 0-9, - and _ with -p");
  return name;
}

}  // namespace

Result<ComposeProject> load_compose(const ComposeOptions& options) {
  const std::string here = BERTH_TRY(real_path(options.folder));
  Strings files = options.files;
  if (files.empty())
    files = split(
        value_or_empty(BERTH_TRY(with_env_files(options.environment, options.env_files, here)), "COMPOSE_FILE"), ':');
  if (files.empty()) files = BERTH_TRY(usual_files(here));

  ComposeProject project;
  const std::string first = files[0].starts_with('/') ? files[0] : cat(here, '/', files[0]);
  const std::string folder = cat('/', clean_path(parent_of(first)));
  project.variables = BERTH_TRY(with_env_files(options.environment, options.env_files, folder));
  const Context context{folder, project.variables, project.warnings};
  Loader loader;
  project.name = project.variables["COMPOSE_PROJECT_NAME"] = BERTH_TRY(project_name(options, files, loader, context));
  project.document = BERTH_TRY(loader.load_all(files, context, 0));
  const Strings profiles =
      options.profiles.empty() ? split(value_or_empty(project.variables, "COMPOSE_PROFILES"), ',') : options.profiles;
  BERTH_TRY(finish(project, profiles, context));
  return project;
}

}  // namespace berth
