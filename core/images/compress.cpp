// SPDX-License-Identifier: Apache-2.0
#include "core/images/compress.hpp"

#include <isa-l/igzip_lib.h>

#include <memory>
#include <vector>

namespace berth::images {

Result<> gzip(const StreamWriter& write, const PieceSink& send) {
  constexpr size_t piece_bytes = size_t{256} << 10;
  const auto stream = std::make_unique<isal_zstream>();
  std::vector<uint8_t> tables(size_t{ISAL_DEF_LVL2_DEFAULT});
  std::vector<char> in(piece_bytes);
  std::vector<char> out(piece_bytes);
  ::isal_deflate_init(stream.get());
  stream->level = 2;
  stream->level_buf = tables.data();
  stream->level_buf_size = static_cast<uint32_t>(tables.size());
  stream->gzip_flag = IGZIP_GZIP;

  // Always from full pieces, so that the result does not depend on how the input was cut.
  size_t filled = 0;
  const auto deflate = [&](bool last) -> Result<> {
    stream->next_in = reinterpret_cast<uint8_t*>(in.data());
    stream->avail_in = static_cast<uint32_t>(std::exchange(filled, 0));
    stream->end_of_stream = last ? 1 : 0;
    while (stream->avail_in > 0 || (last && stream->internal_state.state != ZSTATE_END)) {
      stream->next_out = reinterpret_cast<uint8_t*>(out.data());
      stream->avail_out = piece_bytes;
      if (::isal_deflate(stream.get()) != COMP_OK) return fail(Status::failed, "cannot compress a layer");
      if (stream->avail_out < piece_bytes) BERTH_TRY(send({out.data(), piece_bytes - stream->avail_out}));
    }
    return {};
  };
  BERTH_TRY(write([&](std::string_view piece) -> Result<> {
    while (!piece.empty()) {
      const size_t count = piece.copy(in.data() + filled, piece_bytes - filled);
      piece.remove_prefix(count);
      filled += count;
      if (filled == piece_bytes) BERTH_TRY(deflate(false));
    }
    return {};
  }));
  return deflate(true);
}

}  // namespace berth::images
