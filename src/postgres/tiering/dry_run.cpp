// ListPartitionsToArchive, which archive_run.h declares. It changes nothing, and takes only readers' locks.

#include "postgres/tiering/archive_run.h"

#include "common/text.h"
#include "postgres/table/as_owner.h"
#include "postgres/tiering/attach_archive.h"
#include "postgres/tiering/common_owner.h"
#include "postgres/tiering/heap_scan.h"
#include "postgres/tiering/late_rows.h"
#include "postgres/tiering/survey.h"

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

void CheckFirstAttachment(const Survey& survey, Oid archive) {
  AsCommonOwner(survey.partitions.parent, archive, [&] {
    CheckDefaultPartitionsOwner(survey.partitions);
    CheckArchiveEndsBy(survey.partitions.key, archive, survey.next_bound());
  });
}

}  // namespace

bool ListPartitionsToArchive(const ArchiveRun& run) {
  const Survey survey(run);
  Obstacles obstacles;
  // For a check that changes the role, which only an abort changes back after an error.
  const auto check_apart = [&](const std::function<void()>& check) {
    obstacles.Check([&] { InSubtransaction(check); });
  };
  const bool takes_rows = FindArchiveObstacles(survey.partitions, run.archive, survey.kind(), obstacles);
  std::vector<int64_t> rows(survey.due.size());
  for (size_t i = 0; i < survey.due.size(); ++i) {
    FindPartitionObstacles(survey.due[i].relid, run.archive, obstacles);
    if (takes_rows) check_apart([&] { rows[i] = InspectRows(survey.due[i].relid, run.archive); });
  }
  obstacles.Check([&] { CheckLateRows(survey.partitions, survey.late_to, run.archive); });
  // With the least cutoff no run would attach the archive, and every row of it is past the bound.
  if (takes_rows && survey.attaches_first_time() && run.before > survey.partitions.key.Least())
    check_apart([&] { CheckFirstAttachment(survey, run.archive); });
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
