#pragma once

#include <cstdint>

#include "common/descriptor.h"
#include "protocol/batch.h"

namespace firn::engine {

// A temporary file of batches. It is unlinked at once, so it disappears with this object or with the process.
class SpillFile {
 public:
  struct Extent {
    int64_t offset;
    int64_t bytes;
  };

  Extent Put(const protocol::Batch& batch);
  protocol::Batch Read(Extent extent);

 private:
  Descriptor file_;
  int64_t size_ = 0;
};

}  // namespace firn::engine
