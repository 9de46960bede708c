#pragma once

#include <map>
#include <memory>
#include <string>

#include "storage/object_store.h"

namespace firn::storage {

// Settings under the names of Iceberg's FileIO properties, such as s3.access-key-id.
using StoreProperties = std::map<std::string, std::string>;

// How long a request may make no progress before it is tried again. Call it before any store is made.
void SetStallTimeout(int seconds);

// URLs with the same answer can share a store. Throws Error for a URL of no store that we have.
std::string CloudStoreName(const std::string& url);

// The store for `url`: S3, GCS or Azure. What `properties` leave open comes from that store's usual variables and
// files. `hint` is for its errors, if those are not what the user should check.
std::unique_ptr<ObjectStore> MakeCloudStore(const std::string& url, const StoreProperties& properties,
                                            const std::string& hint = {});

}  // namespace firn::storage
