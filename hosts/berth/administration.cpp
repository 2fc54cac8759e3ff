#include "hosts/berth/commands.hpp"
#include "support/url.hpp"

namespace berth {

Exit remove_each(const Client& client, const std::string& folder, const Strings& names, const Query& query) {
  return for_each(names, [&](const std::string& name) -> Exit {
    BERTH_TRY(client.call("DELETE", folder + percent_encode(name), query));
    return 0;
  });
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
