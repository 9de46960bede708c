#pragma once

// INSERT ... SELECT and CREATE TABLE AS whose rows never leave the engine.

#include "postgres/executor/row_maker.h"
#include "protocol/messages.h"

namespace firn {

// The table of an INSERT, if nothing in PostgreSQL needs to see its rows; otherwise InvalidOid.
Oid DirectInsertTarget(const ModifyTableState* insert);

// Makes `request` write its rows into that table, if they are its very columns. Returns whether it did.
// `node` is the pushdown node whose request it is.
bool PrepareDirectInsert(Oid relid, const CustomScanState* node, const EnginePlan& plan, const RowMaker& maker,
                         protocol::QueryRequest& request);
void FinishDirectInsert(Oid relid, EState* state, const protocol::QueryRequest::Reply& reply);

}  // namespace firn
