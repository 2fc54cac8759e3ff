#include "core/config/compose_find.hpp"

#include "core/config/variables.hpp"
#include "core/model/text_file.hpp"
#include "support/files.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::compose {
namespace {

/// The first of the names that is in the folder.
std::optional<std::string> first_present(const std::string& folder, std::string_view names, Strings& warnings) {
  Strings present = words(names);
  std::erase_if(present, [&folder](const std::string& name) { return !exists(cat(folder, '/', name)); });
  if (present.empty()) return std::nullopt;
  if (present.size() > 1) warnings.push_back(cat(folder, " has ", join(present, " and "), "; only the first is read"));
  return cat(folder == "/" ? "" : folder, '/', present[0]);
}

Result<Strings> usual_files(const std::string& start, Strings& warnings) {
  for (std::string folder = start;; folder = parent_of(folder)) {
    const auto main =
        first_present(folder, "compose.yaml compose.yml docker-compose.yml docker-compose.yaml", warnings);
    if (main) {
      const auto over = first_present(
          folder, "compose.override.yml compose.override.yaml docker-compose.override.yml docker-compose.override.yaml",
          warnings);
      return over ? Strings{*main, *over} : Strings{*main};
    }
    if (folder == "/") return invalid("there is no compose.yaml in ", start, " or above it; name a file with -f");
  }
}

/// As the shell knows it, since a project is named after the link that leads to its folder.
Result<std::string> working_folder(const ComposeOptions& options) {
  const std::string real = BERTH_TRY(real_path(options.folder));
  const std::string shown =
      options.environment.contains("PWD") ? cat('/', clean_path(options.environment.at("PWD"))) : real;
  return real_path(shown).value_or("") == real ? shown : real;
}

std::string folder_of(const Strings& files, const std::string& here) {
  for (const std::string& file : files) {
    if (file != "-") return cat('/', clean_path(parent_of(file.starts_with('/') ? file : cat(here, '/', file))));
  }
  return here;
}

Result<bool> reads_dot_env(const StringMap& environment) {
  const std::string word = lower(join(listed_in(environment, "COMPOSE_DISABLE_ENV_FILE")));
  if (contains(Strings{"1", "t", "true"}, word)) return false;
  if (contains(Strings{"", "0", "f", "false"}, word)) return true;
  return invalid("COMPOSE_DISABLE_ENV_FILE: ", quote(word), " is neither true nor false");
}

}  // namespace

Strings listed_in(const StringMap& variables, const std::string& name, std::string_view separator) {
  Strings items;
  for (std::string_view rest = variables.contains(name) ? variables.at(name) : std::string_view(); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(separator));
    if (!trim(item).empty()) items.emplace_back(trim(item));
    rest.remove_prefix(std::min(item.size() + separator.size(), rest.size()));
  }
  return items;
}

Result<StringMap> load_env_file(const std::string& path, const StringMap& outer, StringMap earlier, Strings& warnings) {
  const std::string text = BERTH_TRY(read_text_file(path));
  Strings own;
  StringMap found = BERTH_TRY(parse_env_file(text, outer, std::move(earlier), &own).within(path));
  for (const std::string& warning : own) warnings.push_back(cat(path, ": ", warning));
  return found;
}

Result<StringMap> with_env_files(StringMap outer, Strings files, const std::string& folder, Strings& warnings) {
  struct stat status {};
  if (files.empty() && ::stat((folder + "/.env").c_str(), &status) == 0 && !S_ISDIR(status.st_mode))
    files.push_back(folder + "/.env");
  StringMap found;
  for (const std::string& file : files) found = BERTH_TRY(load_env_file(file, outer, std::move(found), warnings));
  outer.merge(found);
  return outer;
}

Result<Sources> find_sources(const ComposeOptions& options, Strings& warnings) {
  const std::string here = BERTH_TRY(working_folder(options));
  const Strings env_files =
      options.env_files.empty() ? listed_in(options.environment, "COMPOSE_ENV_FILES") : options.env_files;
  const bool dot_env = env_files.empty() && BERTH_TRY(reads_dot_env(options.environment));

  // A first .env may say where the project is. The project's own then adds to it.
  Sources sources{options.files, folder_of(options.files, here), options.environment};
  if (dot_env || !env_files.empty())
    sources.variables = BERTH_TRY(with_env_files(sources.variables, env_files, sources.folder, warnings));
  if (!sources.files.empty()) return sources;
  const auto separator = sources.variables.find("COMPOSE_PATH_SEPARATOR");
  const bool usual = separator == sources.variables.end() || separator->second.empty();
  sources.files = listed_in(sources.variables, "COMPOSE_FILE", usual ? ":" : separator->second);
  if (sources.files.empty()) sources.files = BERTH_TRY(usual_files(here, warnings));
  sources.folder = folder_of(sources.files, here);
  if (dot_env && sources.folder != here)
    sources.variables = BERTH_TRY(with_env_files(sources.variables, {}, sources.folder, warnings));
  return sources;
}

}  // namespace berth::compose
