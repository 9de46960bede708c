#pragma once

#include <variant>

#include "common/keyring.h"
#include "protocol/catalog_messages.h"
#include "protocol/external_messages.h"
#include "protocol/lookup_messages.h"
#include "protocol/maintenance_messages.h"
#include "protocol/messages.h"
#include "protocol/remote_messages.h"

namespace firn::protocol {

// The payload of a kRequest frame.
struct Request {
  int64_t memory_limit_bytes = 0;
  std::optional<int64_t> temp_file_limit_bytes;  // How much this request may spill. None for any amount.
  std::string file_tag;  // Goes into the name of every file that the request writes. See iceberg::FileTag.
  std::variant<QueryRequest, WriteRequest, FinalFilesRequest, CommitRequest, CreateTableRequest, AlterTableRequest,
               DiscardRequest, DescribeRequest, ListFilesRequest, ReadFileRequest, ExportRequest, AddFilesRequest,
               InspectCommitRequest, CompactRequest, PlanExpiryRequest, ExpireRequest, SweepRequest, DeleteFilesRequest,
               DeleteTableRequest, HistoryRequest, ReportRequest, CopyTableRequest, ProbeStoreRequest,
               NumberVersionRequest, StorageRequest, EvictRequest, ListTableFoldersRequest, FolderRequest,
               MarkOwnerRequest, NumberFilesRequest, LocateRequest, SortRowsRequest, CatchUpRequest,
               StartedCommitRequest, LookupRequest, DigestRequest, BoundsRequest, TraceRequest, MetadataTextRequest,
               TableFolderRequest, StageTableRequest, UpdateTableRequest, InspectTableRequest, RegisterTableRequest,
               BlankVersionRequest, LoadRemoteRequest, CreateRemoteRequest, DescribeRemoteRequest, RemoteCommitRequest>
      body;
  Keyring keyring;
  FIRN_FIELDS(memory_limit_bytes, temp_file_limit_bytes, file_tag, body, keyring)
};

}  // namespace firn::protocol
