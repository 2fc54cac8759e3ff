// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/node_client.hpp"

#include <sys/socket.h>

#include "core/model/protocol/error_codes.hpp"
#include "core/rpc/splice.hpp"
#include "support/sockets.hpp"

namespace berth::controller {
namespace {

/// Room for the output of an exec that has no stream.
constexpr size_t max_reply_bytes = size_t{128} << 20;
/// Output that waits here is lost with this controller, and must then still be in the job's log. Left to itself, the
/// kernel lets the buffer grow beyond one of the log's files.
constexpr int stream_buffer_bytes = 1 << 20;

}  // namespace

Result<Json> NodeResponse::json() const {
  const std::string text = BERTH_TRY(message->rest(max_reply_bytes));
  Json body = text.empty() ? Json() : BERTH_TRY(Json::parse(text));
  if (message->status < 300) return body;
  return error_in(body);
}

Result<> NodeResponse::check_stream() const {
  if (message->status == 101) return {};
  BERTH_TRY(json());
  return fail(Status::failed, "the node did not open a stream");
}

Result<Json> NodeResponse::drain_output(const std::function<Result<>(Channel, std::string_view)>& take) const {
  for (BERTH_TRY(check_stream());;) {
    const auto frame = BERTH_TRY(read_frame(*connection));
    if (!frame) return fail(Status::unavailable, "the node closed the connection");
    if (frame->channel == Channel::event) return event_in(*frame);
    BERTH_TRY(take(frame->channel, frame->data));
  }
}

Result<Json> NodeResponse::carry(engine::Client& client, bool ends_input) const {
  Json last;
  // What the node no longer takes is dropped, since it may still have output to give.
  const auto carry_input = [&] {
    while (const auto frame = client.read().value_or({}))
      (void)connection->write(encode_frame(frame->channel, frame->data));
    // The node takes a connection that merely closes for our own failure, and would wait for the rest.
    if (ends_input) (void)connection->write(encode_frame(Channel::event, Json::object({{"client_left", true}}).text()));
  };
  BERTH_TRY(rpc::carry_both_ways(client.connection, *connection, carry_input, [&]() -> Result<> {
    last = BERTH_TRY(drain_output(std::bind_front(&engine::Client::write, &client)));
    return {};
  }));
  return last;
}

Result<std::unique_ptr<Connection>> NodeClient::connect(const NodeRequest& request, const rpc::TunnelRequest& tunnel) {
  if (rpc::EmbeddedNode* embedded = controller_.embedded_node(request.node)) {
    SocketPair pair = BERTH_TRY(make_socket_pair());
    embedded_threads_.submit([embedded, tunnel, far = std::make_shared<Connection>(std::move(pair.far))] {
      embedded->serve_tunnel(*far, tunnel);
      far->finish_writing();
    });
    return std::make_unique<Connection>(std::move(pair.near));
  }
  std::unique_ptr<Connection> connection;
  BERTH_TRY(
      controller_.call_node(request.node, {rpc::methods::tunnel, request.decision, to_json(tunnel)}, &connection));
  connection->set_patience({});
  if (request.frames)
    ::setsockopt(connection->fd(), SOL_SOCKET, SO_RCVBUF, &stream_buffer_bytes, sizeof stream_buffer_bytes);
  return connection;
}

Result<NodeResponse> NodeClient::open(const engine::Caller& caller, const NodeRequest& request) {
  Headers headers{{"Host", "berth"}, {"Connection", request.frames ? "Upgrade" : "close"}};
  if (request.frames) headers.emplace("Upgrade", frame_protocol);
  if (!request.body.empty()) headers.emplace("Content-Length", cat(request.body.size()));
  if (request.upload != nullptr) headers.emplace("Transfer-Encoding", "chunked");
  const std::string head = request_head(request.method, with_query(request.path, request.query), headers);
  NodeResponse response{BERTH_TRY(connect(request, {head + request.body, {to_json(caller).text()}}))};
  if (request.upload != nullptr) {
    // If a write fails the node has refused, and its reply says why. An upload that breaks off must not look whole.
    Result<> written;
    const auto uploaded = request.upload->drain([&](std::string_view piece) {
      return written = piece.empty() ? Result<>() : response.connection->write(http_chunk(piece));
    });
    if (!uploaded && written) return uploaded.error();
    if (uploaded) (void)response.connection->write(http_chunk({}));
  }
  response.message = BERTH_TRY(HttpMessage::receive_response(*response.connection).within("node ", request.node));
  return response;
}

Query log_query(const engine::LogOptions& request) {
  Query query{{"follow", request.follow ? "true" : "false"}};
  if (request.tail_lines) query.emplace_back("tail", cat(*request.tail_lines));
  if (request.since_ms > 0) query.emplace_back("since_ms", cat(request.since_ms));
  if (request.output_offset > 0 || request.resumes) query.emplace_back("stdout_offset", cat(request.output_offset));
  if (request.errors_offset > 0 || request.resumes) query.emplace_back("stderr_offset", cat(request.errors_offset));
  return query;
}

Error missing_lines(const Error& why) { return fail(Status::failed, "lines are missing: ", why.message); }

}  // namespace berth::controller
