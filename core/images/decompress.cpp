// SPDX-License-Identifier: Apache-2.0
#include "core/images/decompress.hpp"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <zstd.h>

#include <array>
#include <vector>

namespace berth::images {
namespace {

/// Feeds a decoder until it has produced something.
class Decoder : public Reader {
 public:
  /// `start` is what has already been read from `source`.
  Decoder(Reader& source, std::string_view start)
      : source_(source), left_(buffer_.data(), start.copy(buffer_.data(), start.size())) {}

  Result<size_t> read(std::span<char> buffer) final {
    for (;;) {
      if (left_.empty()) left_ = std::span(buffer_).first(BERTH_TRY(source_.read(buffer_)));
      const std::span<char> in = left_;
      if (in.empty() && at_boundary_) return size_t{0};
      const Step step = BERTH_TRY(decode(in, buffer, at_boundary_));
      left_ = in.subspan(step.consumed);
      at_boundary_ = step.at_boundary;
      if (step.produced > 0) return step.produced;
      if (in.empty() && !at_boundary_) return invalid("the compressed data is cut short");
    }
  }

 protected:
  struct Step {
    size_t consumed;
    size_t produced;
    bool at_boundary;  ///< Between members or frames, with nothing held back.
  };
  virtual Result<Step> decode(std::span<char> in, std::span<char> out, bool at_boundary) = 0;

 private:
  Reader& source_;
  std::vector<char> buffer_ = std::vector<char>(size_t{128} << 10);
  std::span<char> left_;
  bool at_boundary_ = true;
};

class Plain : public Decoder {
  using Decoder::Decoder;
  Result<Step> decode(std::span<char> in, std::span<char> out, bool /*at_boundary*/) override {
    const size_t count = std::min(in.size(), out.size());
    std::memcpy(out.data(), in.data(), count);
    return Step{count, count, true};
  }
};

class Gzip : public Decoder {
  using Decoder::Decoder;
  Result<Step> decode(std::span<char> in, std::span<char> out, bool at_boundary) override {
    if (at_boundary) {
      // Tape archivers pad with zeros after the last member.
      if (in.front() == '\0') return Step{1, 0, true};
      ::isal_inflate_init(&state_);
      ::isal_gzip_header_init(&header_);
      state_.crc_flag = ISAL_GZIP_NO_HDR_VER;
      in_header_ = true;
    }
    state_.next_in = reinterpret_cast<uint8_t*>(in.data());
    state_.avail_in = static_cast<uint32_t>(in.size());
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = static_cast<uint32_t>(out.size());
    // isal_inflate() forgets a header's flags when the header spans two reads, so the header is read apart.
    const int status = in_header_ ? ::isal_read_gzip_header(&state_, &header_) : ::isal_inflate(&state_);
    if (status < 0) return invalid("the gzip data is corrupt");
    in_header_ = in_header_ && status != ISAL_DECOMP_OK;
    return Step{in.size() - state_.avail_in, out.size() - state_.avail_out, state_.block_state == ISAL_BLOCK_FINISH};
  }

  inflate_state state_{};
  isal_gzip_header header_{};
  bool in_header_ = true;
};

class Zstd : public Decoder {
  using Decoder::Decoder;
  Result<Step> decode(std::span<char> in, std::span<char> out, bool /*at_boundary*/) override {
    ZSTD_inBuffer source{in.data(), in.size(), 0};
    ZSTD_outBuffer target{out.data(), out.size(), 0};
    const size_t wanted = ::ZSTD_decompressStream(context_.get(), &target, &source);
    if (::ZSTD_isError(wanted) != 0) return invalid("the zstd data is corrupt: ", ::ZSTD_getErrorName(wanted));
    return Step{source.pos, target.pos, wanted == 0};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&::ZSTD_freeDCtx)> context_{::ZSTD_createDCtx(), ::ZSTD_freeDCtx};
};

class Xz : public Decoder {
 public:
  using Decoder::Decoder;
  ~Xz() override { ::lzma_end(&state_); }

 private:
  /// `xz -9` needs a quarter of this. A header may ask for 4 GiB.
  static constexpr uint64_t max_memory_bytes = uint64_t{256} << 20;

  Result<Step> decode(std::span<char> in, std::span<char> out, bool at_boundary) override {
    if (at_boundary && in.front() == '\0') return Step{1, 0, true};  // Padding between streams.
    if (at_boundary && ::lzma_stream_decoder(&state_, max_memory_bytes, 0) != LZMA_OK)
      return fail(Status::failed, "cannot set up an xz decoder");
    state_.next_in = reinterpret_cast<uint8_t*>(in.data());
    state_.avail_in = in.size();
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = out.size();
    const lzma_ret status = ::lzma_code(&state_, LZMA_RUN);
    if (status == LZMA_MEMLIMIT_ERROR)
      return invalid("the xz data needs over ", max_memory_bytes >> 20, " MiB to read");
    if (status != LZMA_OK && status != LZMA_STREAM_END) return invalid("the xz data is corrupt");
    return Step{in.size() - state_.avail_in, out.size() - state_.avail_out, status == LZMA_STREAM_END};
  }

  lzma_stream state_{};
};

class Bzip2 : public Decoder {
 public:
  using Decoder::Decoder;
  ~Bzip2() override { ::BZ2_bzDecompressEnd(&state_); }

 private:
  Result<Step> decode(std::span<char> in, std::span<char> out, bool at_boundary) override {
    if (at_boundary) {
      if (in.front() == '\0') return Step{1, 0, true};
      ::BZ2_bzDecompressEnd(&state_);
      if (::BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) return fail(Status::failed, "cannot set up a bzip2 decoder");
    }
    state_.next_in = in.data();
    state_.avail_in = static_cast<unsigned>(in.size());
    state_.next_out = out.data();
    state_.avail_out = static_cast<unsigned>(out.size());
    const int status = ::BZ2_bzDecompress(&state_);
    if (status != BZ_OK && status != BZ_STREAM_END) return invalid("the bzip2 data is corrupt");
    return Step{in.size() - state_.avail_in, out.size() - state_.avail_out, status == BZ_STREAM_END};
  }

  bz_stream state_{};
};

}  // namespace

Compression sniff_compression(std::string_view start) {
  if (start.starts_with("\x1F\x8B\x08")) return Compression::gzip;
  if (start.starts_with("\xFD\x37\x7A\x58\x5A")) return Compression::xz;
  // With its first block's mark, since the name at the start of a tar may also begin with BZh.
  if (start.size() >= 10 && start.starts_with("BZh") && start.substr(4, 6) == "1AY&SY") return Compression::bzip2;
  const bool skippable_frame = start.size() >= 4 && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18";
  return start.starts_with("\x28\xB5\x2F\xFD") || skippable_frame ? Compression::zstd : Compression::none;
}

Result<std::unique_ptr<Reader>> decompress(Reader& source) {
  std::array<char, 10> magic{};
  const std::string_view start(magic.data(), BERTH_TRY(source.fill(magic)));
  switch (sniff_compression(start)) {
    case Compression::gzip: return std::make_unique<Gzip>(source, start);
    case Compression::zstd: return std::make_unique<Zstd>(source, start);
    case Compression::xz: return std::make_unique<Xz>(source, start);
    case Compression::bzip2: return std::make_unique<Bzip2>(source, start);
    default: return std::make_unique<Plain>(source, start);
  }
}

}  // namespace berth::images
