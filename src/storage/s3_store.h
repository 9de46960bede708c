#pragma once

#include <memory>

#include "storage/object_store.h"

namespace firn::storage {

// The store of s3:// URLs. Credentials, region and endpoint come from AWS's usual variables and files.
std::unique_ptr<ObjectStore> MakeS3Store();

}  // namespace firn::storage
