// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <mutex>

#include "core/images/content.hpp"
#include "core/rpc/transport.hpp"
#include "core/trust/envelope.hpp"
#include "support/dial.hpp"

namespace berth::rpc {

/// The calling end of signed calls. It blocks. Any thread.
class CallClient {
 public:
  /// `content` is served to a peer that is told to fetch one.
  CallClient(const trust::Identity& identity, KeyedTls tls, const images::Content& content)
      : identity_(identity), tls_(std::move(tls)), content_(content) {}

  /// If the call is agreed to, `stream` takes its connection over.
  Answer call(const Peer& peer, const NodeCall& call, int64_t timeout_ms,
              std::unique_ptr<Connection>* stream = nullptr);

 private:
  struct Line {
    std::unique_ptr<Connection> connection;
    std::string key;
    Deadline idle_until;
  };
  struct Known {
    std::string session;
    std::vector<Line> idle;
  };

  Result<Line> line_to(const Peer& peer, const Deadline& deadline);
  Result<trust::Receipt> exchange(const Line& line, const NodeCall& call, const std::string& session);

  const trust::Identity& identity_;
  KeyedTls tls_;
  const images::Content& content_;
  std::mutex mutex_;
  std::map<std::string, Known> known_;  ///< By address.
};

}  // namespace berth::rpc
