#pragma once

// From a store's properties and the server's environment to the options of Arrow's file systems. Nothing is contacted.

#include <arrow/filesystem/azurefs.h>
#include <arrow/filesystem/gcsfs.h>
#include <arrow/filesystem/s3fs.h>

#include "storage/cloud_stores.h"

namespace firn::storage {

// abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or az://CONTAINER/PATH in the environment's account.
struct AzureUrl {
  explicit AzureUrl(const std::string& url);

  std::string host;
  std::string key;
};

// Without timeouts and retries. Arrow's S3 must have been initialized.
arrow::fs::S3Options S3OptionsFor(const StoreProperties& properties);
arrow::fs::GcsOptions GcsOptionsFor(const StoreProperties& properties);
// Throws Error for a host that is none of Azure's.
arrow::fs::AzureOptions AzureOptionsFor(const std::string& url, const StoreProperties& properties);

std::string AfterScheme(const std::string& url);
// Throws Error for a failure to set up the store of `url`.
void CheckSetUp(const arrow::Status& status, const std::string& url);

}  // namespace firn::storage
