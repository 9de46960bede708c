#pragma once

#include <string>

#include "common/error.h"
#include "postgres/pg/server.h"

namespace firn {

// A restored backup, a promoted standby and a template's clone all point at the same files as the original database. If
// each deleted the files that it no longer needs, it would destroy the others' tables. So only the database that made a
// table deletes its files, and this id tells a database apart from every copy of it.
std::string OwnerId();
// The same for another database of this server.
std::string OwnerIdOf(Oid database);

// In the place of an OwnerId, for a table that no database has claimed: one that was registered and not adopted, or
// dropped with the wish to keep its files.
inline constexpr char kNoOwner[] = "none";
// The same for a table in another catalog.
inline constexpr char kCatalogsOwn[] = "catalog";

// For a message about a table whose owner is not this database.
Error NotOwned(const char* code, std::string message, const std::string& owner);
inline constexpr char kNotOwnedHint[] = "If that one is gone for good, run SELECT firn.adopt().";

// Goes into the name of each file that this transaction writes, so that VACUUM can tell the files of a transaction that
// has failed from those of one that still runs. It is the OwnerId and the transaction id, which this assigns.
std::string FileTag();

}  // namespace firn
