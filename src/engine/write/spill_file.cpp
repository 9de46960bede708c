#include "engine/write/spill_file.h"

#include <fcntl.h>

#include <cstdlib>

#include "protocol/frame.h"
#include "storage/local_store.h"

namespace firn::engine {

SpillFile::Extent SpillFile::Put(const protocol::Batch& batch) {
  if (!file_) {
    std::string name = std::string(protocol::kEngineFolder) + "/rows-XXXXXX";
    file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) throw storage::FileError("create file", name);
    unlink(name.c_str());
  }
  const Buffer bytes = protocol::Encode(batch);
  storage::WriteFully(file_.get(), protocol::kEngineFolder, bytes.view());
  const Extent extent{size_, static_cast<int64_t>(bytes.size())};
  size_ += extent.bytes;
  return extent;
}

protocol::Batch SpillFile::Read(Extent extent) {
  Buffer bytes;
  storage::ReadFully(file_.get(), protocol::kEngineFolder, extent.offset, extent.bytes, bytes.Extend(extent.bytes));
  return protocol::Decode<protocol::Batch>(bytes.view());
}

}  // namespace firn::engine
