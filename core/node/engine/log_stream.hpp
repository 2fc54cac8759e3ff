// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/keeper/log_reader.hpp"
#include "core/node/node.hpp"

namespace berth::node {

struct LogSources {
  std::vector<Strings> histories;  ///< For each replica or job, its instances' ids, oldest first.
  bool ended = false;              ///< No more will be written.
  bool by_lines = false;           ///< It is merged with others, so a line is held back until it is whole.
};

/// Sends logs until the sources have ended and all has gone. They are asked for again
/// when `news` is readable, or without one every so often. The client's output must already have begun.
/// A gap is announced in the output, or if the client resumes is an error.
Result<> send_logs(Node& node, engine::Client& client, const keeper::LogStart& start, int news,
                   const std::function<LogSources()>& sources);

}  // namespace berth::node
