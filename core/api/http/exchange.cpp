// SPDX-License-Identifier: Apache-2.0
#include "core/api/http/exchange.hpp"

#include "core/model/protocol/error_codes.hpp"
#include "core/model/protocol/limits.hpp"
#include "support/text.hpp"
#include "support/url.hpp"

namespace berth::api {
namespace {

Json error_with(std::string_view code, const std::string& message) {
  return Json::object({{"error", Json::object({{"code", code}, {"message", message}})}});
}

}  // namespace

int http_status(const Error& error) {
  if (error.is(forbidden)) return 403;
  switch (error.status) {
    case Status::invalid: return 400;
    case Status::not_found: return 404;
    case Status::conflict: return 409;
    case Status::unsupported: return 501;
    case Status::unavailable: return 503;
    case Status::timed_out: return 504;
    default: return 500;
  }
}

Json error_body(const Error& error) {
  return error_with(error.is(forbidden) ? forbidden.name : code_of(error.status), error.message);
}

Exchange::Exchange(Connection& socket, HttpMessage& request) : engine::Client(socket), request_(request) {
  const auto [path, query] = cut(request.target, '?');
  path_ = percent_decode(path);
  query_ = parse_query(query.value_or(""));
}

std::string Exchange::parameter(const std::string& name) const {
  if (query_.contains(name) && !query_.at(name).empty()) return query_.at(name);
  return name == "project" ? caller.project : "";
}

std::vector<std::string> Exchange::parameters(const std::string& name) const {
  std::vector<std::string> values;
  for (auto& [key, value] : split_query(cut(request_.target, '?').second.value_or(""))) {
    if (key == name) values.push_back(std::move(value));
  }
  return values;
}

Result<bool> Exchange::flag(const std::string& name) const {
  const std::string value = parameter(name);
  if (!query_.contains(name) || value == "false" || value == "0") return false;
  if (value.empty() || value == "true" || value == "1") return true;
  return invalid("the parameter ", name, " must be true or false");
}

Result<std::optional<int64_t>> Exchange::count(const std::string& name) const {
  if (!query_.contains(name)) return std::nullopt;
  const auto number = parse_integer<int64_t>(parameter(name));
  if (!number || *number < 0) return invalid("the parameter ", name, " must be a whole number");
  return number;
}

Result<> Exchange::allow_only(const std::vector<std::string>& names) const {
  for (const auto& [name, value] : query_) {
    if (name != "project" && !contains(names, name))
      return invalid("unknown parameter ", quote(name), suggestion(name, names));
  }
  return {};
}

Result<Reader*> Exchange::body() {
  if (lower(request_.header("expect")) == "100-continue") BERTH_TRY(connection.write(response_head(100, {})));
  return &request_;
}

Result<Json> Exchange::json_body() {
  const std::string text = BERTH_TRY(BERTH_TRY(body())->rest(max_json_bytes).within("the request"));
  return text.empty() ? Json::object() : Json::parse(text, nullptr, max_json_values).within("the request");
}

Result<> Exchange::send_head(int status, Headers headers, std::string_view rest) {
  answered_ = true;
  if (!reusable()) headers.emplace("Connection", "close");
  headers.insert(usual_headers.begin(), usual_headers.end());
  return connection.write(response_head(status, headers).append(rest));
}

Result<> Exchange::take_over(int status, Headers headers, std::string_view rest) {
  taken_over_ = true;
  connection.set_patience({});
  return send_head(status, std::move(headers), rest);
}

Result<> Exchange::reply(int status, const Json& body, Headers headers) {
  const std::string text = body.text() + '\n';
  headers.insert({{"Content-Type", "application/json"}, {"Content-Length", cat(text.size())}});
  return send_head(status, std::move(headers), text);
}

Result<> Exchange::acknowledge(const Result<>& outcome) { return outcome ? send_head(204, {}) : outcome; }

Result<> Exchange::reply_error(const Error& error, int status) {
  return reply(status != 0 ? status : http_status(error), error_body(error));
}

Result<> Exchange::ask_for_token() {
  taken_over_ = true;
  return reply(
      401,
      error_with(
          "unauthorized",
          "this needs a valid token, which has not expired or been removed; see `berth token create` and BERTH_TOKEN"),
      {{"WWW-Authenticate", "Bearer"}});
}

Result<> Exchange::begin_stream(std::string_view content_type, Headers headers) {
  connection.set_patience({});  // A pager may leave it unread for any time.
  headers.insert({{"Content-Type", std::string(content_type)}, {"Transfer-Encoding", "chunked"}});
  return send_head(200, std::move(headers));
}

Result<> Exchange::send_piece(std::string_view data) { return connection.write(http_chunk(data)); }

bool Exchange::is_duplex() const { return lower(request_.header("upgrade")) == frame_protocol; }

Result<> Exchange::begin_output() { return is_duplex() ? upgrade() : begin_stream("application/octet-stream"); }

Result<> Exchange::end_output(const Json& event) {
  return is_duplex() ? connection.write(encode_frame(Channel::event, event.text())) : send_piece({});
}

void Exchange::break_off(const Error& why) {
  // A client takes a connection that merely closes for an outage, and tries again.
  if (upgraded_ && why.status != Status::cancelled && why.status != Status::unavailable)
    (void)connection.write(encode_frame(Channel::event, error_body(why).text()));
}

Result<> Exchange::upgrade(std::string_view first) {
  upgraded_ = true;
  return take_over(101, {{"Connection", "Upgrade"}, {"Upgrade", std::string(frame_protocol)}}, first);
}

Result<> Exchange::stream(std::string_view content_type, std::string_view data) {
  if (!answered_) BERTH_TRY(begin_stream(content_type));
  return send_piece(data);
}

Result<> Exchange::write(Channel channel, std::string_view data) {
  if (data.empty()) return {};
  return is_duplex() ? connection.write(encode_frame(channel, data)) : send_piece(data);
}

}  // namespace berth::api
