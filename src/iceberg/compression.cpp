#include "iceberg/compression.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>

#include "common/checksum.h"
#include "common/error.h"
#include "common/numbers.h"
#include "common/text.h"
#include "iceberg/limits.h"

namespace firn::iceberg {
namespace {

constexpr int kRawDeflate = -15;
constexpr int kGzip = 15 + 16;

void Require(bool condition) {
  if (!condition) throw std::runtime_error("its compressed data is not valid");
}

struct Progress {
  size_t room_left;
  bool finished;
};

// `step` decompresses into the space that it is given. One that leaves room unfinished has run out of input.
std::string Grow(size_t input_size, const auto& step) {
  std::string output;
  while (true) {
    const size_t used = output.size();
    CheckLimit(used + 1, kMaxMetadataBytes, "bytes once it is decompressed");
    output.resize(std::min(std::max(2 * used, 4 * input_size + 64), kMaxMetadataBytes));
    const Progress progress = step(std::span(output).subspan(used));
    output.resize(output.size() - progress.room_left);
    if (progress.finished) return output;
    Require(progress.room_left == 0);
  }
}

// For zlib, bzip2 and xz, whose streams have the same members.
std::string Pump(auto& stream, std::string_view input, const auto& advance) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  return Grow(input.size(), [&](std::span<char> room) {
    stream.next_out = reinterpret_cast<decltype(stream.next_out)>(room.data());
    stream.avail_out = room.size();
    const bool finished = advance();
    return Progress{stream.avail_out, finished};
  });
}

std::string Inflate(std::string_view input, int window_bits) {
  z_stream stream{};
  if (inflateInit2(&stream, window_bits) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end(&stream, inflateEnd);
  return Pump(stream, input, [&] { return inflate(&stream, Z_NO_FLUSH) == Z_STREAM_END; });
}

std::string Bunzip2(std::string_view input) {
  bz_stream stream{};
  if (BZ2_bzDecompressInit(&stream, 0, 0) != BZ_OK) throw std::bad_alloc();
  const std::unique_ptr<bz_stream, decltype(&BZ2_bzDecompressEnd)> end(&stream, BZ2_bzDecompressEnd);
  return Pump(stream, input, [&] { return BZ2_bzDecompress(&stream) == BZ_STREAM_END; });
}

std::string Unxz(std::string_view input) {
  lzma_stream stream{};
  if (lzma_stream_decoder(&stream, kMaxMetadataBytes, 0) != LZMA_OK) throw std::bad_alloc();
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> end(&stream, lzma_end);
  return Pump(stream, input, [&] { return lzma_code(&stream, LZMA_FINISH) == LZMA_STREAM_END; });
}

std::string Unzstd(std::string_view input) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_inBuffer in{input.data(), input.size(), 0};
  return Grow(input.size(), [&](std::span<char> room) {
    ZSTD_outBuffer out{room.data(), room.size(), 0};
    const size_t status = ZSTD_decompressStream(context.get(), &out, &in);
    Require(ZSTD_isError(status) == 0);
    return Progress{out.size - out.pos, status == 0};
  });
}

// Avro follows a snappy block with a checksum of its content.
std::string Unsnappy(std::string_view input) {
  constexpr int kChecksumBytes = 4;
  Require(input.size() > kChecksumBytes);
  const std::string_view block = input.substr(0, input.size() - kChecksumBytes);
  size_t size = 0;
  Require(snappy_uncompressed_length(block.data(), block.size(), &size) == SNAPPY_OK && size <= kMaxMetadataBytes);
  std::string output(size, 0);
  Require(snappy_uncompress(block.data(), block.size(), output.data(), &size) == SNAPPY_OK);
  Require(input.ends_with(BigEndian(Crc32(output), kChecksumBytes)));
  return output;
}

}  // namespace

std::string DecompressAvroBlock(std::string_view codec, std::string_view block) {
  if (codec.empty() || codec == "null") return std::string(block);
  if (codec == "deflate") return Inflate(block, kRawDeflate);
  if (codec == "snappy") return Unsnappy(block);
  if (codec == "zstandard") return Unzstd(block);
  if (codec == "bzip2") return Bunzip2(block);
  if (codec == "xz") return Unxz(block);
  throw Error(sqlstate::kFeatureNotSupported, "the Avro codec " + Quoted(codec) + " is not supported");
}

std::string DeflateAvroBlock(std::string_view bytes) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kRawDeflate, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> end(&stream, deflateEnd);
  return Pump(stream, bytes, [&] { return deflate(&stream, Z_FINISH) == Z_STREAM_END; });
}

std::string GunzipIfCompressed(std::string bytes) {
  return bytes.starts_with("\x1f\x8b") ? Inflate(bytes, kGzip) : std::move(bytes);
}

}  // namespace firn::iceberg
