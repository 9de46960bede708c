#include "postgres/client/write_stream.h"

#include "postgres/catalog/owner.h"

namespace firn {

WriteStream::WriteStream(const protocol::WriteRequest& request)
    : call_(request, FileTag()), batch_(protocol::Batch::For(request.schema)) {}

WriteStream::WriteStream(const protocol::ExportRequest& request)
    : call_(request), batch_(protocol::Batch::For(request.parquet_schema.value_or(iceberg::Schema{}))) {}

void WriteStream::SendIfFull() {
  if (batch_.rows >= kBatchRows || batch_.ByteSize() >= kBatchBytes) Send();
}

void WriteStream::Send() {
  call_.SendBatch(batch_);
  batch_.Truncate(0);
}

}  // namespace firn
