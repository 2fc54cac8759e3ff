// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <berth/start.hpp>

#include "core/keeper/log_format.hpp"

namespace berth {

/// Sends a workload's output to systemd's journal, a line at a time. With no fields it does nothing.
class Journal {
 public:
  /// Every entry gets these fields.
  Result<> open(const StringMap& fields);
  void append(keeper::LogStream stream, std::string_view data);
  /// Sends what is left of lines that have no end.
  void flush();

 private:
  void send(keeper::LogStream stream, std::string_view line, bool is_partial);

  Fd socket_;
  std::string fields_;
  std::map<keeper::LogStream, std::string> unended_;
  bool is_stalled_ = false;
};

}  // namespace berth
