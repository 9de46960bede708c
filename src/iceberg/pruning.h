#pragma once

#include <functional>

#include "iceberg/manifest.h"
#include "iceberg/values/predicate.h"
#include "iceberg/values/value_range.h"

namespace firn::iceberg {

// How many rows satisfy a predicate, as far as metadata can prove. kSome is the answer in doubt.
enum class Match : uint8_t { kNone, kSome, kAll };

// The range of `field` over all of `files`.
ValueRange ValueRangeOfFiles(const std::vector<DataFile>& files, const Field& field);

// Judges manifests and files by their partition values and column bounds.
class Pruner {
 public:
  // `schema` has the fields that `predicate` names. Both must outlive the pruner.
  Pruner(const Schema& schema, const Predicate& predicate) : schema_(schema), predicate_(predicate) {}

  Match Judge(const ManifestFile& manifest, const PartitionSpec& spec) const;
  // Many files at once, by what they may hold in each column.
  Match Judge(const std::function<ValueRange(const Field&)>& range_of) const;
  // `spec` is the file's own, or null to judge by bounds alone.
  Match Judge(const DataFile& file, const PartitionSpec* spec) const;

 private:
  const Schema& schema_;
  const Predicate& predicate_;
};

// False if the bounds of the two files prove that they share no value of `field`. NULL counts as a value.
bool MayShareValues(const DataFile& a, const DataFile& b, const Field& field);

}  // namespace firn::iceberg
