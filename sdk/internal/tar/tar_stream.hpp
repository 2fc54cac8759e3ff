// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>

#include "support/reader.hpp"

namespace berth {

/// The descriptor on which a call's tar comes or goes. However slow the other end, it gives up at the deadline, and
/// soon after `check` fails.
class TarStream : public Reader {
 public:
  TarStream(int fd, const Deadline& deadline, std::function<Result<>()> check = {});
  TarStream(const TarStream&) = delete;
  TarStream& operator=(const TarStream&) = delete;
  ~TarStream() override;

  Result<size_t> read(std::span<char> buffer) override;
  Result<> write(std::string_view data);
  [[nodiscard]] PieceSink sink() { return std::bind_front(&TarStream::write, this); }

 private:
  Result<> await(short events) const;

  int fd_;
  int flags_;
  Deadline deadline_;
  std::function<Result<>()> check_;
};

}  // namespace berth
