#pragma once

// When the source of INSERT ... SELECT, CREATE TABLE AS or REFRESH MATERIALIZED VIEW is one Query Pushdown, its rows
// would go from the engine to the backend and straight back. In a direct insert the engine writes the data files
// itself, and the node returns no rows. That is right only if PostgreSQL has nothing to check or compute for a row.

#include "postgres/executor/row_maker.h"
#include "protocol/messages.h"

namespace firn {

// The table of an INSERT, if nothing in PostgreSQL needs to see its rows; otherwise InvalidOid.
Oid DirectInsertTarget(const ModifyTableState* insert);

// Makes `request` write its rows into that table, if each of the table's columns is NULL or an output that needs no
// conversion. Returns whether it did. `node` is the Query Pushdown that sends the request.
bool PrepareDirectInsert(Oid relid, const CustomScanState* node, const EnginePlan& plan, const RowMaker& maker,
                         protocol::QueryRequest& request);
// Adds the written files to the transaction's pending changes, and counts their rows.
void FinishDirectInsert(Oid relid, EState* state, const protocol::QueryRequest::Reply& reply);

}  // namespace firn
