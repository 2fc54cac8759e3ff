// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/fd.hpp>
#include <memory>

#include "support/reader.hpp"

namespace berth {

/// A stream socket whose reads and writes wait, within limits. One thread may read while another writes.
class Connection : public Reader {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  Result<size_t> read(std::span<char> buffer) final;
  Result<> write(std::string_view data);

  /// Tells the peer that nothing more will be written.
  virtual void finish_writing();

  /// Makes `data` the next thing read.
  void unread(std::string_view data) { unread_.insert(0, data); }
  /// Whether a read would return at once although the socket is not readable.
  [[nodiscard]] virtual bool has_buffered() const { return !unread_.empty(); }

  /// How long the peer may stall. By default it may for ever.
  void set_patience(std::optional<std::chrono::milliseconds> patience) { timeout_ = patience; }
  void set_deadline(const Deadline& deadline) { deadline_ = deadline; }
  [[nodiscard]] int fd() const { return socket_.get(); }
  /// Whether the peer has closed its end.
  [[nodiscard]] bool hung_up() const;

 protected:
  virtual Result<size_t> receive(std::span<char> buffer);
  virtual Result<size_t> send(std::string_view data);
  Result<> wait(short events) const;

 private:
  Fd socket_;
  std::string unread_;
  std::optional<std::chrono::milliseconds> timeout_;
  Deadline deadline_;
};

}  // namespace berth
