// SPDX-License-Identifier: Apache-2.0
// A build's two ends of a stream of frames. The builder sends events: {"progress"}, {"question"}, and last {"result"}
// or {"error"}. An answer is input frames, up to an empty one.
#pragma once

#include <mutex>

#include "core/build/context/requester.hpp"
#include "support/connection.hpp"
#include "support/json.hpp"

namespace berth::build {

/// The builder's end.
class RemoteRequester : public Requester {
 public:
  explicit RemoteRequester(Connection& connection) : connection_(connection) {}

  Result<> tell(const BuildProgress& progress) override { return send("progress", to_json(progress)); }
  Result<> ask(const BuildQuestion& question, const Answer& read) override;
  Result<> conclude(const BuildResult& result) { return send("result", to_json(result)); }

 private:
  Result<> send(std::string_view key, Json value);

  Connection& connection_;
  std::mutex asking_;
  std::mutex writing_;
};

/// The other end.
struct BuildListener {
  std::function<Result<>(const BuildProgress&)> hear;
  std::function<Result<>(const BuildQuestion&, const PieceSink& send)> answer;
  /// Only a controller is asked for blobs, with an input frame that holds a digest.
  std::function<Result<>(const std::string& digest)> send_blob;
};
Result<BuildResult> follow_build(Connection& connection, const BuildListener& listener);

}  // namespace berth::build
