#pragma once

// Foreign keys across a move. A moved row keeps its values and stays under the parent's name, so no foreign key of the
// parent's, in either direction, can break. But PostgreSQL cannot know that: DROP TABLE refuses a referenced partition,
// and ATTACH PARTITION reads every row unless the table has the foreign key already. These functions see to both.

#include <string>
#include <vector>

#include "postgres/pg/server.h"

namespace firn {

// A foreign key of a table's own, or one that it inherits.
struct ForeignKey {
  // Whether rows that satisfy this key satisfy `other` as far as that one promises.
  bool Implies(const ForeignKey& other) const {
    return definition == other.definition && (is_valid || !other.is_valid);
  }

  Oid id = InvalidOid;
  Oid referenced = InvalidOid;
  std::string name;
  std::string definition;  // In SQL, without NOT VALID. It names the columns, so their order does not matter.
  bool is_valid = false;
};

// These read only the catalogs, and lock no table.
std::vector<ForeignKey> ForeignKeysOf(Oid table);
std::vector<Oid> TablesReferringTo(Oid table);

// Throws Error if a foreign key refers to the table, or to one that it is a partition of.
void CheckNotReferenced(Oid table);
// Throws Error if a foreign key names this very table. Its rows are about to go to another.
void CheckNotReferencedByName(Oid table);
// Throws Error if the archive has a foreign key that the rows of `source` are not known to satisfy.
void CheckSatisfiesForeignKeys(Oid source, Oid archive);

// The parent's foreign keys that an archive must get before its first attachment. One that refers to the parent itself
// is left to ATTACH PARTITION if the archive has rows, since those may refer to each other.
std::vector<ForeignKey> MissingForeignKeys(Oid parent, Oid archive);
// Unlike ATTACH PARTITION, a copy needs the REFERENCES privilege. Throws Error if the current user lacks it.
void CheckMayCopy(const std::vector<ForeignKey>& keys);
// Adds the missing ones as NOT VALID. The caller holds SwapLocks with AddKeyTables. Call it in AsCommonOwner.
void CopyForeignKeys(Oid parent, Oid archive);

// The table's copies that are not valid yet, though the parent's are.
std::vector<ForeignKey> ForeignKeysToValidate(Oid parent, Oid table);
// Reads the archive, but blocks no writer. Call it in AsCommonOwner.
void ValidateForeignKey(Oid archive, const ForeignKey& key);

// The parent's foreign keys that the archive's rows are known to satisfy: all of them, if it is attached.
std::vector<ForeignKey> SharedForeignKeys(Oid parent, Oid archive);
// Gives those to a new table that holds only rows of the archive, and reads no row. The caller holds the swap's locks.
// Call it in AsCommonOwner.
void CarryOverForeignKeys(Oid parent, Oid archive, Oid restored);

// A foreign key that refers to a partitioned table has a sub-constraint for each partition. This drops those of a
// partition whose rows are now in the attached archive, so that it can be dropped. The caller holds the swap's locks.
void DropReferencesTo(Oid partition);

}  // namespace firn
