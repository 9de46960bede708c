#include "iceberg/pruning.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace firn::iceberg {
namespace {

using Op = Predicate::Op;

bool IsNan(const Literal& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr && std::isnan(*number);
}

Literal Bound(const Type& type, const std::optional<std::string>& bytes) {
  Literal bound = bytes ? DecodeLiteral(type, *bytes) : Literal{};
  return IsNan(bound) ? Literal{} : bound;
}

ValueRange ValueRangeOf(const Literal& value) {
  const bool ordinary = !IsNull(value) && !IsNan(value);
  return {IsNull(value), IsNan(value), ordinary, ordinary ? value : Literal{}, ordinary ? value : Literal{}};
}

// Drops UUID bounds unless we wrote `described_file`: see uuid_order.h. Java's bounds cannot be converted. A file's are
// the signed extremes of its row groups' unsigned bounds, and so may hold in neither order, even when they are equal.
ValueRange WithTrustedBounds(ValueRange range, const Type& type, const std::string& described_file) {
  if (type.kind == Kind::kUuid && !FileTag::Of(described_file)) {
    range.lower = Literal{};
    range.upper = Literal{};
  }
  return range;
}

ValueRange ValueRangeOf(const ManifestFile& manifest, size_t position, const Type& type) {
  const PartitionSummary& summary = manifest.partitions[position];
  return WithTrustedBounds(
      {summary.contains_null, type.IsFloating() && summary.contains_nan.value_or(true),
       summary.lower.has_value() || !summary.contains_null, Bound(type, summary.lower), Bound(type, summary.upper)},
      type, manifest.path);
}

// Bounds are copied from manifest to manifest, so it is the data file's name that tells who computed them.
ValueRange ValueRangeOf(const DataFile& file, const Field& field) {
  const auto found = file.metrics.find(field.id);
  if (found == file.metrics.end()) return {};
  const ColumnMetrics& metrics = found->second;
  return WithTrustedBounds({metrics.nulls != 0, field.type.IsFloating() && metrics.nans != 0,
                            metrics.values != metrics.nulls.value_or(0) + metrics.nans.value_or(0),
                            Bound(field.type, metrics.lower), Bound(field.type, metrics.upper)},
                           field.type, file.path);
}

// False for NULL, so that an unknown bound proves nothing.
bool Less(const Literal& a, const Literal& b) { return !IsNull(a) && a.index() == b.index() && a < b; }
bool AtMost(const Literal& a, const Literal& b) { return !IsNull(a) && a.index() == b.index() && a <= b; }

Match Verdict(bool none, bool all) {
  if (none) return Match::kNone;
  return all ? Match::kAll : Match::kSome;
}

Match Opposite(Match match) { return Verdict(match == Match::kAll, match == Match::kNone); }
Match MatchOfAnd(Match a, Match b) {
  return Verdict(a == Match::kNone || b == Match::kNone, a == Match::kAll && b == Match::kAll);
}
Match MatchOfOr(Match a, Match b) {
  return Verdict(a == Match::kNone && b == Match::kNone, a == Match::kAll || b == Match::kAll);
}

// Java counts hours in 32 bits, so the latest timestamps wrap round to this hour or below, and the earliest to its
// opposite or above.
constexpr int64_t kHighestWrappedHour = INT64_MAX / kMicrosPerHour - (int64_t{1} << 32);

// Whether a partition value may have overflowed. We write none, but Java does, and release 0.2 did.
bool MayHaveWrapped(const Transform& transform, const ValueRange& range) {
  const auto* upper = std::get_if<int64_t>(&range.upper);
  if (upper == nullptr) return false;
  if (transform.name == Transform::Name::kHour)
    return AtMost(range.lower, kHighestWrappedHour) || *upper >= -kHighestWrappedHour - 1;
  if (transform.name != Transform::Name::kTruncate) return false;
  // Java adds the width to the remainder in 32 bits, which a width past 2^30 overflows anywhere in the type's range.
  if (transform.parameter > 1 << 30) return true;
  // Near a type's minimum, truncation wraps round to a value near its maximum. Such a value is no multiple of the
  // width.
  if (range.lower == range.upper) return *upper % transform.parameter != 0;
  return *upper > std::numeric_limits<int32_t>::max() - transform.parameter;
}

// Judges a comparison for a column's values other than NULL and NaN. All that is known of them is the range of their
// images: the results of a partition transform, or for column bounds of the identity.
class ValueJudge {
 public:
  ValueJudge(const ValueRange& images, const Transform& transform, const Type& source)
      : images_(images), transform_(transform), source_(source) {}

  Match Judge(const Predicate& leaf) const {
    if (MayHaveWrapped(transform_, images_)) return Match::kSome;
    switch (leaf.op) {
      case Op::kIn:
        return Among(leaf.values);
      case Op::kNotIn:
        return Opposite(Among(leaf.values));
      case Op::kLess:
        return Below(leaf.values.at(0));
      case Op::kGreaterOrEqual:
        return Opposite(Below(leaf.values.at(0)));
      case Op::kGreater:
        return Above(leaf.values.at(0));
      default:
        return Opposite(Above(leaf.values.at(0)));
    }
  }

 private:
  bool IsIdentity() const { return transform_.name == Transform::Name::kIdentity; }

  // The image of `value`; NULL, which proves nothing, if it wraps.
  Literal Image(const Literal& value) const {
    Literal image = transform_.Apply(source_, value);
    if (transform_.name != Transform::Name::kTruncate) return image;
    const bool too_large = source_.kind == Kind::kInt && Less(int64_t{std::numeric_limits<int32_t>::max()}, value);
    return too_large || Less(value, image) ? Literal{} : image;
  }

  // The image of the next value up or down, where there is one: it makes `t < '2013-02-01'` exclude February.
  Literal NeighbourImage(const Literal& value, int64_t step) const {
    const auto* number = std::get_if<int64_t>(&value);
    int64_t neighbour = 0;
    if (number == nullptr || __builtin_add_overflow(*number, step, &neighbour)) return Image(value);
    return Image(neighbour);
  }

  Match Among(const std::vector<Literal>& values) const {
    bool possible = false;
    for (const Literal& value : values) {
      if (IsNull(value) || IsNan(value)) continue;
      const Literal image = Image(value);
      if (Less(image, images_.lower) || Less(images_.upper, image)) continue;
      if (IsIdentity() && images_.lower == value && images_.upper == value) return Match::kAll;
      possible = true;
    }
    return Verdict(!possible, false);
  }

  Match Below(const Literal& value) const {
    if (IsNan(value)) return Match::kAll;
    if (transform_.name == Transform::Name::kBucket) return Match::kSome;
    return Verdict(IsIdentity() ? AtMost(value, images_.lower) : Less(NeighbourImage(value, -1), images_.lower),
                   Less(images_.upper, Image(value)));
  }

  Match Above(const Literal& value) const {
    if (IsNan(value)) return Match::kNone;
    if (transform_.name == Transform::Name::kBucket) return Match::kSome;
    return Verdict(IsIdentity() ? AtMost(images_.upper, value) : Less(images_.upper, NeighbourImage(value, 1)),
                   Less(Image(value), images_.lower));
  }

  const ValueRange& images_;
  const Transform& transform_;
  const Type& source_;
};

bool NanSatisfies(const Predicate& leaf) {
  const bool names_nan = std::ranges::any_of(leaf.values, IsNan);
  switch (leaf.op) {
    case Op::kIn:
    case Op::kLessOrEqual:
      return names_nan;
    case Op::kNotIn:
    case Op::kGreater:
      return !names_nan;
    default:
      return leaf.op == Op::kGreaterOrEqual;
  }
}

Match JudgeLeaf(const Predicate& leaf, const ValueRange& images, const Transform& transform, const Type& source) {
  if (transform.name == Transform::Name::kVoid) return Match::kSome;
  const bool nans = images.may_have_nans && source.IsFloating();
  if (leaf.op == Op::kIsNull) return Verdict(!images.may_have_nulls, !images.may_have_values && !nans);
  if (leaf.op == Op::kNotNull) return Verdict(!images.may_have_values && !nans, !images.may_have_nulls);
  if (leaf.op != Op::kIn && std::ranges::any_of(leaf.values, IsNull)) return Match::kNone;
  if (leaf.op == Op::kNotIn && leaf.values.empty()) return Match::kAll;  // True even of NULL.

  const Match of_values = images.may_have_values ? ValueJudge(images, transform, source).Judge(leaf) : Match::kSome;
  const bool nan_matches = NanSatisfies(leaf);
  return Verdict(
      (!images.may_have_values || of_values == Match::kNone) && !(nans && nan_matches),
      (!images.may_have_values || of_values == Match::kAll) && !(nans && !nan_matches) && !images.may_have_nulls);
}

Match Evaluate(const Predicate& predicate, const Schema& schema, const auto& judge_leaf) {
  if (predicate.op == Op::kUnknown) return Match::kSome;
  if (predicate.op != Op::kAnd && predicate.op != Op::kOr) {
    const Field* field = FindField(schema, predicate.field);
    return field == nullptr ? Match::kSome : judge_leaf(predicate, *field);
  }
  Match match = predicate.op == Op::kAnd ? Match::kAll : Match::kNone;
  for (const Predicate& operand : predicate.operands) {
    const Match next = Evaluate(operand, schema, judge_leaf);
    match = predicate.op == Op::kAnd ? MatchOfAnd(match, next) : MatchOfOr(match, next);
  }
  return match;
}

// Judges `leaf` by each partition field whose source is `field`, and returns the first answer other than kSome.
Match JudgeByPartition(const Predicate& leaf, const Field& field, const PartitionSpec& spec, const auto& range_at) {
  for (size_t i = 0; i < spec.fields.size(); ++i) {
    if (spec.fields[i].source_id != field.id) continue;
    const Transform& transform = spec.fields[i].transform;
    if (!transform.Accepts(field.type)) continue;
    ValueRange range = range_at(i, transform.ResultType(field.type));
    // Early versions of Iceberg's Java library rounded times before 1970 up, so such a partition may also hold rows of
    // the period before it.
    auto* lower = std::get_if<int64_t>(&range.lower);
    if (transform.IsTemporal() && lower != nullptr && *lower <= 0) --*lower;
    const Match match = JudgeLeaf(leaf, range, transform, field.type);
    if (match != Match::kSome) return match;
  }
  return Match::kSome;
}

}  // namespace

ValueRange ValueRangeOfFiles(const std::vector<DataFile>& files, const Field& field) {
  ValueRange all{false, false, false};
  for (const DataFile& file : files) all.Add(ValueRangeOf(file, field));
  return all;
}

Match Pruner::Judge(const ManifestFile& manifest, const PartitionSpec& spec) const {
  if (manifest.partitions.size() != spec.fields.size()) return Match::kSome;
  return Evaluate(predicate_, schema_, [&](const Predicate& leaf, const Field& field) {
    return JudgeByPartition(leaf, field, spec,
                            [&](size_t i, const Type& type) { return ValueRangeOf(manifest, i, type); });
  });
}

Match Pruner::Judge(const std::function<ValueRange(const Field&)>& range_of) const {
  return Evaluate(predicate_, schema_, [&](const Predicate& leaf, const Field& field) {
    return JudgeLeaf(leaf, range_of(field), Transform{}, field.type);
  });
}

Match Pruner::Judge(const DataFile& file, const PartitionSpec* spec) const {
  return Evaluate(predicate_, schema_, [&](const Predicate& leaf, const Field& field) {
    const Match by_bounds = JudgeLeaf(leaf, ValueRangeOf(file, field), Transform{}, field.type);
    if (by_bounds != Match::kSome || spec == nullptr) return by_bounds;
    return JudgeByPartition(leaf, field, *spec,
                            [&](size_t i, const Type&) { return ValueRangeOf(file.partition.at(i)); });
  });
}

bool MayShareValues(const DataFile& a, const DataFile& b, const Field& field) {
  const ValueRange x = ValueRangeOf(a, field);
  const ValueRange y = ValueRangeOf(b, field);
  return (x.may_have_nulls && y.may_have_nulls) || (x.may_have_nans && y.may_have_nans) ||
         (x.may_have_values && y.may_have_values && !Less(x.upper, y.lower) && !Less(y.upper, x.lower));
}

}  // namespace firn::iceberg
