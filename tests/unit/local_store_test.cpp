#include "storage/local_store.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "common/text.h"
#include "temporary_folder.h"

namespace firn::storage {
namespace {

void WriteAndDelete(const std::filesystem::path& file) {
  const auto store = MakeLocalStore();
  store->Create("file://" + file.native())->Commit();
  store->Delete("file://" + file.native());
}

TEST(LocalStore, ATablesLastFileTakesItsFolderAlong) {
  const TemporaryFolder warehouse;
  WriteAndDelete(warehouse.path / ("t-" + RandomUuid()) / "data/file");
  EXPECT_TRUE(std::filesystem::is_empty(warehouse.path));
}

TEST(LocalStore, NoOtherFolderIsRemoved) {
  const TemporaryFolder users;
  std::filesystem::create_directory(users.path / "metadata");
  WriteAndDelete(users.path / "data/file");
  EXPECT_TRUE(std::filesystem::exists(users.path / "data"));
  EXPECT_TRUE(std::filesystem::exists(users.path / "metadata"));
}

}  // namespace
}  // namespace firn::storage
