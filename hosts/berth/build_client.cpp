// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/build_client.hpp"

#include <sys/utsname.h>

#include "core/base/text_file.hpp"
#include "core/build/context/agent_message.hpp"
#include "core/build/context/conversation.hpp"
#include "core/build/context/folder_tree.hpp"
#include "core/build/context/git.hpp"
#include "core/build/context/listing.hpp"
#include "core/build/context/scratch_folder.hpp"
#include "core/build/dockerfile/copy_instruction.hpp"
#include "hosts/berth/front/credentials.hpp"
#include "internal/base64.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool is_of_type(const std::string& path, mode_t type) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == type;
}

class BuildClient {
 public:
  explicit BuildClient(config::BuildSpec spec) : spec_(std::move(spec)) {}

  Result<BuildResult> run(const Client& client, BuildDisplay::Style style) {
    BERTH_TRY(open_main_context());
    for (const auto& [name, place] : spec_.contexts)
      BERTH_TRY(open_named_context(name, place).within("context ", name));
    if (!request_.only_check) BERTH_TRY(add_secrets_and_agents());
    if (const std::string epoch = variable_or("SOURCE_DATE_EPOCH", ""); !epoch.empty())
      request_.arguments.emplace("SOURCE_DATE_EPOCH", epoch);
    const Response response = BERTH_TRY(client.open_frames("POST", "/api/builds", {}, to_json(request_)));
    BuildDisplay display(style);
    const auto hear = [&display](const BuildProgress& progress) {
      display.show(progress);
      return Result<>();
    };
    return build::follow_build(*response.connection, {hear, std::bind_front(&BuildClient::answer, this)});
  }

 private:
  /// A repository is fetched here, and so with this user's own access to it.
  Result<std::string> folder_of(const std::string& place) {
    if (place.empty()) return scratch_.new_folder();
    if (const auto git = build::git_source_in(place))
      return build::check_out(*git, {}, BERTH_TRY(scratch_.new_folder()), {}, {})
          .within(build::without_passwords(place));
    if (place.find("://") != std::string::npos)
      return fail(Status::unsupported, "the context ", quote(build::without_passwords(place)),
                  " is neither a folder nor a git repository");
    if (!is_of_type(place, S_IFDIR)) return invalid("the context ", quote(place), " is not a folder");
    return real_path(place);
  }

  Result<> open_main_context() {
    const std::string folder = BERTH_TRY(folder_of(spec_.context));
    std::string path;
    if (request_.dockerfile.empty()) {
      const bool is_usual = spec_.dockerfile.empty() || spec_.dockerfile == "Dockerfile";
      const std::string name = is_usual ? build::usual_dockerfile_in(folder) : spec_.dockerfile;
      path = name.starts_with('/') ? name : cat(folder, '/', name);
      request_.dockerfile = BERTH_TRY(read_text_file(path));
      request_.dockerfile_name = base_name(path);
    }
    trees_[""] = BERTH_TRY(build::context_in(folder, path.empty() ? "" : path + ".dockerignore"));
    utsname machine{};
    ::uname(&machine);
    const std::string place = exists(spec_.context) ? folder : build::without_passwords(spec_.context);
    request_.context_key = cat(machine.nodename, ' ', place, ' ', request_.dockerfile_name);
    return {};
  }

  Result<> open_named_context(const std::string& name, const std::string& place) {
    constexpr std::string_view image_scheme = "docker-image://";
    request_.contexts[name] = place.starts_with(image_scheme) ? place.substr(image_scheme.size()) : "";
    if (!place.starts_with(image_scheme)) trees_[name] = BERTH_TRY(build::context_in(BERTH_TRY(folder_of(place))));
    return {};
  }

  Result<> add_secrets_and_agents() {
    for (const auto& [id, secret] : spec_.secrets)
      request_.secrets_b64[id] = base64_encode(BERTH_TRY(Result<std::string>(secret).within("the secret ", quote(id))));
    for (auto& [id, socket] : spec_.agents) {
      if (socket.empty()) socket = variable_or("SSH_AUTH_SOCK", "");
      if (socket.empty())
        return invalid("ssh ", id, ": SSH_AUTH_SOCK is not set; start an agent with `eval $(ssh-agent)`");
      if (!is_of_type(socket, S_IFSOCK))
        return invalid("ssh ", id, ": ", quote(socket),
                       " is not an agent's socket; give a key to an agent with ssh-add");
      request_.agents.push_back(id);
    }
    return {};
  }

  Result<std::string> ask_agent(const BuildQuestion& question) {
    if (!spec_.agents.contains(question.name))
      return invalid("the daemon asked for an SSH agent that it was not offered");
    Connection agent(BERTH_TRY(connect_unix(spec_.agents.at(question.name))));
    BERTH_TRY(agent.write(BERTH_TRY(base64_decode(question.message_b64))));
    return build::read_agent_message(agent).within("the SSH agent");
  }

  Result<> answer(const BuildQuestion& question, const PieceSink& send) {
    if (question.wants == Asked::agent) return send(BERTH_TRY(ask_agent(question)));
    if (question.wants == Asked::credentials)
      return send(to_json(BERTH_TRY(stored_credentials(BERTH_TRY(ImageName::parse(question.name))))).text());
    if (question.wants == Asked::files) return build::send_files(listed_, question.places, send);
    if (question.wants != Asked::listing || !trees_.contains(question.name))
      return invalid("the daemon asked for something that it was not offered");
    listed_ = BERTH_TRY(build::gather(*trees_.at(question.name), question.paths));
    return build::write_listing(listed_, send);
  }

  config::BuildSpec spec_;
  BuildRequest& request_ = spec_.request;
  build::ScratchFolder scratch_{variable_or("TMPDIR", "/tmp")};
  std::map<std::string, std::shared_ptr<const build::FileTree>> trees_;
  build::ListedTree listed_;
};

}  // namespace

BuildDisplay::Style usual_build_style() {
  return LiveLines::can_be_shown() ? BuildDisplay::Style::live : BuildDisplay::Style::plain;
}

Result<BuildResult> run_build(const Client& client, config::BuildSpec spec, BuildDisplay::Style style) {
  return BuildClient(std::move(spec)).run(client, style);
}

}  // namespace berth
