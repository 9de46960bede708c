#include "postgres/maintenance/folders_in_use.h"

#include "common/text.h"
#include "postgres/catalog/deletion_queue.h"
#include "postgres/catalog/records.h"
#include "postgres/pg/databases.h"
#include "postgres/pg/message_encoding.h"
#include "postgres/pg/own_transactions.h"

extern "C" {
#include "storage/shm_mq.h"
}

namespace firn {
namespace {

constexpr size_t kFolderQueueBytes = 64 << 10;

// The answer is one message, in which a line break follows each folder. No location has one.
void AskDatabase(const FormData_pg_database& database, std::set<std::string>& folders) {
  dsm_segment* segment = Pg(dsm_create, kFolderQueueBytes, 0);
  shm_mq* queue = shm_mq_create(dsm_segment_address(segment), kFolderQueueBytes);
  shm_mq_set_receiver(queue, MyProc);
  BackgroundWorker worker = DescribeWorker("pg_firn folder lister", "firn_folders_main");
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  worker.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment));
  worker.bgw_notify_pid = MyProcPid;
  std::memcpy(worker.bgw_extra, &database.oid, sizeof database.oid);
  const std::string failure =
      "could not list the Iceberg tables of database " + Quoted(MessageToUtf8(NameStr(database.datname)));
  BackgroundWorkerHandle* handle = nullptr;
  if (!Pg(RegisterDynamicBackgroundWorker, &worker, &handle))
    throw Error(sqlstate::kInsufficientResources, failure, "No background worker is free.",
                "Raise max_worker_processes.");

  Size bytes = 0;
  void* answer = nullptr;
  if (Pg(shm_mq_receive, Pg(shm_mq_attach, queue, segment, handle), &bytes, &answer, false) != SHM_MQ_SUCCESS)
    throw Error(sqlstate::kSystemError, failure, "The server's log says why.", "Try again.");
  for (std::string& folder : Split(std::string_view(static_cast<char*>(answer), bytes), '\n'))
    folders.insert(std::move(folder));
  Pg(dsm_detach, segment);
  Pg(WaitForBackgroundWorkerShutdown, handle);  // The next one may need its slot.
}

}  // namespace

std::set<std::string> FoldersInUse() {
  std::set<std::string> folders;
  std::set<Oid> asked;
  // A database that we have not asked yet may be copied and dropped meanwhile, so look again until none is new.
  while (true) {
    const std::vector<FormData_pg_database> databases = AllDatabases();
    const auto next = std::ranges::find_if(databases, [&](const auto& one) { return !asked.contains(one.oid); });
    if (next == databases.end()) return folders;
    AskDatabase(*next, folders);
    asked.insert(next->oid);
  }
}

void SendFoldersInUse(Datum segment) {
  dsm_segment* attached = Pg(dsm_attach, DatumGetUInt32(segment));
  if (attached == nullptr) return;  // The backend has given up.
  auto* queue = static_cast<shm_mq*>(dsm_segment_address(attached));
  Pg(shm_mq_set_sender, queue, MyProc);
  shm_mq_handle* sender = Pg(shm_mq_attach, queue, attached, static_cast<BackgroundWorkerHandle*>(nullptr));
  Oid database = InvalidOid;
  std::memcpy(&database, MyBgworkerEntry->bgw_extra, sizeof database);
  Pg(BackgroundWorkerInitializeConnectionByOid, database, Oid{InvalidOid}, uint32{BGWORKER_BYPASS_ALLOWCONN});
  std::string folders;
  InOwnTransaction([&] {
    // In this order, a table that is dropped in between is seen at least once.
    for (const Oid relid : AllIcebergTables()) folders += FindDefinition(relid).value_or(Definition{}).folder + "\n";
    Pg(InvalidateCatalogSnapshot);
    for (const DroppedTable& table : AllDroppedTables()) folders += table.folder + "\n";
  });
  Pg(shm_mq_send, sender, folders.size(), static_cast<const void*>(folders.data()), false, /*force_flush=*/true);
}

}  // namespace firn
