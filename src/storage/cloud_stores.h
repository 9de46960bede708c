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

// "s3", "gs" or "azure HOST". URLs with the same name can share a store. Throws Error for an unsupported scheme.
std::string CloudStoreName(const std::string& url);

// The store for `url`: S3, GCS or Azure. Settings that `properties` lacks come from that store's usual environment
// variables and configuration files. `hint` replaces the default hint of its errors, which points to those variables.
std::unique_ptr<ObjectStore> MakeCloudStore(const std::string& url, const StoreProperties& properties,
                                            const std::string& hint = {});

}  // namespace firn::storage
