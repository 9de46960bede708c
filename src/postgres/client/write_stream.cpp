#include "postgres/client/write_stream.h"

#include "postgres/catalog/owner.h"

namespace firn {

WriteStream::WriteStream(const protocol::WriteRequest& request)
    : call_(request, FileTag()), batch_(protocol::Batch::For(request.schema)) {}

void WriteStream::SendIfFull() {
  if (batch_.rows >= kBatchRows || batch_.ByteSize() >= kBatchBytes) Send();
}

void WriteStream::Send() {
  call_.SendBatch(batch_);
  batch_.Truncate(0);
}

std::vector<iceberg::DataFile> WriteStream::Finish() {
  if (batch_.rows > 0) Send();
  call_.SendEnd();
  return call_.Finish<protocol::WriteRequest::Reply>().files;
}

}  // namespace firn
