// SPDX-License-Identifier: Apache-2.0
// `berth login` and `berth logout`. They keep credentials where Docker does, so each sees the other's.
#include <termios.h>

#include <iostream>

#include "core/base/output_file.hpp"
#include "core/base/text_file.hpp"
#include "hosts/berth/commands.hpp"
#include "hosts/berth/front/credentials.hpp"
#include "internal/base64.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

struct LoginFlags {
  std::string server{default_registry};
  std::string username, password;
  bool password_on_stdin = false;
};

class DockerConfig {
 public:
  static Result<DockerConfig> read(const std::string& server) {
    DockerConfig config;
    config.registry_ = registry_key(server);
    if (config.path_.empty()) return invalid("there is nowhere to keep credentials; set HOME or DOCKER_CONFIG");
    const std::string text = exists(config.path_) ? BERTH_TRY(read_text_file(config.path_)) : "";
    if (!trim(text).empty()) config.json_ = BERTH_TRY(Json::parse(text).within(config.path_));
    if (config.json_.type() != BERTH_JSON_OBJECT) return invalid(config.path_, " is not a JSON object");
    return config;
  }

  Result<> sign_in(const Credentials& credentials) {
    const Json secret = Json::object(
        {{"ServerURL", login_key(registry_)}, {"Username", credentials.username}, {"Secret", credentials.password}});
    if (!helper().empty() && !BERTH_TRY(run_credential_helper(helper(), "store", secret.text())))
      return fail(Status::failed, "docker-credential-", helper(), " did not store the credentials");
    Json entry = Json::object();
    if (helper().empty()) entry.put("auth", base64_encode(cat(credentials.username, ':', credentials.password)));
    Json others = other_entries();
    others.put(login_key(registry_), std::move(entry));
    return write(std::move(others));
  }

  /// Returns whether there was anything to remove.
  Result<bool> sign_out() {
    const bool erased = !helper().empty() && BERTH_TRY(run_credential_helper(helper(), "erase", login_key(registry_)));
    Json others = other_entries();
    if (others.size() == json_["auths"].size()) return erased;
    BERTH_TRY(write(std::move(others)));
    return true;
  }

 private:
  [[nodiscard]] std::string helper() const {
    for (const Json& named : json_["credHelpers"])
      if (registry_key(named.key()) == registry_) return named.string();
    return json_["credsStore"].string();
  }

  [[nodiscard]] Json other_entries() const {
    Json others = Json::object();
    for (const Json& entry : json_["auths"])
      if (registry_key(entry.key()) != registry_) others.put(entry.key(), entry);
    return others;
  }

  Result<> write(Json entries) {
    json_.put("auths", std::move(entries));
    BERTH_TRY(make_folders(parent_of(path_)));
    const auto file = BERTH_TRY(OutputFile::open(path_));
    if (::fchmod(file->fd(), 0600) != 0) return cannot("keep ", path_, " private");
    BERTH_TRY(write_all(file->fd(), json_.indented()));
    return file->finish();
  }

  std::string path_ = docker_config_file();
  std::string registry_;
  Json json_ = Json::object();
};

Result<std::string> prompt_for(const std::string& what, bool is_secret) {
  if (::isatty(STDIN_FILENO) != 1) return invalid("with no terminal to ask on, give -u NAME and --password-stdin");
  if (is_secret) {
    const char* typed = ::getpass(cat(what, ": ").c_str());
    return std::string(typed != nullptr ? typed : "");
  }
  BERTH_TRY(write_all(STDERR_FILENO, what + ": "));
  std::string line;
  std::getline(std::cin, line);
  return std::string(trim(line));
}

Exit log_in(const Client& client, const LoginFlags& flags) {
  DockerConfig config = BERTH_TRY(DockerConfig::read(flags.server));
  Credentials credentials{flags.username, flags.password};
  if (flags.password_on_stdin) {
    credentials.password = BERTH_TRY(read_all(STDIN_FILENO, size_t{32} << 10));
    credentials.password.erase(credentials.password.find_last_not_of("\r\n") + 1);
  }
  if (credentials.username.empty()) credentials.username = BERTH_TRY(prompt_for("Username", false));
  if (credentials.password.empty() && !flags.password_on_stdin)
    credentials.password = BERTH_TRY(prompt_for("Password", true));
  if (credentials.username.empty() || credentials.password.empty())
    return invalid("signing in needs a username and a password");
  BERTH_TRY(client.call("POST", "/api/images/login", {}, to_json(LoginRequest{flags.server, credentials})));
  BERTH_TRY(config.sign_in(credentials));
  return print(cat("signed in to ", registry_key(flags.server), '\n'));
}

Exit log_out(const std::string& server) {
  const bool removed = BERTH_TRY(BERTH_TRY(DockerConfig::read(server)).sign_out());
  return print(cat(removed ? "signed out of " : "not signed in to ", registry_key(server), '\n'));
}

}  // namespace

void add_login_commands(const Command& berth) {
  auto& flags = berth.keep<LoginFlags>();
  const Command login =
      berth.add("login", "Sign in to a registry, and keep the credentials where Docker does",
                {"login registry.example:5000", "login -u ci --password-stdin registry.example < token.txt"},
                [&flags](const Client& client) { return log_in(client, flags); });
  login.option("-u,--username", flags.username, "NAME", "Who to sign in as");
  login.option("-p,--password", flags.password, "TEXT", "The password, which other users of this machine can then see");
  login.flag("--password-stdin", flags.password_on_stdin, "Read the password from standard input")
      .needs("--username")
      .excludes("--password");
  const Command logout = berth.add_local("logout", "Forget a registry's credentials", {"logout registry.example:5000"},
                                         [&flags] { return log_out(flags.server); });
  for (const Command& command : {login, logout})
    command.argument("REGISTRY", flags.server, "Its host (default: Docker Hub)");
}

}  // namespace berth
