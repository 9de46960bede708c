#pragma once

// A remote table's commit is a request to its catalog, which no abort here can take back. So it is the last thing that
// a transaction does before PostgreSQL's commit record, and an abort after it deletes none of the table's files.
//
// A move to an archive must be all or nothing, though. Its rows are first committed to a branch of their own, which
// nobody reads, and the move's transaction records that branch. Whoever next loads the table and finds both the record
// and the branch appends the rows to main (table/remote_table.cpp). Without the record, the branch is just garbage.

#include <string>

#include "iceberg/values/data_file.h"
#include "postgres/pg/server.h"

namespace firn {

// The caller holds the table's commit lock.
void QueueRemoteChanges(Oid relid, iceberg::FileChanges changes);
// Sends those, and the designs that DDL has drafted.
void CommitRemoteTables();

// Whether a catalog may have come to refer to a new file of this transaction's.
bool IsGivenUp(const std::string& path);
void ForgetRemoteCommits();

}  // namespace firn
