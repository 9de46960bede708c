#pragma once

#include <array>
#include <string>
#include <string_view>

#include "iceberg/values/schema.h"

namespace firn::iceberg {

// A function from a column's value to its partition.
struct Transform {
  enum class Name : uint8_t { kIdentity, kYear, kMonth, kDay, kHour, kBucket, kTruncate, kVoid };
  static constexpr std::array<Name, 8> kNames = {Name::kIdentity, Name::kYear,   Name::kMonth,    Name::kDay,
                                                 Name::kHour,     Name::kBucket, Name::kTruncate, Name::kVoid};

  Name name = Name::kIdentity;
  int32_t parameter = 0;  // The number of buckets, or the width to truncate to.

  // From the specification's spelling, such as "bucket[16]". An unknown one is void: it prunes nothing.
  static Transform Parse(std::string_view text);
  std::string ToString() const;
  // The name alone, such as "bucket".
  std::string_view Word() const;

  bool TakesParameter() const { return name == Name::kBucket || name == Name::kTruncate; }
  bool IsTemporal() const {
    return name == Name::kYear || name == Name::kMonth || name == Name::kDay || name == Name::kHour;
  }
  bool Accepts(const Type& source) const;
  Type ResultType(const Type& source) const;
  Literal Apply(const Type& source, const Literal& value) const;

  bool operator==(const Transform&) const = default;
  FIRN_FIELDS(name, parameter)
};

// The specification's 32-bit hash, on which buckets are built.
int32_t BucketHash(const Literal& value);

}  // namespace firn::iceberg
