#pragma once

// Arrow treats a bucket as a tree of folders, which costs two things. It refuses keys with "//", which other engines
// write under a location that ends in a slash. And each delete leaves an empty object for the file's folder, which then
// stays for ever. So those keys are read, and all keys deleted, through AWS's own client.

#include <memory>

#include "storage/object_store.h"

namespace arrow::fs {
struct S3Options;
}

namespace firn::storage {

// `rest` does everything else. `hint` goes with every error.
std::unique_ptr<ObjectStore> WithS3Keys(std::unique_ptr<ObjectStore> rest, const arrow::fs::S3Options& options,
                                        std::string hint);

}  // namespace firn::storage
