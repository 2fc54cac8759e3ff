#include "core/api/controller/relay.hpp"

#include "core/model/error_codes.hpp"
#include "support/sockets.hpp"

namespace berth {
namespace {

/// Room for the output of an exec that has no stream.
constexpr size_t max_reply_bytes = size_t{128} << 20;

}  // namespace

Result<Json> NodeResponse::json() const {
  const std::string text = BERTH_TRY(message->rest(max_reply_bytes));
  Json body = text.empty() ? Json() : BERTH_TRY(Json::parse(text));
  if (message->status < 300) return body;
  return error_in(body);
}

Result<> NodeResponse::drain_output(const std::function<Result<>(const Frame&)>& take) const {
  if (message->status != 101) {
    BERTH_TRY(json());
    return fail(Status::failed, "the node did not open a stream");
  }
  for (;;) {
    const auto frame = BERTH_TRY(read_frame(*connection));
    if (!frame) return fail(Status::unavailable, "the node closed the connection");
    if (frame->channel == Channel::event) return {};
    BERTH_TRY(take(*frame));
  }
}

NodeRelay::NodeRelay(Controller& controller) : controller_(controller) {
  for (const auto& [id, lodger] : controller.lodgers())
    lodgers_[id] = std::make_unique<NodeDaemon>(*lodger.node, *lodger.member);
}

Result<std::unique_ptr<Connection>> NodeRelay::connect(const NodeRequest& request, const TunnelRequest& tunnel) {
  if (const auto lodger = lodgers_.find(request.node); lodger != lodgers_.end()) {
    SocketPair pair = BERTH_TRY(make_socket_pair());
    lodger_threads_.submit(
        [&daemon = *lodger->second, tunnel, far = std::make_shared<Connection>(std::move(pair.far))] {
          daemon.serve_tunnel(*far, tunnel);
          far->finish_writing();
        });
    return std::make_unique<Connection>(std::move(pair.near));
  }
  std::unique_ptr<Connection> connection;
  BERTH_TRY(controller_.call_node(request.node, {methods::tunnel, request.decision, to_json(tunnel)}, &connection));
  connection->set_patience({});
  return connection;
}

Result<NodeResponse> NodeRelay::open(const Caller& caller, const NodeRequest& request) {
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

Result<> NodeRelay::pass_on(Exchange& exchange, const NodeRequest& request) {
  const NodeResponse response = BERTH_TRY(open(exchange.caller, request));
  HttpMessage& message = *response.message;
  if (message.status == 204) return exchange.reply_empty();
  if (message.status == 101) {
    BERTH_TRY(exchange.upgrade());
    return splice(exchange.connection(), *response.connection);
  }
  if (message.header("content-type") == "application/json")
    return exchange.reply(message.status, BERTH_TRY(Json::parse(BERTH_TRY(message.rest(max_reply_bytes)))));
  BERTH_TRY(exchange.begin_stream(message.header("content-type")));
  BERTH_TRY(message.drain(
      [&exchange](std::string_view piece) { return piece.empty() ? Result<>() : exchange.send_piece(piece); }));
  return exchange.send_piece({});
}

}  // namespace berth
