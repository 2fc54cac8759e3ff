// SPDX-License-Identifier: Apache-2.0
// From files to one document: finding them, variables, include, extends and merging.
#include <set>

#include "core/base/text_file.hpp"
#include "core/config/compose/file_names.hpp"
#include "core/config/compose/load.hpp"
#include "core/config/compose/variables.hpp"
#include "core/model/syntax/names.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

using namespace compose;

/// Bounds a chain of includes, or of services that extend each other.
constexpr size_t max_chain = 64;
/// Each file can include the next one twice.
constexpr int max_includes = 1000;

/// The items of a variable that holds a list. An unset one has none.
Strings listed_in(const StringMap& variables, const std::string& name, std::string_view separator = ",") {
  Strings items;
  for (std::string_view rest = variables.contains(name) ? variables.at(name) : std::string_view(); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(separator));
    if (!trim(item).empty()) items.emplace_back(trim(item));
    rest.remove_prefix(std::min(item.size() + separator.size(), rest.size()));
  }
  return items;
}

/// The first of the names that is in the folder.
std::optional<std::string> first_present(const std::string& folder, std::string_view names, Strings& warnings) {
  Strings present = words(names);
  std::erase_if(present, [&folder](const std::string& name) { return !exists(cat(folder, '/', name)); });
  if (present.empty()) return std::nullopt;
  if (present.size() > 1) warnings.push_back(cat(folder, " has ", join(present, " and "), "; only the first is read"));
  return cat(folder == "/" ? "" : folder, '/', present[0]);
}

Strings usual_files(const std::string& start, Strings& warnings) {
  constexpr auto override_names =
      "compose.override.yml compose.override.yaml docker-compose.override.yml docker-compose.override.yaml";
  for (std::string folder = start;; folder = parent_of(folder)) {
    const auto main = first_present(folder, compose_file_names, warnings);
    if (!main && folder != "/") continue;
    if (!main) return Strings{};
    const auto over = first_present(folder, override_names, warnings);
    return over ? Strings{*main, *over} : Strings{*main};
  }
}

/// As the shell knows it, since a project is named after the link that leads to its folder.
Result<std::string> working_folder(const ComposeOptions& options) {
  std::string real = BERTH_TRY(real_path(options.folder));
  if (!options.environment.contains("PWD")) return real;
  const std::string shown = cat('/', clean_path(options.environment.at("PWD")));
  return real_path(shown).value_or("") == real ? shown : real;
}

std::string folder_of(const Strings& files, const std::string& here) {
  for (const std::string& file : files)
    if (file != "-") return cat('/', clean_path(parent_of(file.starts_with('/') ? file : cat(here, '/', file))));
  return here;
}

Result<bool> reads_dot_env(const StringMap& environment) {
  const std::string word = lower(join(listed_in(environment, "COMPOSE_DISABLE_ENV_FILE")));
  if (contains(Strings{"1", "t", "true"}, word)) return false;
  if (contains(Strings{"", "0", "f", "false"}, word)) return true;
  return invalid("COMPOSE_DISABLE_ENV_FILE: ", quote(word), " is neither true nor false");
}

/// Those that are named, or with none any .env in `folder`.
Strings env_files_or_default(Strings files, const std::string& folder) {
  struct stat status {};
  if (files.empty() && ::stat((folder + "/.env").c_str(), &status) == 0 && !S_ISDIR(status.st_mode))
    files.push_back(folder + "/.env");
  return files;
}

/// Adds the variables of `files`. `outer` wins over the files, and a later file over an earlier one.
Result<StringMap> with_env_files(StringMap outer, const Strings& files, const EnvFileUse& use) {
  StringMap found;
  for (const std::string& file : files) found = BERTH_TRY(load_env_file(file, outer, std::move(found), use));
  outer.merge(found);
  return outer;
}

/// Which files a project is read from, and with which variables.
struct Sources {
  Strings files;       ///< None, if there is no file.
  std::string folder;  ///< The project's. It is named as the user reached it, which may be through a link.
  StringMap variables;
};

Result<Sources> find_sources(const ComposeOptions& options, Strings& warnings, Budget& budget) {
  const std::string here = BERTH_TRY(working_folder(options));
  const Strings env_files =
      options.env_files.empty() ? listed_in(options.environment, "COMPOSE_ENV_FILES") : options.env_files;
  const bool dot_env = env_files.empty() && BERTH_TRY(reads_dot_env(options.environment));

  // A first .env may say where the project is. The project's own then adds to it.
  Sources sources{options.files, folder_of(options.files, here), options.environment};
  const auto add_variables = [&](const Strings& files) -> Result<> {
    sources.variables = BERTH_TRY(with_env_files(std::move(sources.variables),
                                                 env_files_or_default(files, sources.folder), {&budget, &warnings}));
    return {};
  };
  if (dot_env || !env_files.empty()) BERTH_TRY(add_variables(env_files));
  if (!sources.files.empty()) return sources;
  const auto separator = sources.variables.find("COMPOSE_PATH_SEPARATOR");
  const bool usual = separator == sources.variables.end() || separator->second.empty();
  sources.files = listed_in(sources.variables, "COMPOSE_FILE", usual ? ":" : separator->second);
  if (sources.files.empty()) sources.files = usual_files(here, warnings);
  sources.folder = folder_of(sources.files, here);
  if (dot_env && sources.folder != here) BERTH_TRY(add_variables({}));
  return sources;
}

Result<> interpolate_tree(Yaml& node, const Context& context) {
  if (node.tag == "!reset") return {};
  if (contains(node.text, '$')) {
    Strings unset;
    std::string expanded = BERTH_TRY(node.here(interpolate(node.text, context.variables, unset)));
    BERTH_TRY(node.here(context.budget.spend({0, std::ssize(expanded) - std::ssize(node.text)})));
    node.text = std::move(expanded);
    node.plain = false;
    for (const std::string& name : unset)
      add_warning(context.warnings, cat(node.place.text(), ": the variable ", name, " is not set, so it is empty"));
  }
  for (Yaml& child : node.children) BERTH_TRY(interpolate_tree(child, context));
  return {};
}

Result<> prepare(Yaml& document, const Context& context) {
  BERTH_TRY(interpolate_tree(document, context));
  return canonicalise(document, context);
}

size_t memory_of(const StringMap& variables) {
  constexpr size_t per_entry = 100;
  size_t bytes = 0;
  for (const auto& [name, value] : variables) bytes += per_entry + name.size() + value.size();
  return bytes;
}

/// Adds a link to a chain, unless that closes a circle.
Result<Strings> lengthen(Strings chain, const std::string& link, const Yaml& at, std::string_view what) {
  if (contains(chain, link)) return at.error(what, " each other in a circle: ", join(chain, " -> "), " -> ", link);
  if (chain.size() == max_chain) return at.error("more than ", max_chain, ' ', what, " each other");
  chain.push_back(link);
  return chain;
}

/// Copies of those that another of them extends.
Yaml extended_services(const Yaml& services) {
  std::set<std::string> names;
  for (const Yaml& service : services.children) {
    if (service["extends"].text_of("file").empty()) names.insert(service["extends"].text_of("service"));
  }
  Yaml copies{Kind::map, services.place};
  std::ranges::copy_if(services.children, std::back_inserter(copies.children),
                       [&names](const Yaml& service) { return names.contains(service.key); });
  return copies;
}

class Loader {
 public:
  Loader(ComposeProject& project, Budget& budget) : project_(project), budget_(budget) {}

  /// Those that are not empty.
  Result<const std::vector<Yaml>*> documents_of(const std::string& file) {
    if (!files_.contains(file)) {
      const std::string source = file == "-" ? "/dev/stdin" : file;
      files_[file] = BERTH_TRY(Yaml::parse_all(BERTH_TRY(read_text_file(source)), source, budget_));
    }
    return &files_[file];
  }

  /// `includers` are the files that led here.
  Result<Yaml> load_all(const Strings& files, const Context& context, const Strings& includers) {
    Yaml merged;
    for (const std::string& file : files) {
      BERTH_TRY(documents_of(file));
      std::vector<Yaml> documents = std::move(files_.extract(file).mapped());
      for (Yaml& document : documents) {
        BERTH_TRY(prepare(document, context));
        // Now, since including and extending use up the tags.
        clear_tagged(merged, document);
        const Yaml includes = take(document, "include").value_or(Yaml{});
        for (const Yaml& entry : includes.children)
          BERTH_TRY(include(document, entry, context, BERTH_TRY(lengthen(includers, file, entry, "files include"))));
        const Yaml siblings = extended_services(document["services"]);
        for (Yaml& service : submap(document, "services").children)
          BERTH_TRY(extend(service, {.siblings = &siblings}, context, {service.key}));
        merge(merged, std::move(document), "");
      }
    }
    return merged;
  }

 private:
  /// Where an `extends` that names no file looks: among these services, or else in this file.
  struct Origin {
    const Yaml* siblings = nullptr;
    std::string file;
  };

  /// Reads nothing else of the file, which need not be valid on its own.
  Result<Yaml> service_in(const std::string& file, const std::string& name, const Context& context) {
    Yaml service;
    const std::vector<Yaml>* documents = BERTH_TRY(documents_of(file));
    for (const Yaml& whole : *documents) {
      if (whole["services"].find(name) == nullptr) continue;
      BERTH_TRY(whole["services"][name].here(budget_.spend(whole["services"][name].size())));
      Yaml part{Kind::map, whole.place};
      submap(part, "services").children.push_back(whole["services"][name]);
      BERTH_TRY(prepare(part, context));
      merge(service, take(submap(part, "services"), name).value_or(Yaml{}), "services.*");
    }
    return service;
  }

  Result<> extend(Yaml& service, Origin origin, const Context& context, const Strings& chain) {
    const auto extends = take(service, "extends");
    if (!extends) return {};
    const std::string& name = extends->text_of("service");
    if (!extends->text_of("file").empty()) origin = {.file = extends->text_of("file")};
    const bool local = origin.siblings != nullptr;
    const Strings longer =
        BERTH_TRY(lengthen(chain, local ? name : cat(name, " of ", origin.file), *extends, "services extend"));
    if (!local && !exists(origin.file)) return extends->error("there is no file ", origin.file);
    const Context inner{local ? context.folder : parent_of(origin.file), context.variables, context.warnings, budget_};
    if (local) BERTH_TRY(extends->here(budget_.spend((*origin.siblings)[name].size())));
    Yaml base = local ? (*origin.siblings)[name] : BERTH_TRY(service_in(origin.file, name, inner));
    if (base.kind != Kind::map)
      return extends->error("there is no service ", quote(name), local ? "" : " in ", origin.file);
    BERTH_TRY(extend(base, origin, inner, longer));
    std::tie(base.key, base.key_place, base.place) = std::tie(service.key, service.key_place, service.place);
    merge(base, std::move(service), "services.*");
    service = std::move(base);
    return {};
  }

  /// Does what needs an included project's own folder and variables.
  Result<> localise(Yaml& included, const Context& context) {
    resolve_devices(included, context);
    for (Yaml& service : submap(included, "services").children) {
      BERTH_TRY(fill_from_environment(member(service, "environment"), context));
      if (Yaml* build = member(service, "build")) put_default(*build, "context", context.folder);
    }
    for (const char* section : {"secrets", "configs"}) {
      for (const Yaml& source : included[section].children) {
        const auto value = context.variables.find(source.text_of("environment"));
        if (value == context.variables.end()) continue;
        BERTH_TRY(source.here(budget_.spend({0, std::ssize(value->second)})));
        project_.included_values.emplace(source["environment"].place.text(), value->second);
      }
    }
    return {};
  }

  Result<> include(Yaml& document, const Yaml& entry, const Context& context, const Strings& chain) {
    if (++includes_ > max_includes) return entry.error("more than ", max_includes, " files are included");
    const Strings files = BERTH_TRY(entry["path"].as_strings());
    const Strings env_files = BERTH_TRY(entry["env_file"].as_strings());
    if (files.empty()) return entry.error("name a file to include");
    for (const Strings& named : {files, env_files}) {
      for (const std::string& file : named)
        if (!exists(file)) return entry.error("include: there is no file ", file);
    }
    const std::string& given = entry.text_of("project_directory");
    const std::string folder = given.empty() ? parent_of(files[0]) : given;
    std::optional<StringMap> variables;
    if (const Strings own = env_files_or_default(env_files, folder); !own.empty()) {
      BERTH_TRY(entry.here(budget_.read_variables(memory_of(context.variables))));
      variables = BERTH_TRY(with_env_files(context.variables, own, {&budget_, &context.warnings}));
    }
    const Context inner{folder, variables ? *variables : context.variables, context.warnings, budget_};
    Yaml included = BERTH_TRY(load_all(files, inner, chain));
    BERTH_TRY(localise(included, inner));
    for (const std::string& section : words("services networks volumes secrets configs models")) {
      Yaml offered = take(included, section).value_or(Yaml{});
      for (Yaml& brought : offered.children) {
        Yaml* own = member(submap(document, section), brought.key);
        if (own != nullptr && own->tag == "!reset") continue;
        if (own != nullptr) merge(brought, std::move(*own), section + ".*");
        (own != nullptr ? *own : submap(document, section).children.emplace_back()) = std::move(brought);
      }
    }
    return {};
  }

  ComposeProject& project_;
  Budget& budget_;
  std::map<std::string, std::vector<Yaml>> files_;
  int includes_ = 0;
};

/// With only the characters that a project's name may have.
std::string normalised_name(const std::string& given) {
  std::string name = lower(given);
  std::erase_if(name, [](char character) { return !is_project_name(cat('a', character)); });
  return name.erase(0, name.find_first_not_of("-_"));
}

/// The last `name:` in the files, or else the folder's name.
Result<std::string> written_name(const Strings& files, Loader& loader, const Context& context) {
  std::string name;
  for (const std::string& file : files) {
    const std::vector<Yaml>* documents = BERTH_TRY(loader.documents_of(file));
    for (const Yaml& document : *documents) {
      const Yaml& node = document["name"];
      Strings unset;
      const std::string written = BERTH_TRY(node.here(interpolate(node.text, context.variables, unset)));
      if (written.empty()) continue;
      if (normalised_name(written).empty())
        return node.error(quote(written), " has none of a-z and 0-9, so it cannot name a project");
      name = written;
    }
  }
  if (!name.empty()) return name;
  name = base_name(context.folder);
  if (const std::string real = base_name(real_path(context.folder).value_or(context.folder)); real != name) {
    context.warnings.push_back(cat("the project is named after the link ", quote(name), ", not the folder ",
                                   quote(real), " that it leads to; choose with name: or -p"));
  }
  return name;
}

Result<std::string> project_name(const ComposeOptions& options, const Strings& files, Loader& loader,
                                 const Context& context) {
  const auto variable = context.variables.find("COMPOSE_PROJECT_NAME");
  std::string name =
      options.project.empty() && variable != context.variables.end() ? variable->second : options.project;
  if (name.empty()) {
    const std::string given = BERTH_TRY(written_name(files, loader, context));
    name = normalised_name(given);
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

Result<std::string> find_project_name(const ComposeOptions& options) {
  const Strings given = listed_in(options.environment, "COMPOSE_PROJECT_NAME", "\n");
  if (given.size() == 1 && is_project_name(given[0])) return given[0];
  ComposeProject project;
  Budget budget;
  const Sources sources = BERTH_TRY(find_sources(options, project.warnings, budget));
  if (sources.files.empty() && listed_in(sources.variables, "COMPOSE_PROJECT_NAME").empty()) return "";
  Loader loader(project, budget);
  return project_name(options, sources.files, loader, {sources.folder, sources.variables, project.warnings, budget});
}

Result<ComposeProject> load_compose(const ComposeOptions& options) {
  ComposeProject project;
  Budget budget;
  Sources sources = BERTH_TRY(find_sources(options, project.warnings, budget));
  if (sources.files.empty()) {
    return invalid("there is no compose.yaml in ", sources.folder, " or above it; name a file with -f")
        .because(no_compose_file);
  }
  project.variables = std::move(sources.variables);
  const Context context{sources.folder, project.variables, project.warnings, budget};
  Loader loader(project, budget);
  project.name = BERTH_TRY(project_name(options, sources.files, loader, context));
  project.variables["COMPOSE_PROJECT_NAME"] = project.name;
  project.document = BERTH_TRY(loader.load_all(sources.files, context, {}));
  if (project.document.kind == Kind::null) return invalid(sources.files[0], " is empty");
  const Strings profiles =
      options.profiles.empty() ? listed_in(project.variables, "COMPOSE_PROFILES") : options.profiles;
  BERTH_TRY(finish(project, profiles, context));
  // An anchor, or a file that several services use, is read once for each.
  std::set<std::string> seen;
  std::erase_if(project.warnings, [&seen](const std::string& warning) { return !seen.insert(warning).second; });
  return project;
}

}  // namespace berth::config
