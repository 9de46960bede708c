#include "engine/version_hints.h"

#include <chrono>
#include <cstdio>
#include <thread>

#include "common/error.h"
#include "common/url.h"
#include "engine/store_io.h"
#include "storage/current_keyring.h"

namespace firn::engine {
namespace {

// Under steady commits, most hints are then never written.
constexpr std::chrono::milliseconds kRestBetweenHints(100);
constexpr std::string_view kHintedSuffix = ".metadata.json";

std::string FolderOfVersion(const std::string& metadata_location) {
  return metadata_location.substr(0, metadata_location.rfind("/metadata/"));
}

}  // namespace

VersionHints::VersionHints(storage::ObjectStore& store) : store_(store) {
  std::thread(&VersionHints::Run, this).detach();
}

void VersionHints::Note(const std::string& metadata_location) {
  const Keyring* keyring = storage::UsingKeyring::Current();
  const std::lock_guard lock(mutex_);
  wanted_[FolderOfVersion(metadata_location)] = {metadata_location, keyring != nullptr ? *keyring : Keyring{}};
  changed_.notify_one();
}

void VersionHints::Repair(const std::string& metadata_location) {
  const std::lock_guard writing(writing_);
  std::string hint;
  try {
    hint = StoreIo(store_).Read(VersionHintOf(FolderOfVersion(metadata_location)));
  } catch (const Error& error) {
    if (error.code != sqlstate::kUndefinedFile) return;
  }
  if (iceberg::VersionNumberOf(hint) < iceberg::VersionNumberOf(metadata_location)) Write(metadata_location);
}

void VersionHints::Forget(const std::string& folder) {
  const std::lock_guard writing(writing_);
  const std::lock_guard lock(mutex_);
  wanted_.erase(folder);
}

void VersionHints::Run() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !wanted_.empty(); });
    }
    {
      const std::lock_guard writing(writing_);
      std::unique_lock lock(mutex_);
      const std::map<std::string, Wanted> due = std::exchange(wanted_, {});
      lock.unlock();
      for (const auto& [folder, wanted] : due) {
        const storage::UsingKeyring credentials(&wanted.keyring);
        Write(wanted.metadata_location);
      }
    }
    std::this_thread::sleep_for(kRestBetweenHints);
  }
}

// Readers add the suffix themselves.
void VersionHints::Write(const std::string& metadata_location) try {
  std::string_view name = FileNameOf(metadata_location);
  if (name.ends_with(kHintedSuffix)) name.remove_suffix(kHintedSuffix.size());
  if (IsLocal(metadata_location)) store_.Open(metadata_location, std::nullopt);  // Or it would make the folder again.
  const auto file = store_.Replace(VersionHintOf(FolderOfVersion(metadata_location)));
  file->Write(name);
  file->Commit();
} catch (const std::exception& error) {
  std::fprintf(stderr, "firn-engine: could not write a version hint: %s\n", error.what());
}

}  // namespace firn::engine
