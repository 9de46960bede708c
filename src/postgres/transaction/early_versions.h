#pragma once

// DDL and the history functions move a table's pointer during their statement, long before the
// transaction may commit. Some readers have no catalog, and take the metadata file with the highest number for the
// table's state. So those statements write a draft, a file with no number, and the commit writes the numbered file.
// A draft is then an orphan, which VACUUM deletes.
//
// The commit of another engine moves the pointer early too. It gets a numbered successor only if that engine has
// started the numbers again, as pyiceberg does after a file whose name it cannot parse.

#include <string>

#include "postgres/pg/server.h"

namespace firn {

// Call it after a statement has moved the pointer of `relid` to `location`.
void NoteEarlyVersion(Oid relid, const std::string& location);
bool HasEarlyVersions();
void ForgetEarlyVersions();

// The last step before the commit record. It takes no lock that the transaction does not hold already.
void NumberEarlyVersions();

}  // namespace firn
