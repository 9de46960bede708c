#include "storage/any_store.h"

#include "common/error.h"
#include "common/text.h"
#include "common/url.h"
#include "storage/cloud_stores.h"
#include "storage/current_keyring.h"
#include "storage/local_store.h"

namespace firn::storage {
namespace {

constexpr size_t kBytesPerStore = 1 << 20;  // A guess.
constexpr size_t kMostStoresByCredentials = 32;

}  // namespace

AnyStore::AnyStore() : local_(MakeLocalStore()), by_credentials_(kMostStoresByCredentials * kBytesPerStore) {}

std::pair<AnyStore::Store, std::string> AnyStore::Route(const std::string& url) {
  if (IsLocal(url)) return {local_, CanonicalUrl(url)};
  const std::lock_guard lock(mutex_);
  // Empty if the scheme has no "+", since npos + 1 is 0.
  const std::string mark = url.substr(0, SchemeOf(url).find('+') + 1);
  if (const auto mounted = remote_.find(mark); mounted != remote_.end()) {
    return {mounted->second, CanonicalUrl(url.substr(mark.size()))};
  }
  const std::string plain = CanonicalUrl(url);
  const Keyring* keyring = UsingKeyring::Current();
  const StoreCredentials* key = keyring != nullptr ? CredentialsFor(*keyring, plain) : nullptr;
  if (key != nullptr) return {StoreWith(*key, plain), plain};
  Store& store = remote_[CloudStoreName(plain)];
  if (!store) store = MakeCloudStore(plain, {});
  return {store, plain};
}

AnyStore::Store AnyStore::StoreWith(const StoreCredentials& key, const std::string& url) {
  if (key.properties.empty()) {
    throw Error(sqlstate::kUndefinedObject, "no credentials for " + Quoted(key.location),
                "The current role has no user mapping of server " + Quoted(key.server) + " that fits this store.",
                "Make one with CREATE USER MAPPING, for the role or for PUBLIC.");
  }
  std::string identity = CloudStoreName(url) + '\0' + key.server;
  for (const auto& [name, value] : key.properties) identity.append(1, '\0').append(name).append(1, '\0').append(value);
  if (const auto known = by_credentials_.Find(identity)) return *known;
  const std::string hint = "Check that the bucket exists, and the options and user mapping of server " +
                           Quoted(key.server) + ". firn.check_setup() tries them.";
  return *by_credentials_.Put(identity, MakeCloudStore(url, key.properties, hint), kBytesPerStore);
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
  return store->Open(plain, size);
}

std::unique_ptr<OutputFile> AnyStore::Create(const std::string& url) {
  const auto [store, plain] = Route(url);
  return store->Create(plain);
}

std::unique_ptr<OutputFile> AnyStore::Replace(const std::string& url) {
  const auto [store, plain] = Route(url);
  return store->Replace(plain);
}

std::vector<ListedFile> AnyStore::List(const std::string& folder, int depth) {
  const auto [store, plain] = Route(folder);
  return store->List(plain, depth);
}

std::vector<std::string> AnyStore::ListFolders(const std::string& folder) {
  const auto [store, plain] = Route(folder);
  return store->ListFolders(plain);
}

void AnyStore::Delete(const std::string& url) {
  const auto [store, plain] = Route(url);
  store->Delete(plain);
}

}  // namespace firn::storage
