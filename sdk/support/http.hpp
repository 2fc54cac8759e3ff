// SPDX-License-Identifier: Apache-2.0
// HTTP/1.1 messages on a Connection, for clients and servers. Beast does the parsing.
#pragma once

#include <map>

#include "support/connection.hpp"

namespace berth {

/// Received names are in lower case, and a repeated header's values are joined with commas.
using Headers = std::map<std::string, std::string, std::less<>>;

/// A request or response whose head has arrived. Reading it gives the body.
class HttpMessage : public Reader {
 public:
  static Result<std::unique_ptr<HttpMessage>> receive_request(Connection& connection);
  static Result<std::unique_ptr<HttpMessage>> receive_response(Connection& connection);

  [[nodiscard]] std::string_view header(std::string_view name) const;
  /// Whether the body has been read to its end, and another message may follow.
  [[nodiscard]] virtual bool reusable() const = 0;

  std::string method;
  std::string target;
  int status = 0;
  Headers headers;
};

std::string request_head(std::string_view method, std::string_view target, const Headers& headers);
std::string response_head(int status, const Headers& headers);
/// One piece of a chunked body. An empty one ends it.
std::string http_chunk(std::string_view data);
/// To write before closing the connection in the middle of a chunked body. It announces a chunk that never comes, so
/// every client fails, and an HttpMessage does so with this cause.
std::string http_break_off(std::string_view cause);

}  // namespace berth
