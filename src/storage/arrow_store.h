#pragma once

#include <functional>
#include <memory>
#include <string>

#include "storage/object_store.h"

namespace arrow::fs {
class FileSystem;
}

namespace firn::storage {

// A store over one of Arrow's file systems. `key_of` turns a URL into Arrow's form of it, "bucket/path". `hint` goes
// with every error.
std::unique_ptr<ObjectStore> MakeArrowStore(std::shared_ptr<arrow::fs::FileSystem> files,
                                            std::function<std::string(const std::string& url)> key_of,
                                            std::string hint);

}  // namespace firn::storage
