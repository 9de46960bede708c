#include "storage/any_store.h"

#include "common/text.h"
#include "common/url.h"
#include "storage/cloud_stores.h"
#include "storage/local_store.h"

namespace firn::storage {

AnyStore::AnyStore() : local_(MakeLocalStore()) {}

std::pair<ObjectStore&, std::string> AnyStore::Route(const std::string& url) {
  if (IsLocal(url)) return {*local_, CanonicalUrl(url)};
  const std::lock_guard lock(mutex_);
  const std::string mark = url.substr(0, SchemeOf(url).find('+') + 1);
  if (const auto mounted = remote_.find(mark); mounted != remote_.end()) {
    return {*mounted->second, CanonicalUrl(url.substr(mark.size()))};
  }
  std::string plain = CanonicalUrl(url);
  std::unique_ptr<ObjectStore>& store = remote_[CloudStoreName(plain)];
  if (!store) store = MakeCloudStore(plain, {});
  return {*store, std::move(plain)};
}

std::string AnyStore::Mount(const std::string& name, const std::function<std::unique_ptr<ObjectStore>()>& make) {
  const std::lock_guard lock(mutex_);
  if (!marks_.contains(name)) {
    const std::string mark = Hex(RandomBytes(6)) + "+";
    remote_.emplace(mark, make());
    marks_[name] = mark;
  }
  return marks_[name];
}

std::unique_ptr<InputFile> AnyStore::Open(const std::string& url, std::optional<int64_t> size) {
  const auto [store, plain] = Route(url);
  return store.Open(plain, size);
}

std::unique_ptr<OutputFile> AnyStore::Create(const std::string& url) {
  const auto [store, plain] = Route(url);
  return store.Create(plain);
}

std::unique_ptr<OutputFile> AnyStore::Replace(const std::string& url) {
  const auto [store, plain] = Route(url);
  return store.Replace(plain);
}

std::vector<ListedFile> AnyStore::List(const std::string& folder, int depth) {
  const auto [store, plain] = Route(folder);
  return store.List(plain, depth);
}

void AnyStore::Delete(const std::string& url) {
  const auto [store, plain] = Route(url);
  store.Delete(plain);
}

}  // namespace firn::storage
