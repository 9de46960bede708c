#include "postgres/tiering/bloated_indexes.h"

#include <string>
#include <vector>

#include "postgres/pg/own_transactions.h"
#include "postgres/pg/sql.h"
#include "postgres/pg/support.h"
#include "postgres/table/statement_context.h"

extern "C" {
#include "storage/freespace.h"
}

namespace firn {
namespace {

constexpr BlockNumber kLeastBlocks = 64;
constexpr BlockNumber kSampledBlocks = 500;
// Inserts alone leave a B-tree at least half full.
constexpr double kMostBloatedFill = 0.4;

// A hash index or a BRIN is sized by the table's estimated rows or pages, and a rebuild would leave it as empty.
bool IsBloated(Relation index) {
  const BlockNumber blocks = Pg(RelationGetNumberOfBlocksInFork, index, MAIN_FORKNUM);
  if (blocks < kLeastBlocks || index->rd_rel->relam == HASH_AM_OID || index->rd_rel->relam == BRIN_AM_OID) return false;
  double used = 0;
  double sampled = 0;
  for (BlockNumber block = 1; block < blocks; block += blocks / kSampledBlocks + 1, ++sampled) {
    used += Pg([&] {
      if (GetRecordedFreeSpace(index, block) > BLCKSZ / 2) return 0.0;  // The page has been deleted.
      const ::Buffer buffer = ReadBuffer(index, block);
      LockBuffer(buffer, BUFFER_LOCK_SHARE);
      const Size free = PageIsNew(BufferGetPage(buffer)) ? BLCKSZ : PageGetExactFreeSpace(BufferGetPage(buffer));
      UnlockReleaseBuffer(buffer);
      return 1 - static_cast<double>(free) / BLCKSZ;
    });
  }
  return used < sampled * kMostBloatedFill;
}

// What a REINDEX CONCURRENTLY leaves behind if it is interrupted. Every insert would go on paying for it.
bool IsLeftOver(Relation index) {
  std::string name = NameOf(index);
  name.erase(name.find_last_not_of("0123456789") + 1);
  return !index->rd_index->indisvalid && (name.ends_with("_ccnew") || name.ends_with("_ccold"));
}

std::vector<std::string> StatementsFor(Oid relid) {
  std::vector<std::string> statements;
  // With this lock, nobody else is in the middle of a rebuild.
  const OpenRelation table(Pg(ConditionalLockRelationOid, relid, ShareUpdateExclusiveLock) ? relid : InvalidOid,
                           NoLock);
  for (const Oid id : EachOid(table ? Pg(RelationGetIndexList, table.get()) : NIL)) {
    const OpenRelation index(id, AccessShareLock);
    if (IsLeftOver(index.get())) {
      statements.insert(statements.begin(), "DROP INDEX CONCURRENTLY IF EXISTS " + QualifiedName(id));
    } else if (index->rd_index->indisvalid && IsBloated(index.get())) {
      statements.push_back("REINDEX INDEX CONCURRENTLY " + QualifiedName(id));
    }
  }
  return statements;
}

}  // namespace

void RebuildBloatedIndexes(Oid relid) {
  std::vector<std::string> statements;
  InOwnTransaction([&] { statements = StatementsFor(relid); });
  for (const std::string& sql : statements) {
    AsTopLevelStatement([&] {
      StatementContext context;
      context.rebuilds_valid_index = true;
      Node* parsed = ParseSql(sql)->stmt;
      const char* text = ToServerText(sql);
      Pg([&] {
        auto* statement = makeNode(PlannedStmt);
        statement->commandType = CMD_UTILITY;
        statement->utilityStmt = parsed;
        ProcessUtility(statement, text, false, PROCESS_UTILITY_TOPLEVEL, nullptr, nullptr, None_Receiver, nullptr);
      });
    });
  }
}

}  // namespace firn
