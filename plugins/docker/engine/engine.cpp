// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/engine/engine.hpp"

#include "internal/failpoint.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::docker {
namespace {

using namespace std::chrono_literals;

/// Minor versions of the API: the oldest with all that we send, and the newest whose changes we know.
constexpr int oldest_minor = 41;
constexpr int newest_minor = 52;
/// So that calls do not pile up behind an engine that has stalled.
constexpr auto ping_time = 3s;
/// A listing of many thousand containers fits.
constexpr size_t max_answer_bytes = size_t{64} << 20;

constexpr Cause api_version_refused{"api_version_refused"};

Error refusal_in(HttpMessage& answer) {
  const std::string text = answer.rest(size_t{64} << 10).value_or("");
  const std::string message = Json::parse(text).value_or({})["message"].string();
  const std::map<int, Status> meanings{{400, Status::invalid},
                                       {403, Status::conflict},
                                       {404, Status::not_found},
                                       {409, Status::conflict},
                                       {503, Status::unavailable}};
  const Status status = meanings.contains(answer.status) ? meanings.at(answer.status) : Status::failed;
  const std::string said = printable(trim(message.empty() ? text : message));
  const Error refusal = fail(status, said.empty() ? cat("the engine answered ", answer.status) : said);
  // The engine gives no code for this: only its words tell it from any other bad request.
  return answer.status == 400 && said.starts_with("client version") ? refusal.because(api_version_refused) : refusal;
}

}  // namespace

Result<EngineAddress> EngineAddress::parse(const std::string& text, const std::optional<TlsFiles>& tls) {
  if (text.starts_with("unix:///")) {
    if (tls) return invalid("tls is for a tcp:// host");
    return EngineAddress{text, text.substr(7), {false, "docker"}};
  }
  if (!text.starts_with("tcp://")) return invalid("host ", quote(text), " is neither unix://PATH nor tcp://HOST:PORT");
  Url url = BERTH_TRY(Url::parse(cat(tls ? "https" : "http", text.substr(3))));
  if (!url.authority.ends_with(':' + url.port())) url.authority += tls ? ":2376" : ":2375";
  return EngineAddress{text, {}, url, tls.value_or(TlsFiles{})};
}

Error Engine::lose_contact(Error cause) {
  if (cause.status == Status::cancelled) return cause;
  const std::lock_guard lock(mutex_);
  version_.clear();  // What comes back may be another release.
  data_root_.clear();
  if (cause.status == Status::timed_out)
    return fail(Status::timed_out, "the Docker engine at ", address_.text, " does not answer");
  cause.status = Status::unavailable;
  return cause.within("the Docker engine at ", address_.text, " is unreachable");
}

Result<Answer> Engine::exchange(const Ask& ask, std::string_view prefix, const Deadline& deadline) {
  const auto connect = [&]() -> Result<std::unique_ptr<Connection>> {
    if (address_.socket.empty()) return dial(address_.url, address_.tls, deadline);
    return std::make_unique<Connection>(BERTH_TRY(connect_unix(address_.socket, SOCK_NONBLOCK)));
  };
  auto connected = connect();
  if (!connected) return lose_contact(connected.error());
  const std::shared_ptr<Connection> connection = connected.take();
  connection->set_deadline(deadline);

  const std::string body = ask.body.is_null() ? "" : ask.body.text();
  Headers headers = ask.headers;
  headers.insert({{"Host", address_.url.authority}, {"User-Agent", "berth/" BERTH_VERSION}});
  if (ask.upload) headers.insert({{"Content-Type", "application/x-tar"}, {"Transfer-Encoding", "chunked"}});
  if (!ask.upload && ask.method != "GET")
    headers.insert({{"Content-Type", "application/json"}, {"Content-Length", cat(body.size())}});
  const std::string target = with_query(cat(prefix, ask.path), {ask.query.begin(), ask.query.end()});
  Result<> sent = connection->write(request_head(ask.method, target, headers) + body);
  if (sent && ask.upload) {
    const auto uploaded = ask.upload(
        [&](std::string_view piece) { return sent = piece.empty() ? sent : connection->write(http_chunk(piece)); });
    if (sent) BERTH_TRY(uploaded);
    if (sent) sent = connection->write(http_chunk({}));
  }
  // An engine that stopped reading may have said why.
  auto answer = HttpMessage::receive_response(*connection);
  if (!answer) return lose_contact(answer.error());
  if (!sent && (*answer)->status < 400) return lose_contact(sent.error());
  return Answer{connection, answer.take()};
}

Result<std::string> Engine::negotiate(const Deadline& deadline) {
  const Answer answer = BERTH_TRY(
      exchange({"GET", "/_ping"}, {}, {std::min(deadline.at, Deadline::in(ping_time).at), deadline.cancel_fd}));
  if (answer.body->header("server").starts_with("berth/")) {
    const std::lock_guard lock(mutex_);
    version_.clear();
    return fail(Status::unavailable, "what answers at ", address_.text,
                " is berth's own Docker API, not a Docker engine")
        .because(engine_is_berth);
  }
  if (answer.body->status != 200) return lose_contact(refusal_in(*answer.body));
  const std::string offered(answer.body->header("api-version"));
  const auto minor = offered.starts_with("1.") ? parse_integer<int>(offered.substr(2)) : std::nullopt;
  if (!minor) return fail(Status::unavailable, "what answers at ", address_.text, " is not a Docker engine");
  if (*minor < oldest_minor) {
    return fail(Status::unavailable, "the engine speaks API ", offered, ", and 1.", oldest_minor,
                " (Docker 20.10) is the oldest that works");
  }
  const std::lock_guard lock(mutex_);
  version_ = cat("1.", std::min(*minor, newest_minor));
  // An engine from so far ahead that it has dropped our newest version is tried with its own.
  if (version_ == refused_version_) version_ = offered;
  return version_;
}

Result<Answer> Engine::open(const Ask& ask, const Deadline& deadline) {
  for (bool first = true;; first = false) {
    std::unique_lock lock(mutex_);
    std::string version = version_;
    lock.unlock();
    if (version.empty()) version = BERTH_TRY(negotiate(deadline));
    Answer answer = BERTH_TRY(exchange(ask, "/v" + version, deadline));
    // The socket's path may have passed to berth since the last ping.
    if (answer.body->header("server").starts_with("berth/")) BERTH_TRY(negotiate(deadline));
    if (answer.body->status < 400) return answer;
    const Error refusal = refusal_in(*answer.body);
    if (!refusal.is(api_version_refused)) return refusal;
    lock.lock();
    refused_version_ = version;
    version_.clear();
    if (!first || ask.upload) return fail(Status::unavailable, refusal.message);
  }
}

Result<Json> Engine::call(const Ask& ask, const Deadline& deadline) {
  const Answer answer = BERTH_TRY(open(ask, deadline));
  const auto text = answer.body->rest(max_answer_bytes);
  if (!text) return lose_contact(text.error());
  return trim(*text).empty() ? Json() : Json::parse(*text, nullptr, SIZE_MAX).within("the engine's answer");
}

Result<Json> Engine::containers(const std::map<std::string, Strings>& wanted, const Deadline& deadline) {
  return call({"GET", "/containers/json", {{"all", "1"}, {"filters", filters(wanted)}}}, deadline);
}

Result<std::shared_ptr<Connection>> Engine::hijack(Ask ask, const Deadline& deadline) {
  ask.headers = {{"Connection", "Upgrade"}, {"Upgrade", "tcp"}};
  const Answer answer = BERTH_TRY(open(ask, deadline));
  if (answer.body->status != 101)
    return fail(Status::failed, "the engine, or a proxy before it, does not offer streams");
  answer.connection->set_deadline({});
  return answer.connection;
}

Result<> Engine::call_with_progress(const Ask& ask, const Deadline& deadline) {
  const Answer answer = BERTH_TRY(open(ask, deadline));
  return read_json_lines(*answer.body, [](const Json& line) -> Result<> {
    if (line.find("errorDetail") == nullptr && line.find("error") == nullptr) return {};
    const std::string& detail = line["errorDetail"]["message"].string();
    return fail(Status::failed, printable(detail.empty() ? line["error"].string() : detail));
  });
}

Result<std::string> Engine::data_root(const Deadline& deadline) {
  if (const std::lock_guard lock(mutex_); !data_root_.empty()) return data_root_;
  // The engine runs several programs to answer this.
  const Json info = BERTH_TRY(call({"GET", "/info"}, deadline));
  const std::lock_guard lock(mutex_);
  return data_root_ = info["DockerRootDir"].string();
}

Result<> Engine::flush(std::string_view folder, const Deadline& deadline) {
  if (!local_ || failpoint("unsynced_engine")) return {};
  const std::string path = cat(BERTH_TRY(data_root(deadline)), '/', folder);
  const auto opened = open_file(path, O_RDONLY | O_DIRECTORY);
  if (opened) return ::syncfs(opened->get()) == 0 ? Result<>() : cannot("sync ", path);
  ::sync();  // The folder is in another mount namespace.
  return {};
}

std::string filters(const std::map<std::string, Strings>& wanted) { return to_json(wanted).text(); }

Result<> forgiving(Status status, const Result<Json>& outcome) {
  return outcome || outcome.error().status == status ? Result<>() : outcome.error();
}

Result<> remove_container(Engine& engine, const std::string& container, const Deadline& deadline) {
  for (;;) {
    // `v` takes only the unnamed volumes that the engine made for it, as for the image's VOLUME lines.
    auto removed = forgiving(
        Status::not_found, engine.call({"DELETE", "/containers/" + container, {{"force", "1"}, {"v", "1"}}}, deadline));
    if (removed || removed.error().status != Status::conflict || !deadline.pause(50ms)) return removed;
  }
}

}  // namespace berth::docker
