// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/client.hpp"
#include "support/http.hpp"
#include "support/json.hpp"

namespace berth::api {

/// One request, and the means to answer it. Its handler may block: each connection has a thread.
class Exchange final : public engine::Client {
 public:
  Exchange(Connection& socket, HttpMessage& request);

  [[nodiscard]] const std::string& method() const { return request_.method; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string_view header(std::string_view name) const { return request_.header(name); }
  /// Empty when it is absent. For a project's token, `project` is that one unless it says otherwise.
  [[nodiscard]] std::string parameter(const std::string& name) const;
  /// Each value of a parameter that may be repeated.
  [[nodiscard]] std::vector<std::string> parameters(const std::string& name) const;
  [[nodiscard]] std::string project() const { return parameter("project"); }

  [[nodiscard]] Result<bool> flag(const std::string& name) const;
  [[nodiscard]] Result<std::optional<int64_t>> count(const std::string& name) const;
  /// Fails on a query parameter that is not among these.
  [[nodiscard]] Result<> allow_only(const std::vector<std::string>& names) const;

  Result<Reader*> body();
  engine::Upload upload() {
    return [this] { return body(); };
  }
  /// No body reads as {}.
  Result<Json> json_body();
  /// Refuses fields that T lacks. No body reads as {}.
  template <class T>
  Result<T> body_as() {
    return from_json<T>(BERTH_TRY(json_body()), wire::Unknown::refuse).within("the request");
  }

  /// `rest` is as much of the body as the headers announce.
  Result<> send_head(int status, Headers headers, std::string_view rest = {});
  /// Likewise, after which the connection no longer carries HTTP.
  Result<> take_over(int status, Headers headers, std::string_view rest = {});
  Result<> reply(int status, const Json& body, Headers headers = {});
  /// With an empty reply, unless the outcome is an error.
  Result<> acknowledge(const Result<>& outcome);
  Result<> reply_error(const Error& error, int status = 0);

  Result<> ask_for_token();

  /// A reply of unknown length: begin it, then send pieces, and an empty one last.
  Result<> begin_stream(std::string_view content_type, Headers headers = {});
  Result<> send_piece(std::string_view data);

  /// Sends a piece of such a reply, which it begins if need be.
  Result<> stream(std::string_view content_type, std::string_view data);

  /// Whether it asks for the stream of frames.
  [[nodiscard]] bool is_duplex() const override;
  /// Switches the connection to the stream of frames, for good, starting with `first`.
  Result<> upgrade(std::string_view first = {});
  /// Output goes as frames, which end with an event, to a client that asks for them. Others get plain bytes.
  Result<> begin_output() override;
  Result<> write(Channel channel, std::string_view data) override;
  Result<> end_output(const Json& event = Json::object());
  /// Says why a stream of frames ends early. Any other stream is left without its end.
  void break_off(const Error& why);
  Result<std::optional<Frame>> read() override { return read_frame(connection); }

  [[nodiscard]] bool answered() const { return answered_; }
  [[nodiscard]] bool reusable() const { return request_.reusable() && !taken_over_; }

  /// What the route's wildcard matched.
  std::string subject;
  /// Every reply has these.
  Headers usual_headers;

 private:
  HttpMessage& request_;
  std::string path_;
  std::map<std::string, std::string> query_;
  bool answered_ = false;
  bool taken_over_ = false;
  bool upgraded_ = false;
};

int http_status(const Error& error);
/// {"error": {"code", "message"}}
Json error_body(const Error& error);

}  // namespace berth::api
