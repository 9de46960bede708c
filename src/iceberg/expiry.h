#pragma once

#include <set>

#include "iceberg/metadata_store.h"

namespace firn::iceberg {

struct ExpiryRule {
  int64_t now_ms = 0;
  int64_t max_age_ms = 0;
  // Counts a snapshot's age from when it was replaced, so that the state before a mistake outlives the mistake.
  bool counts_from_successor = false;
};

// The snapshots that may go, by the specification's retention policy. Those between a branch and main stay.
std::set<int64_t> ExpiredSnapshots(const TableMetadata& table, const ExpiryRule& rule);

// The next version, without these snapshots and the metadata files older than the rule allows. None if that is no
// change.
std::optional<TableMetadata> Expire(const TableMetadata& table, const std::set<int64_t>& snapshots,
                                    const ExpiryRule& rule, const FileNamer& namer);

// The canonical URL of every file that a version refers to, itself included.
// With `is_lenient`, what hides behind an unreadable file is left out; otherwise that throws Error.
std::set<std::string> ReachableFiles(MetadataStore& store, const TableMetadata& table, bool is_lenient);

}  // namespace firn::iceberg
