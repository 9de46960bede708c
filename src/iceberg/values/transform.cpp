#include "iceberg/values/transform.h"

#include <bit>
#include <charconv>
#include <limits>

#include "common/error.h"
#include "common/text.h"

namespace firn::iceberg {
namespace {

using Name = Transform::Name;

// MurmurHash3, x86 32-bit variant, seed 0.
int32_t Murmur3(std::string_view bytes) {
  const auto scramble = [](uint32_t word) { return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U; };
  uint32_t hash = 0;
  size_t done = 0;
  for (; done + 4 <= bytes.size(); done += 4) {
    hash = std::rotl(hash ^ scramble(Load<uint32_t>(bytes.data() + done)), 13) * 5 + 0xe6546b64U;
  }
  uint32_t tail = 0;
  for (size_t i = bytes.size(); i > done; --i) tail = tail << 8 | static_cast<unsigned char>(bytes[i - 1]);
  hash ^= scramble(tail) ^ static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return static_cast<int32_t>(hash ^ hash >> 16);
}

int64_t Temporal(Name name, Kind source, int64_t value) {
  if (name == Name::kHour) return FloorDiv(value, kMicrosPerHour);
  const int64_t days = source == Kind::kDate ? value : FloorDiv(value, kMicrosPerDay);
  if (name == Name::kDay) return days;
  const CivilDate date = CivilFromDays(days);
  return name == Name::kYear ? date.year - 1970 : (date.year - 1970) * 12 + date.month - 1;
}

Literal Truncate(Kind source, const Literal& value, int32_t width) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    return source == Kind::kString ? std::string(Utf8Prefix(*text, width)) : text->substr(0, width);
  }
  if (const auto* unscaled = std::get_if<Int128>(&value)) return *unscaled - FloorMod<Int128>(*unscaled, width);
  // Wraps near the type's minimum, as the reference implementation does.
  const int64_t number = std::get<int64_t>(value);
  const uint64_t floor = static_cast<uint64_t>(number) - FloorMod<int64_t>(number, width);
  return source == Kind::kInt ? int64_t{static_cast<int32_t>(floor)} : static_cast<int64_t>(floor);
}

}  // namespace

int32_t BucketHash(const Literal& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return Murmur3({reinterpret_cast<const char*>(number), sizeof *number});
  }
  if (const auto* unscaled = std::get_if<Int128>(&value)) return Murmur3(BigEndian(*unscaled));
  return Murmur3(std::get<std::string>(value));
}

Transform Transform::Parse(std::string_view text) {
  const std::string_view word = text.substr(0, text.find('['));
  for (const Name known : kNames) {
    Transform transform{known};
    if (word != transform.Word()) continue;
    if (text.size() > word.size()) {
      std::from_chars(text.data() + word.size() + 1, text.data() + text.size(), transform.parameter);
    }
    if (transform.ToString() == text && transform.TakesParameter() == (transform.parameter > 0)) return transform;
  }
  return {Name::kVoid};
}

std::string_view Transform::Word() const {
  switch (name) {
    case Name::kIdentity:
      return "identity";
    case Name::kYear:
      return "year";
    case Name::kMonth:
      return "month";
    case Name::kDay:
      return "day";
    case Name::kHour:
      return "hour";
    case Name::kBucket:
      return "bucket";
    case Name::kTruncate:
      return "truncate";
    case Name::kVoid:
      return "void";
  }
  throw InternalError("unknown partition transform");
}

std::string Transform::ToString() const {
  return std::string(Word()) + (TakesParameter() ? "[" + std::to_string(parameter) + "]" : "");
}

bool Transform::Accepts(const Type& source) const {
  const Kind kind = source.kind;
  const bool is_timestamp = kind == Kind::kTimestamp || kind == Kind::kTimestampTz;
  switch (name) {
    case Name::kIdentity:
    case Name::kVoid:
      return !source.IsNested();
    case Name::kHour:
      return is_timestamp;
    case Name::kBucket:
      return !source.IsNested() && !source.IsFloating() && kind != Kind::kBoolean;
    case Name::kTruncate:
      return kind == Kind::kInt || kind == Kind::kLong || kind == Kind::kDecimal || kind == Kind::kString ||
             kind == Kind::kBinary;
    default:
      return is_timestamp || kind == Kind::kDate;
  }
}

Type Transform::ResultType(const Type& source) const {
  if (name == Name::kDay) return {Kind::kDate};
  return IsTemporal() || name == Name::kBucket ? Type{Kind::kInt} : source;
}

Literal Transform::Apply(const Type& source, const Literal& value) const {
  if (IsNull(value) || name == Name::kVoid) return {};
  if (IsTemporal()) return Temporal(name, source.kind, std::get<int64_t>(value));
  if (name == Name::kBucket) return int64_t{(BucketHash(value) & std::numeric_limits<int32_t>::max()) % parameter};
  return name == Name::kTruncate ? Truncate(source.kind, value, parameter) : value;
}

}  // namespace firn::iceberg
