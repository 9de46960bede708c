#pragma once

#include <memory>
#include <string_view>

#include "common/error.h"
#include "storage/object_store.h"

namespace firn::storage {

// The store of file:// URLs.
std::unique_ptr<ObjectStore> MakeLocalStore();

// The Error for a system call that just failed: "could not ACTION "PATH": REASON".
Error FileError(std::string_view action, std::string_view path);

// These carry on after short transfers, and throw Error.
void ReadFully(int descriptor, std::string_view path, int64_t offset, int64_t count, void* out);
void WriteFully(int descriptor, std::string_view path, std::string_view bytes);

}  // namespace firn::storage
