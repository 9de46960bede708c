// ListPartitionsToArchive, which archive_run.h declares. It changes nothing, and takes only readers' locks.

#include "postgres/tiering/archive_run.h"

#include "common/text.h"
#include "postgres/pg/sql.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/attach_archive.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/heap_scan.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/references.h"
#include "postgres/tiering/survey.h"

extern "C" {
#include "catalog/pg_rewrite.h"
}

namespace firn {
namespace {

// Counts the partition's rows, and warns if Iceberg cannot store some of them.
int64_t InspectRows(Oid partition, Oid archive) {
  const OpenRelation target(archive, AccessShareLock);
  int64_t rows = 0;
  int64_t unstorable = 0;
  std::optional<Error> first;
  for (const Oid leaf : LeavesOf(partition, AccessShareLock)) {
    CheckSource(leaf);
    const OpenRelation heap(leaf, NoLock);
    ArchiveRows converter(heap.get(), target.get(), KeyCheck::kNotNeeded);
    AsOwner(archive, [&] {
      ScanPages(heap.get(), LatestSnapshot(), converter.slot(), [&] {
        ++rows;
        std::optional<Error> error = converter.FindUnstorable();
        if (error && unstorable++ == 0) first = std::move(error);
      });
    });
  }
  if (first) {
    Tell(WARNING,
         {first->code,
          std::format("partition {} would not move: Iceberg cannot store {} of its rows", TableName(partition),
                      unstorable),
          "The first: " + first->message + "." + (first->detail.empty() ? "" : " " + first->detail), first->hint});
  }
  return rows;
}

// A real run learns of these from DROP TABLE.
void FindViewsOf(Oid partition, Obstacles& obstacles) {
  constexpr char kDependentObjectsStillExist[] = "2BP01";
  const std::string query = std::format(
      "SELECT DISTINCT ev_class FROM pg_catalog.pg_depend, pg_catalog.pg_rewrite r WHERE classid {0} '{1}' AND "
      "objid {0} r.oid AND refclassid {0} '{2}' AND refobjid {0} '{3}' AND ev_type {0} '1' ORDER BY 1",
      "OPERATOR(pg_catalog.=)", RewriteRelationId, RelationRelationId, partition);
  for (const auto& row : QueryRows(query)) {
    obstacles.Check([&] {
      throw Error(kDependentObjectsStillExist,
                  "view " + TableName(atooid(row[0].c_str())) + " depends on partition " + TableName(partition),
                  "A move drops the partition.", "Have the view read the partitioned table instead, or drop it.");
    });
  }
}

// For a check that changes the role, which after an error only an abort changes back.
void CheckInSubtransaction(Obstacles& obstacles, const std::function<void()>& check) {
  obstacles.Check([&] { InSubtransaction(check); });
}

void FindAttachmentObstacles(const Survey& survey, Oid archive, Obstacles& obstacles) {
  const Oid parent = survey.partitions.parent;
  const auto check = [&](const std::function<void()>& work) {
    CheckInSubtransaction(obstacles, [&] { AsCommonOwner(parent, archive, work); });
  };
  check([&] { CheckDefaultPartitionsOwner(survey.partitions); });
  check([&] { CheckArchiveEndsBy(survey.partitions.key, archive, survey.next_bound()); });
  for (const ForeignKey& key : MissingForeignKeys(parent, archive)) check([&] { CheckMayCopy({key}); });
}

}  // namespace

bool ListPartitionsToArchive(const ArchiveRun& run) {
  const Survey survey(run);
  Obstacles obstacles;
  const bool takes_rows = FindArchiveObstacles(survey.partitions, run.archive, survey.kind(), obstacles);
  std::vector<int64_t> rows(survey.due.size());
  for (size_t i = 0; i < survey.due.size(); ++i) {
    FindPartitionObstacles(survey.due[i].relid, run.archive, obstacles);
    for (const Oid member : TreeOf(survey.due[i].relid, NoLock)) FindViewsOf(member, obstacles);
    if (takes_rows) CheckInSubtransaction(obstacles, [&] { rows[i] = InspectRows(survey.due[i].relid, run.archive); });
  }
  obstacles.Check([&] { CheckLateRows(survey.partitions, survey.late_to, run.archive); });
  // With the least cutoff no run would attach the archive, and every row of it is past the bound.
  if (takes_rows && survey.attaches_first_time() && run.before > survey.partitions.key.Least())
    FindAttachmentObstacles(survey, run.archive, obstacles);
  obstacles.ThrowIfAny();

  for (size_t i = 0; i < survey.due.size(); ++i) {
    Notice(std::format("would archive partition {}: {} rows, {} bytes", TableName(survey.due[i].relid), rows[i],
                       BytesOf(LeavesOf(survey.due[i].relid, AccessShareLock))));
  }
  const int64_t late = CountLateRows(survey.partitions, survey.late_to);
  if (late > 0)
    Notice(std::format("would archive {} late rows of partition {}", late,
                       TableName(survey.partitions.default_partition)));
  return late > 0 || !survey.due.empty();
}

}  // namespace firn
