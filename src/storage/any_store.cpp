#include "storage/any_store.h"

#include "common/text.h"
#include "storage/local_store.h"
#include "storage/location.h"
#include "storage/s3_store.h"

namespace firn::storage {

AnyStore::AnyStore() : local_(MakeLocalStore()) {}

ObjectStore& AnyStore::StoreOf(const std::string& url) {
  if (url.starts_with(kLocalScheme)) return *local_;
  if (!url.starts_with(kS3Scheme)) {
    throw Error(sqlstate::kFeatureNotSupported, "file " + Quoted(url) + " is in a kind of store that is not supported");
  }
  const std::lock_guard lock(s3_mutex_);
  if (!s3_) s3_ = MakeS3Store();
  return *s3_;
}

std::unique_ptr<InputFile> AnyStore::Open(const std::string& url, std::optional<int64_t> size) {
  return StoreOf(url).Open(url, size);
}

std::unique_ptr<OutputFile> AnyStore::Create(const std::string& url) { return StoreOf(url).Create(url); }

void AnyStore::Delete(const std::string& url) { StoreOf(url).Delete(url); }

}  // namespace firn::storage
