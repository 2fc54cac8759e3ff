// Volumes and tokens.
#include "hosts/berth/commands.hpp"
#include "support/files.hpp"
#include "support/url.hpp"

namespace berth {
namespace {

std::string volume_path(const std::string& name) { return "/api/compute/volumes/" + percent_encode(name); }

}  // namespace

Exit remove_each(const Client& client, const std::string& folder, const Strings& names, const Query& query) {
  return for_each(names, [&](const std::string& name) -> Exit {
    BERTH_TRY(client.call("DELETE", folder + percent_encode(name), query));
    return 0;
  });
}

Exit remove_volumes(const Client& client, const Strings& names, bool force, const std::string& node) {
  return remove_each(client, volume_path(""), names, {{"force", force ? "true" : "false"}, {"node", node}});
}

Exit import_volume(const Client& client, const std::string& name, const std::string& path, const std::string& backend,
                   const std::string& node) {
  if (path == "-" && ::isatty(STDIN_FILENO) == 1) return invalid("name a tar, or pipe one in");
  const Fd file = BERTH_TRY(path == "-" ? Fd::duplicate(STDIN_FILENO) : open_file(path, O_RDONLY));
  BERTH_TRY(client.upload("PUT", volume_path(name), {{"backend", backend}, {"node", node}},
                          [&file](const auto& send) { return FileReader(file.get()).drain(send); }));
  return 0;
}

Exit export_volume(const Client& client, const std::string& name, const std::string& path, const std::string& node) {
  if (path == "-" && ::isatty(STDOUT_FILENO) == 1) return invalid("name a file for the tar, or redirect it");
  const Response response = BERTH_TRY(client.request("GET", volume_path(name), {{"node", node}}));
  // An export that fails must not cost the backup that it would have replaced.
  const std::string draft = path + ".partial";
  const Fd file =
      BERTH_TRY(path == "-" ? Fd::duplicate(STDOUT_FILENO) : open_file(draft, O_WRONLY | O_CREAT | O_TRUNC));
  auto saved = response.message->drain([&file](std::string_view piece) { return write_all(file.get(), piece); });
  if (path != "-") {
    if (saved) saved = ::fsync(file.get()) == 0 ? rename_file(draft, path) : cannot("sync ", draft);
    ::unlink(draft.c_str());
  }
  return saved ? Exit(0) : saved.error().within("the export is incomplete");
}

Exit create_token(const Client& client, const std::string& name, const std::string& scope, const std::string& project,
                  bool json) {
  if (scope.empty() && project.empty())
    return invalid("give the token a scope: --admin, --read-only or --project NAME");
  const Json body = Json::object({{"name", name}, {"scope", scope.empty() ? "project" : scope}, {"project", project}});
  const Json token = BERTH_TRY(client.call("POST", "/api/tokens", {}, body));
  return print(json ? token.indented() : token["token"].string() + '\n');
}

Exit remove_tokens(const Client& client, const Strings& names) {
  return remove_each(client, "/api/tokens/", names, {});
}

}  // namespace berth
