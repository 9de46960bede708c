#pragma once

// Heap's own functions, which a write buffer calls.

#include "postgres/pg/server.h"

extern "C" {
#include "access/heapam.h"
}

#if PG_VERSION_NUM < 160000
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#endif

namespace firn {

// The columns whose change makes an update not HOT, as the relcache holds them for heap_update.
inline Bitmapset*& HotBlockingColumnsOf(Relation table) {
#if PG_VERSION_NUM >= 160000
  return table->rd_hotblockingattr;
#else
  return table->rd_indexattr;
#endif
}

// Has the relcache work out those and the key's columns again.
inline void ForgetIndexedColumnsOf(Relation table) {
#if PG_VERSION_NUM >= 160000
  table->rd_attrsvalid = false;
#else
  bms_free(table->rd_indexattr);
  table->rd_indexattr = nullptr;
#endif
}

}  // namespace firn
