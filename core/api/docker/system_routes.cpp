// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/routes.hpp"

namespace berth::api::docker {
namespace {

Result<> ping(const Request& request) {
  const Headers headers{{"Builder-Version", "1"},
                        {"Swarm", "inactive"},
                        {"Content-Type", "text/plain; charset=utf-8"},
                        {"Cache-Control", "no-cache, no-store, must-revalidate"},
                        {"Content-Length", "2"}};
  return request.http.send_head(200, headers, request.http.method() == "HEAD" ? "" : "OK");
}

Result<> show_version(const Request& request) {
  return request.reply(Json::object({{"Version", BERTH_VERSION},
                                     {"ApiVersion", cat("1.", newest_version)},
                                     {"MinAPIVersion", cat("1.", oldest_version)}}));
}

}  // namespace

Routes system_routes() {
  return {{"GET", "/_ping", ping, Reach::viewer},
          {"HEAD", "/_ping", ping, Reach::viewer},
          {"GET", "/version", show_version, Reach::viewer}};
}

}  // namespace berth::api::docker
