// SPDX-License-Identifier: Apache-2.0
#include "internal/image_config.hpp"

namespace berth {
namespace {

std::optional<HealthCheck> read_healthcheck(const Json& json) {
  if (json.is_null()) return std::nullopt;
  const auto ms = [&json](const char* key) {
    return std::clamp<int64_t>(json[key].integer() / 1'000'000, 0, INT32_MAX);
  };
  const int retries = static_cast<int>(std::clamp<int64_t>(json["Retries"].integer(), 0, INT32_MAX));
  const Strings test = strings_of(json["Test"]);
  return HealthCheck{test, ms("Interval"), ms("Timeout"), ms("StartPeriod"), ms("StartInterval"), retries};
}

}  // namespace

Strings strings_of(const Json& json) {
  if (json.type() == BERTH_JSON_STRING) return {json.string()};
  Strings strings;
  for (const Json& item : json) strings.push_back(json.type() == BERTH_JSON_OBJECT ? item.key() : item.string());
  return strings;
}

ImageConfig read_image_config(const Json& json) {
  return {.entrypoint = strings_of(json["Entrypoint"]),
          .command = strings_of(json["Cmd"]),
          .env = strings_of(json["Env"]),
          .user = json["User"].string(),
          .working_dir = json["WorkingDir"].string(),
          .stop_signal = json["StopSignal"].string(),
          .volumes = strings_of(json["Volumes"]),
          .healthcheck = read_healthcheck(json["Healthcheck"])};
}

}  // namespace berth
