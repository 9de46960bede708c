#pragma once

// Finding a few rows by the values of a key, with no SQL. docs/buffer-internals.md says how.

#include "iceberg/values/value_range.h"
#include "protocol/messages.h"

namespace firn::protocol {

// Files know nothing of a key such as lower(email), which only PostgreSQL can compute. So a backend hashes that key for
// each row of a file, once, and the engine keeps the hashes: the file's digest.
struct KeyHash {
  std::string index;  // Names the function that the hashes are of.
  uint32_t hash = 0;
  bool needs_digests = true;  // If a file has none, the reply says so and has no rows. Otherwise all its rows match.

  FIRN_FIELDS(index, hash, needs_digests)
};

// Returns the rows that meet all conditions, and maybe others, in the order of their numbers. Their columns are the
// request's, then the row's number and lineage if asked for, and last the two parts of its Place.
struct LookupRequest {
  struct Reply {
    Batch rows;
    bool has_more = false;  // Batch frames and End follow.

    int64_t pages_read = 0;          // For `rows`, from the cache or not.
    std::vector<FileId> undigested;  // See KeyHash::needs_digests.

    FIRN_FIELDS(rows, has_more, pages_read, undigested)
  };

  TableView view;  // Without tombstones, which the backend applies.
  iceberg::Schema columns;
  std::vector<iceberg::Predicate> conditions;  // On `columns`. Each passes iceberg::IsKeyCondition.
  std::optional<KeyHash> key_hash;
  std::optional<FileId> only_file;  // Gives every row of that file, deleted or not, for its digest.
  bool with_number = false;
  bool with_lineage = false;

  FIRN_FIELDS(view, columns, conditions, key_hash, only_file, with_number, with_lineage)
};

struct DigestRequest {
  using Reply = std::monostate;

  std::string index;
  FileId file = 0;
  Buffer hashes;  // A uint32_t for each row.

  FIRN_FIELDS(index, file, hashes)
};

// What each of these columns may hold in all the files of a version.
struct BoundsRequest {
  using Reply = std::vector<iceberg::ValueRange>;

  std::string metadata_location;
  iceberg::Schema columns;
  FIRN_FIELDS(metadata_location, columns)
};

}  // namespace firn::protocol
