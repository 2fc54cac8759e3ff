// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <memory>

#include "support/reader.hpp"

struct evp_md_ctx_st;

namespace berth {

/// SHA-256, written as in OCI: "sha256:" and hexadecimal digits.
class Digester {
 public:
  Digester();
  void add(std::string_view data);
  std::string finish();

 private:
  std::shared_ptr<evp_md_ctx_st> context_;
};

std::string digest_of(std::string_view data);

/// A digest without its "sha256:", as files are named.
inline std::string hex_of(const std::string& digest) { return digest.substr(7); }

/// Fails unless the two are equal.
Result<> expect_digest(const std::string& actual, const std::string& expected);

/// Shows each piece that is read through it to `watch`, which may fail the read.
class WatchedReader : public Reader {
 public:
  WatchedReader(Reader& source, PieceSink watch) : source_(source), watch_(std::move(watch)) {}
  Result<size_t> read(std::span<char> buffer) override;

 private:
  Reader& source_;
  PieceSink watch_;
};

}  // namespace berth
