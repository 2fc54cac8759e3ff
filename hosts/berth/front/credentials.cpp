#include "hosts/berth/front/credentials.hpp"

#include <cstdlib>

#include "core/model/text_file.hpp"
#include "hosts/berth/front/commands.hpp"
#include "support/base64.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string config_path() {
  if (const char* folder = std::getenv("DOCKER_CONFIG"); folder != nullptr && *folder != '\0') {
    return cat(folder, "/config.json");
  }
  const char* home = std::getenv("HOME");
  return home != nullptr ? cat(home, "/.docker/config.json") : "";
}

Result<Credentials> read_entry(const Json& entry) {
  Credentials credentials{entry["username"].string(), entry["password"].string(), entry["identitytoken"].string()};
  if (entry["auth"].string().empty()) return credentials;
  const std::string pair = BERTH_TRY(base64_decode(trim(entry["auth"].string())));
  const auto [user, password] = cut(pair, ':');
  if (!password) return invalid("it is not USER:PASSWORD");
  return Credentials{std::string(user), std::string(*password), credentials.identity_token};
}

Result<std::optional<Credentials>> ask_helper(const std::string& helper, const std::string& server) {
  if (contains(helper, '/')) return invalid(quote(helper), " is not the name of a credential helper");
  Pipe question = BERTH_TRY(make_pipe());
  Pipe answer = BERTH_TRY(make_pipe());
  BERTH_TRY(write_all(question.write.get(), server));
  question.write.reset();
  Child child = BERTH_TRY(
      Child::spawn({"docker-credential-" + helper, "get"}, {question.read.get(), answer.write.get(), STDERR_FILENO}));
  answer.write.reset();
  const Json reply = Json::parse(BERTH_TRY(read_all(answer.read.get(), size_t{1} << 20))).value_or({});
  if (BERTH_TRY(child.wait()) != 0) return std::nullopt;  // It has none for this server.
  if (reply["Username"].string() == "<token>") return Credentials{.identity_token = reply["Secret"].string()};
  return Credentials{reply["Username"].string(), reply["Secret"].string(), {}};
}

}  // namespace

Result<CredentialMap> docker_credentials(const std::string& registry) {
  const std::string path = config_path();
  if (::access(path.c_str(), F_OK) != 0) return CredentialMap{};
  const std::string text = BERTH_TRY(read_text_file(path));
  const Json config = trim(text).empty() ? Json() : BERTH_TRY(Json::parse(text).within(path));

  CredentialMap found;
  std::string server = registry;
  for (const Json& entry : config["auths"]) {
    if (registry_key(entry.key()) == registry) server = entry.key();
    const Credentials credentials = BERTH_TRY(read_entry(entry).within(path, ": the auth of ", entry.key()));
    if (!credentials.username.empty() || !credentials.identity_token.empty())
      found[registry_key(entry.key())] = credentials;
  }
  std::string helper = config["credsStore"].string();
  for (const Json& entry : config["credHelpers"]) {
    if (registry_key(entry.key()) == registry) helper = entry.string();
  }
  if (helper.empty()) return found;
  // A helper that is missing, as one is under sudo, must not stand in the way of a public image.
  const auto answer = ask_helper(helper, server);
  if (!answer) complain(cat("going on without credentials from ", path, ": ", answer.error().message));
  if (answer && *answer) found[registry] = **answer;
  return found;
}

}  // namespace berth
