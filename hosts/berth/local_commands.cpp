// SPDX-License-Identifier: Apache-2.0
// The commands that need no daemon.
#include <cstdlib>
#include <ctime>

#include "core/model/syntax/names.hpp"
#include "hosts/berth/commands.hpp"
#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/process.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string filled_in(std::string text, const StringMap& blanks) {
  for (const auto& [blank, value] : blanks) {
    for (size_t at = text.find(blank); at != std::string::npos; at = text.find(blank, at + value.size()))
      text.replace(at, blank.size(), value);
  }
  return text;
}

Result<> copy_template(const std::string& from, const std::string& to, const StringMap& blanks) {
  BERTH_TRY(make_folders(to, 0777));
  for (const std::string& name : BERTH_TRY(list_folder(from))) {
    const std::string source = cat(from, '/', name);
    if (exists(source + "/.")) {
      BERTH_TRY(copy_template(source, cat(to, '/', name), blanks));
      continue;
    }
    const std::string text = filled_in(BERTH_TRY(read_file(source)), blanks);
    BERTH_TRY(write_file(cat(to, '/', name), text, text.starts_with("#!") ? 0777 : 0666));
  }
  return {};
}

/// A project is the templates `any`, then those of its build system, and then those of its language.
struct Language {
  std::string_view name;
  std::string build_system;
  std::string source;
  std::string tools;  ///< Debian's packages.
};

Result<Language> language_called(const std::string& name) {
  for (const Language& language :
       {Language{"c", "cmake", "backend.c", "cmake"}, Language{"cpp", "cmake", "backend.cpp", "cmake"},
        Language{"rust", "make", "src/lib.rs", "cargo, pkg-config"},
        Language{"go", "make", "backend.go", "golang-go, pkg-config"}}) {
    if (language.name == name) return language;
  }
  return invalid("there is no template for the language ", quote(name));
}

std::string as_shell_word(const std::string& text) { return cat('\'', filled_in(text, {{"'", "'\\''"}}), '\''); }

/// The commands that build and install a project, with the way to this installation's SDK unless the tools know it.
Result<StringMap> commands_for(const Language& language, const std::string& helpers) {
  std::string prefix = BERTH_TRY(program_folder());
  while (prefix != "/" && !exists(prefix + "/bin/berth")) prefix = parent_of(prefix);
  const bool searched = prefix == "/usr" || prefix == "/usr/local";
  if (language.build_system == "cmake") {
    const std::string hint = searched ? "" : " -DCMAKE_PREFIX_PATH=" + as_shell_word(prefix);
    return StringMap{{"@BUILD@", cat("cmake -B build", hint, " && cmake --build build")},
                     {"@INSTALL@", "cmake --install build"}};
  }
  const std::string libraries =
      cat('/', clean_path(BERTH_TRY(real_path(helpers)) + "/" BERTH_HELPERS_TO_BACKENDS "/../.."));
  const std::string make =
      searched ? "make" : cat("PKG_CONFIG_PATH=", as_shell_word(libraries + "/pkgconfig"), " make");
  return StringMap{{"@BUILD@", make}, {"@INSTALL@", make + " install"}};
}

StringMap blanks_for(const std::string& name, const Language& language) {
  const auto variable = [](const char* key, const std::string& fallback) {
    const char* value = std::getenv(key);
    return value != nullptr ? value : fallback;
  };
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 64> date{};
  (void)std::strftime(date.data(), date.size(), "%a, %d %b %Y %H:%M:%S +0000", ::gmtime_r(&now, &parts));
  return {
      {"@NAME@", name},
      {"@PACKAGE@", "berth-backend-" + filled_in(name, {{"_", "-"}})},
      {"@SOURCE@", language.source},
      {"@TOOLS@", language.tools},
      {"@LANGUAGE@", language.name == "c" ? "C" : "CXX"},
      {"@MAINTAINER@", cat(variable("DEBFULLNAME", "Your Name"), " <", variable("DEBEMAIL", "you@example.org"), '>')},
      {"@DATE@", date.data()}};
}

}  // namespace

Exit new_plugin(const std::string& name, const std::string& language_name) {
  if (!is_backend_name(name))
    return invalid("the name ", quote(name), " is not up to 32 of a-z, 0-9, '-' and '_', led by a letter");
  const Language language = BERTH_TRY(language_called(language_name));
  const std::string helpers = BERTH_TRY(helper_folder());
  const std::string templates = helpers + "/templates";
  if (!exists(templates)) return invalid(templates, " is missing; reinstall berth");
  StringMap blanks = blanks_for(name, language);
  blanks.merge(BERTH_TRY(commands_for(language, helpers)));
  if (::mkdir(name.c_str(), 0777) != 0) return cannot("make the folder ", name);
  auto written = copy_template(templates + "/any", name, blanks);
  if (written) written = copy_template(cat(templates, '/', language.build_system), name, blanks);
  if (written) written = copy_template(cat(templates, '/', language.name), name, blanks);
  if (!written) (void)remove_tree(name);
  BERTH_TRY(written);
  return print(cat("Wrote ", name, "/. To build and check it:\n  cd ", name, "\n  ", blanks.at("@BUILD@"),
                   "\n  sudo berth plugin check build/libbackend_", name, ".so\n"));
}

}  // namespace berth
