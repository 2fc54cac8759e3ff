// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/dial.hpp"
#include "support/http.hpp"
#include "support/json.hpp"

namespace berth {

struct Response {
  std::unique_ptr<Connection> connection;
  std::unique_ptr<HttpMessage> message;

  Result<Json> json() const;
};

/// Writes a request's body, piece by piece.
using Upload = std::function<Result<>(const PieceSink& send)>;

/// Talks to a node's API. An error reply becomes an Error.
class Client {
 public:
  using Dial = Result<std::unique_ptr<Connection>> (*)(const Url&, const TlsFiles&, const Deadline&);

  /// `host` is unix://PATH; or empty, for this machine's daemon; or, given `dial`, https://HOST:PORT with $BERTH_TOKEN
  /// and, for a private authority, $BERTH_CA.
  static Result<Client> at(const std::string& host, std::string project, Dial dial = nullptr);

  /// Empty, if it acts in any.
  [[nodiscard]] const std::string& project() const { return project_; }
  [[nodiscard]] Client in_project(std::string project) const {
    Client client = *this;
    client.project_ = std::move(project);
    return client;
  }

  Result<Response> request(std::string_view method, const std::string& path, const Query& query = {},
                           const Json& body = {}, Headers headers = {}) const;
  Result<Json> call(std::string_view method, const std::string& path, const Query& query = {},
                    const Json& body = {}) const;
  /// The response's connection then carries frames.
  Result<Response> open_frames(std::string_view method, const std::string& path, const Query& query = {},
                               const Json& body = {}) const;
  Result<Json> upload(std::string_view method, const std::string& path, const Query& query, const Upload& upload) const;

 private:
  Result<Response> begin(std::string_view method, const std::string& path, Query query, Headers headers,
                         std::string_view body) const;
  Result<std::unique_ptr<Connection>> connect() const;
  static Result<Response> finish(Response response);

  std::string socket_;
  Url url_;
  Dial dial_ = nullptr;
  std::string project_;
};

}  // namespace berth
