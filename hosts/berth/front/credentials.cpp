// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/credentials.hpp"

#include <cstdlib>

#include "core/base/text_file.hpp"
#include "hosts/berth/front/commands.hpp"
#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// The variable's value with `rest` after it, or nothing if it has none.
std::string from_variable(const char* name, std::string_view rest = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? cat(value, rest) : "";
}

std::string first_given(const std::string& preferred, const std::string& otherwise) {
  return preferred.empty() ? otherwise : preferred;
}

/// The first to have credentials for a registry wins.
Strings credential_files() {
  const std::string docker = docker_config_file();
  if (const std::string named = from_variable("REGISTRY_AUTH_FILE"); !named.empty()) return {named, docker};
  Strings files{docker};
  for (const std::string& podman : {first_given(from_variable("XDG_RUNTIME_DIR", "/containers/auth.json"),
                                                cat("/run/containers/", ::getuid(), "/auth.json")),
                                    first_given(from_variable("XDG_CONFIG_HOME", "/containers/auth.json"),
                                                from_variable("HOME", "/.config/containers/auth.json"))}) {
    if (::access(podman.c_str(), R_OK) == 0) files.push_back(podman);
  }
  return files;
}

/// Of several keys for one registry, the highest is used. Zero is for one that holds no password.
size_t rank_of_key(const std::string& key, const std::string& repository) {
  // A login through the browser keeps its OAuth tokens beside the real entry.
  if (key.ends_with("/access-token") || key.ends_with("/refresh-token")) return 0;
  const std::string registry = registry_key(key);
  if (key == login_key(registry)) return 3;
  const size_t scheme = key.find("://");
  const std::string path(
      cut(std::string_view(key).substr(scheme == std::string::npos ? 0 : scheme + 3), '/').second.value_or(""));
  if (contains(Strings{"", "v1", "v1/", "v2", "v2/"}, path)) return 2;
  // Podman can sign in to a part of a registry.
  return cat(repository, '/').starts_with(path + '/') ? 3 + path.size() : 1;
}

/// The member that stands for each registry.
std::map<std::string, const Json*> by_registry(const Json& members, const std::string& repository) {
  std::map<std::string, const Json*> best;
  for (const Json& member : members) {
    const auto rival = best.find(registry_key(member.key()));
    if (rank_of_key(member.key(), repository) >
        (rival != best.end() ? rank_of_key(rival->second->key(), repository) : 0))
      best[registry_key(member.key())] = &member;
  }
  return best;
}

Result<Credentials> read_entry(const Json& entry) {
  Credentials credentials{entry["username"].string(), entry["password"].string(), entry["identitytoken"].string()};
  if (entry["auth"].string().empty()) return credentials;
  const std::string pair = BERTH_TRY(base64_decode(trim(entry["auth"].string())));
  const auto [user, password] = cut(pair, ':');
  if (!password) return invalid("the entry is not USER:PASSWORD");
  return Credentials{std::string(user), std::string(*password), credentials.identity_token};
}

Result<std::optional<Credentials>> ask_helper(const std::string& helper, const std::string& server) {
  const auto answer = BERTH_TRY(run_credential_helper(helper, "get", server));
  if (!answer) return std::nullopt;  // It has none for this server.
  const Json reply = Json::parse(*answer).value_or({});
  if (reply["Username"].string() == "<token>") return Credentials{.identity_token = reply["Secret"].string()};
  return Credentials{reply["Username"].string(), reply["Secret"].string(), {}};
}

/// `place` is where the text came from. Adds only registries that `found` lacks.
Result<> add_credentials(const std::string& place, const std::string& text, const ImageName& image,
                         CredentialMap& found) {
  const Json config = trim(text).empty() ? Json() : BERTH_TRY(Json::parse(text).within(place));
  const auto entries = by_registry(config["auths"], image.repository);
  const auto helpers = by_registry(config["credHelpers"], image.repository);
  const Json* named = helpers.contains(image.registry) ? helpers.at(image.registry) : nullptr;
  const std::string& helper = (named != nullptr ? *named : config["credsStore"]).string();
  if (!helper.empty() && !found.contains(image.registry)) {
    const Json* keyed = entries.contains(image.registry) ? entries.at(image.registry) : named;
    // A helper that is missing, as one is under sudo, must not stand in the way of a public image.
    const auto answer = ask_helper(helper, keyed != nullptr ? keyed->key() : login_key(image.registry));
    if (!answer) complain(cat("going on without credentials from ", place, ": ", answer.error().message));
    if (answer && *answer) found.emplace(image.registry, **answer);
  }
  for (const auto& [registry, entry] : entries) {
    const Credentials credentials = BERTH_TRY(read_entry(*entry).within(place, ": the auth of ", entry->key()));
    if (!credentials.username.empty() || !credentials.identity_token.empty()) found.emplace(registry, credentials);
  }
  return {};
}

}  // namespace

std::string docker_config_file() {
  return first_given(from_variable("DOCKER_CONFIG", "/config.json"), from_variable("HOME", "/.docker/config.json"));
}

std::string login_key(const std::string& registry) {
  return registry == default_registry ? "https://index.docker.io/v1/" : registry;
}

Result<std::optional<std::string>> run_credential_helper(const std::string& helper, const char* action,
                                                         const std::string& input) {
  if (contains(helper, '/')) return invalid(quote(helper), " is not the name of a credential helper");
  Pipe question = BERTH_TRY(make_pipe());
  Pipe answer = BERTH_TRY(make_pipe());
  BERTH_TRY(write_all(question.write.get(), input));
  question.write.reset();
  Child child = BERTH_TRY(
      Child::spawn({"docker-credential-" + helper, action}, {question.read.get(), answer.write.get(), STDERR_FILENO}));
  answer.write.reset();
  const std::string output = BERTH_TRY(read_all(answer.read.get(), size_t{1} << 20));
  return BERTH_TRY(child.wait()) == 0 ? std::optional(output) : std::nullopt;
}

Result<CredentialMap> stored_credentials(const ImageName& image) {
  CredentialMap found;
  BERTH_TRY(add_credentials("DOCKER_AUTH_CONFIG", from_variable("DOCKER_AUTH_CONFIG"), image, found));
  for (const std::string& path : credential_files()) {
    if (::access(path.c_str(), F_OK) == 0)
      BERTH_TRY(add_credentials(path, BERTH_TRY(read_text_file(path)), image, found));
  }
  return found;
}

}  // namespace berth
