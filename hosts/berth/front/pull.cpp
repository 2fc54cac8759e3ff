#include <cstdlib>

#include "core/base/text_file.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/units.hpp"
#include "hosts/berth/front/commands.hpp"
#include "internal/base64.hpp"
#include "internal/json_lines.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// One line on a terminal, redrawn in place. Elsewhere it shows nothing.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted) : shown_(wanted && ::isatty(STDERR_FILENO) == 1) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { draw({}); }

  void update(const Json& progress) {
    constexpr int64_t width = 30;
    layers_[progress["layer"].integer()] = progress;
    int64_t bytes = 0;
    int64_t total = 0;
    int done = 0;
    for (const auto& [index, layer] : layers_) {
      bytes += layer["bytes"].integer();
      total += layer["total"].integer();
      done += layer["done"].boolean() ? 1 : 0;
    }
    const int64_t filled = std::clamp<int64_t>(bytes / std::max<int64_t>(total / width, 1), 0, width);
    draw(cat('[', std::string(filled, '='), std::string(width - filled, ' '), "] ", format_bytes(bytes), " of ",
             format_bytes(total), ", ", done, " of ", layers_.size(), " layers"));
  }

 private:
  void draw(const std::string& text) const {
    if (shown_) (void)write_all(STDERR_FILENO, cat('\r', text, "\x1b[K"));
  }

  bool shown_;
  std::map<int64_t, Json> layers_;
};

std::string config_path() {
  if (const char* folder = std::getenv("DOCKER_CONFIG"); folder != nullptr && *folder != '\0')
    return cat(folder, "/config.json");
  const char* home = std::getenv("HOME");
  return home != nullptr ? cat(home, "/.docker/config.json") : "";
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

/// What `docker login` has stored in config.json, under $DOCKER_CONFIG or ~/.docker. A credential helper that it names
/// is asked only about `registry`.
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

}  // namespace

Result<Json> pull(const Client& client, const std::string& name, bool quiet, const std::optional<ImageUse>& use) {
  const CredentialMap credentials = BERTH_TRY(docker_credentials(BERTH_TRY(ImageName::parse(name)).registry));
  const PullRequest request{name, credentials, use};
  const Response response = BERTH_TRY(client.request("POST", "/api/images/pull", {}, to_json(request)));
  ProgressLine progress(!quiet);
  Json image;
  BERTH_TRY(read_json_lines(*response.message, [&](const Json& line) -> Result<> {
    if (line.find("error") != nullptr) return error_in(line);
    if (line.find("progress") != nullptr) progress.update(line["progress"]);
    if (line.find("image") != nullptr) image = line["image"];
    return {};
  }));
  if (image.is_null()) return fail(Status::failed, "the node ended the pull of ", name, " without a result");
  return image;
}

}  // namespace berth
