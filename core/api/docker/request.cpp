// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/request.hpp"

#include "core/api/docker/times.hpp"

namespace berth::api::docker {

bool Request::flag(const std::string& name) const {
  return !contains(Strings{"", "0", "no", "false", "none"}, lower(trim(parameter(name))));
}

Result<std::optional<int64_t>> Request::number(const std::string& name) const {
  const std::string text = parameter(name);
  const auto value = parse_integer<int64_t>(text);
  if (!value && !text.empty()) return invalid("the parameter ", name, " must be a whole number, not ", quote(text));
  return value;
}

Result<std::optional<int64_t>> Request::moment_ns(const std::string& name) const {
  return parse_moment(parameter(name)).within("the parameter ", name);
}

Result<Filters> Request::filters(const Strings& known) const { return Filters::parse(parameter("filters"), known); }

Result<> Request::acknowledge(const Result<>& outcome, int status) const {
  BERTH_TRY(outcome);
  return http.send_head(status, status == 204 || status == 304 ? Headers() : Headers{{"Content-Length", "0"}});
}

Json error_message(const Error& error) { return Json::object({{"message", error.message}}); }

}  // namespace berth::api::docker
