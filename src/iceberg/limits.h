#pragma once

// Metadata may be damaged, or come from another engine. These limits bound the memory and time that one file can cost,
// and are far above what real tables need. See docs/limits.md.

#include <cstddef>
#include <cstdint>
#include <format>
#include <stdexcept>
#include <string_view>
#include <type_traits>

#include "common/error.h"
#include "common/text.h"

namespace firn::iceberg {

inline constexpr size_t kMaxMetadataBytes = 256 << 20;  // Of any one file, decompressed.
inline constexpr size_t kMaxParsedBytes = size_t{1} << 30;
inline constexpr size_t kMaxJsonValues = 5'000'000;
inline constexpr size_t kMaxJsonDepth = 200;  // Copying and printing JSON recurse, and would overflow the stack.
inline constexpr size_t kMaxAvroValues = 100'000'000;
inline constexpr size_t kMaxAvroRecordValues = 1'000'000;
inline constexpr size_t kMaxFileRows = size_t{1} << 32;

inline Error TooLarge(std::string_view path, std::string_view reason) {
  return {sqlstate::kProgramLimitExceeded, "metadata file " + Quoted(path) + " is too large", Sentence(reason),
          "Expire the table's old snapshots, and rewrite its manifests."};
}

// For parsers, which do not know their file's name. MetadataStore turns the exception into TooLarge.
inline void CheckLimit(size_t amount, size_t limit, std::string_view unit) {
  if (amount > limit) throw std::length_error(std::format("it has more than {} {}", limit, unit));
}

// a + b, or an Error on overflow. For ids and counts that continue from another engine's, which may be at their
// maximum.
template <class T>
T CheckedSum(T a, std::type_identity_t<T> b) {
  T sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  throw Error(sqlstate::kProgramLimitExceeded, "an id or a count in the table's metadata cannot grow any further", {},
              "Copy the rows to a new table.");
}

}  // namespace firn::iceberg
