// Decompression is most of the time of a simple scan. DuckDB's library has its own copy of zstd, built without the code
// for processors with BMI2. The dynamic linker prefers a program's definition to a library's, so this sends Parquet's
// pages to the zstd that we link anyway. If DuckDB stops calling this function, scans are only slower.

#include <zstd.h>
#include <memory>
#include <new>

namespace duckdb_zstd {

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): the name is DuckDB's.
[[gnu::visibility("default")]] size_t ZSTD_decompress(void* out, size_t capacity, const void* in, size_t size) {
  // Making a context takes longer than decompressing a small page, so each thread keeps one.
  thread_local std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(nullptr, ZSTD_freeDCtx);
  if (!context) context.reset(ZSTD_createDCtx());
  if (!context) throw std::bad_alloc();
  return ZSTD_decompressDCtx(context.get(), out, capacity, in, size);
}

}  // namespace duckdb_zstd
