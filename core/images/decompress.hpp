#pragma once

#include <memory>

#include "support/reader.hpp"

namespace berth::images {

enum class Compression { none, gzip, zstd };

/// By the first four bytes. Media types are often wrong about it.
Compression sniff_compression(std::string_view start);

/// Reads `source` decoded, through every gzip member or zstd frame.
Result<std::unique_ptr<Reader>> decompress(Reader& source);

}  // namespace berth::images
