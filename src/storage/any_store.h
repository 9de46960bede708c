#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "common/keyring.h"
#include "common/lru_cache.h"
#include "storage/object_store.h"

namespace firn::storage {

// The one store that the engine uses. It passes each call to the local store or to a cloud store, which it creates with
// the credentials that the current request's keyring has for the URL (current_keyring.h), or else with the server's
// own.
class AnyStore : public ObjectStore {
 public:
  AnyStore();

  std::unique_ptr<InputFile> Open(const std::string& url, std::optional<int64_t> size) override;
  std::unique_ptr<OutputFile> Create(const std::string& url) override;
  std::unique_ptr<OutputFile> Replace(const std::string& url) override;
  std::vector<ListedFile> List(const std::string& folder, int depth) override;
  std::vector<std::string> ListFolders(const std::string& folder) override;
  void Delete(const std::string& url) override;

  // A REST catalog may vend credentials for one table, which must serve no other. Mount registers the store that has
  // them, and returns a random prefix, the mark, such as "5f0c+". A URL with the mark in front goes to that store, so
  // the credentials follow the table's paths through every cache. `make` is called only the first time that `name` is
  // seen.
  std::string Mount(const std::string& name, const std::function<std::unique_ptr<ObjectStore>()>& make);

 private:
  using Store = std::shared_ptr<ObjectStore>;

  // The store for `url`, and the canonical URL, without a mark, to give it.
  std::pair<Store, std::string> Route(const std::string& url);
  Store StoreWith(const StoreCredentials& key, const std::string& url);

  Store local_;
  std::mutex mutex_;
  // Stores with the server's credentials by CloudStoreName, and mounted stores by mark. Each is made at first use,
  // because looking for credentials can go to the network.
  std::map<std::string, Store> remote_;
  std::map<std::string, std::string> marks_;  // By the name that Mount was given.
  LruCache<Store> by_credentials_;  // Stores with a user mapping's credentials. Bounded, since credentials are rotated.
};

}  // namespace firn::storage
