// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/client.hpp"

#include <csignal>
#include <cstdlib>

#include "core/model/protocol/error_codes.hpp"
#include "core/model/protocol/frames.hpp"
#include "core/model/settings/controller_config.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr size_t max_reply_bytes = size_t{1} << 30;

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::string(trim(value)) : "";
}

Error unreachable(const Error& cause) {
  return fail(Status::unavailable, cause.message,
              cause.system_code == EACCES ? "; the socket is the administrator's, so run berth as root"
                                          : "; start berthd, or name its socket with -H or BERTH_HOST");
}

}  // namespace

Result<Json> Response::json() const {
  const std::string text = BERTH_TRY(message->rest(max_reply_bytes).within("the node's reply"));
  return text.empty() ? Json() : Json::parse(text, nullptr, SIZE_MAX).within("the node's reply");
}

Result<Client> Client::at(const std::string& host, std::string project, Dial dial) {
  constexpr std::string_view scheme = "unix://";
  Client client;
  if (host.empty()) {
    const bool only_controller = !exists(std::string(default_socket)) && exists(std::string(default_controller_socket));
    client.socket_ = only_controller ? default_controller_socket : default_socket;
  } else if (host.starts_with(scheme)) {
    client.socket_ = host.substr(scheme.size());
  } else if (host.starts_with("https://") && dial != nullptr) {
    client.dial_ = dial;
    client.url_ = BERTH_TRY(Url::parse(host));
    (void)std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes with plain write().
  } else {
    return invalid(quote(host), " is not a node's address; write it as unix://PATH or https://HOST:PORT");
  }
  client.project_ = std::move(project);
  return client;
}

Result<std::unique_ptr<Connection>> Client::connect() const {
  if (!url_.authority.empty()) {
    auto connection = dial_(url_, {from_environment("BERTH_CA")}, Deadline::in(std::chrono::seconds(30)));
    if (connection || connection.error().status != Status::invalid) return connection;
    return invalid(connection.error().message, "; name its authority's file in BERTH_CA");
  }
  auto socket = connect_unix(socket_);
  if (!socket) return unreachable(socket.error());
  return std::make_unique<Connection>(socket.take());
}

Result<Response> Client::begin(std::string_view method, const std::string& path, Query query, Headers headers,
                               std::string_view body) const {
  if (!project_.empty()) query.emplace_back("project", project_);
  headers.emplace("Host", url_.authority.empty() ? "berth" : url_.authority);
  if (!url_.authority.empty()) headers.emplace("Authorization", "Bearer " + from_environment("BERTH_TOKEN"));
  Response response{BERTH_TRY(connect()), nullptr};
  // If this fails the node has closed the connection, and its reply says why.
  (void)response.connection->write(request_head(method, with_query(path, query), headers).append(body));
  return response;
}

Result<Response> Client::finish(Response response) {
  response.message = BERTH_TRY(HttpMessage::receive_response(*response.connection).within("the node did not answer"));
  if (response.message->status < 300) return response;
  const Error error = error_in(response.json().value_or({}));
  return error.message.empty() ? fail(Status::failed, "the node answered HTTP ", response.message->status) : error;
}

Result<Response> Client::request(std::string_view method, const std::string& path, const Query& query, const Json& body,
                                 Headers headers) const {
  const std::string text = body.is_null() ? "" : body.text();
  if (!text.empty()) headers.insert({{"Content-Type", "application/json"}, {"Content-Length", cat(text.size())}});
  return finish(BERTH_TRY(begin(method, path, query, std::move(headers), text)));
}

Result<Json> Client::call(std::string_view method, const std::string& path, const Query& query,
                          const Json& body) const {
  return BERTH_TRY(request(method, path, query, body)).json();
}

Result<Response> Client::open_frames(std::string_view method, const std::string& path, const Query& query,
                                     const Json& body) const {
  const Headers headers{{"Connection", "Upgrade"}, {"Upgrade", std::string(frame_protocol)}};
  Response response = BERTH_TRY(request(method, path, query, body, headers));
  if (response.message->status != 101) return fail(Status::failed, "the node did not open a stream");
  return response;
}

Result<Json> Client::upload(std::string_view method, const std::string& path, const Query& query,
                            const Upload& upload) const {
  Response response = BERTH_TRY(begin(method, path, query, {{"Transfer-Encoding", "chunked"}}, {}));
  Result<> written;
  const auto send = [&](std::string_view piece) { return written = response.connection->write(http_chunk(piece)); };
  const auto uploaded = upload([&send](std::string_view piece) { return piece.empty() ? Result<>() : send(piece); });
  if (!uploaded && written) return uploaded.error();
  if (uploaded) (void)send({});
  return BERTH_TRY(finish(std::move(response))).json();
}

}  // namespace berth
