// Where requests would go. Nothing is contacted.

#include "storage/cloud_options.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "common/error.h"

namespace firn::storage {
namespace {

class CloudOptions : public testing::Test {
 protected:
  void SetUp() override {
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    for (const char* name : {"AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY",
                             "AZURE_STORAGE_SAS_TOKEN", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}) {
      unsetenv(name);
    }
  }

  static std::string BlobUrl(const std::string& host) {
    const auto options = AzureOptionsFor("abfss://box@" + host + "/t", {{"adls.sas-token." + host, "sig=1"}});
    return options.AccountBlobUrl(options.account_name);
  }
};

TEST_F(CloudOptions, AnAzureUrlStaysInItsCloud) {
  EXPECT_EQ(BlobUrl("acme.dfs.core.windows.net"), "https://acme.blob.core.windows.net/");
  EXPECT_EQ(BlobUrl("acme.dfs.core.chinacloudapi.cn"), "https://acme.blob.core.chinacloudapi.cn/");
  EXPECT_EQ(BlobUrl("acme.blob.core.usgovcloudapi.net"), "https://acme.blob.core.usgovcloudapi.net/");
  EXPECT_EQ(BlobUrl("onelake.dfs.fabric.microsoft.com"), "https://onelake.blob.fabric.microsoft.com/");
  EXPECT_THROW(BlobUrl("acme.dfs.core.windows.net.example"), Error);
}

TEST_F(CloudOptions, TheServersAzureEndpointIsForItsOwnCloudAlone) {
  setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=acme;BlobEndpoint=http://127.0.0.1:1/acme", 1);
  EXPECT_EQ(BlobUrl("acme.dfs.core.windows.net"), "http://127.0.0.1:1/acme/");
  EXPECT_EQ(BlobUrl("acme.dfs.core.chinacloudapi.cn"), "https://acme.blob.core.chinacloudapi.cn/");
}

TEST_F(CloudOptions, VendedPathStyleAccess) {
  ASSERT_TRUE(arrow::fs::EnsureS3Initialized().ok());
  {
    StoreProperties vended = {{"s3.access-key-id", "a"}, {"s3.secret-access-key", "b"}, {"s3.region", "eu-west-1"}};
    vended["s3.path-style-access"] = "true";
    EXPECT_EQ(S3OptionsFor(vended).endpoint_override, "https://s3.eu-west-1.amazonaws.com");
    vended["s3.endpoint"] = "http://127.0.0.1:1";
    EXPECT_FALSE(S3OptionsFor(vended).force_virtual_addressing);
    vended["s3.path-style-access"] = "false";
    EXPECT_TRUE(S3OptionsFor(vended).force_virtual_addressing);
  }
  EXPECT_TRUE(arrow::fs::EnsureS3Finalized().ok());
}

}  // namespace
}  // namespace firn::storage
