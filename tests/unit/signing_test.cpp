// The expected signatures are those of AWS's test suite for Signature Version 4, in awslabs/aws-c-auth.

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "common/descriptor.h"
#include "engine/catalog/http.h"

namespace firn::engine {
namespace {

// What a server on loopback gets when `request` is sent to that path of it.
std::string Received(const std::string& target, HttpRequest request) {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener.get(), general, size) != 0 || listen(listener.get(), 1) != 0) return "no listener";
  getsockname(listener.get(), general, &size);

  request.url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port)) + target;
  request.headers.insert(request.headers.end(), {"Host: example.amazonaws.com", "X-Amz-Date: 20150830T123600Z"});
  request.signing = {"service", "us-east-1", "AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY",
                     request.signing.session_token};
  auto sending = std::async(std::launch::async, SendHttpOnce, request);
  const Descriptor connection(accept(listener.get(), nullptr, nullptr));
  std::string head;
  for (char next = 0; !head.ends_with("\r\n\r\n") && read(connection.get(), &next, 1) == 1;) head += next;
  shutdown(connection.get(), SHUT_RDWR);
  sending.get();
  return head;
}

auto HasSignature(const std::string& hex) { return testing::HasSubstr("Signature=" + hex + "\r\n"); }

TEST(Signing, PathsAndQueries) {
  const std::string unreserved = "-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const std::pair<std::string, const char*> vectors[] = {
      {"/", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
      {"/" + unreserved, "07ef7494c76fa4850883e2b006601f940f8a34d404d0cfa977f52a65bbf5f24f"},
      {"/?Param1=value1", "a67d582fa61cc504c4bae71f336f98b97f1ea3c7a6bfe1b6e45aec72011b9aeb"},
      {"/?Param2=value2&Param1=value1", "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"},
      {"/?" + unreserved + "=" + unreserved, "9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197"},
      {"/?%E1%88%B4=bar", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"},
  };
  for (const auto& [target, signature] : vectors) EXPECT_THAT(Received(target, {}), HasSignature(signature));
}

TEST(Signing, Headers) {
  EXPECT_THAT(Received("/", {.headers = {"My-Header1: value1", R"(My-Header2: "a   b   c")"}}),
              HasSignature("acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736"));
  EXPECT_THAT(
      Received("/", {.signing = {.session_token = "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267"}}),
      HasSignature("07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8"));
}

TEST(Signing, Body) {
  const std::vector<std::string> headers = {
      "Content-Type: application/x-www-form-urlencoded", "Content-Length: 13",
      "x-amz-content-sha256: 9095672bbd1f56dfc5b65f3e153adc8731a4a654192329106275f4c7b24d0b6e"};
  EXPECT_THAT(Received("/", {.headers = headers, .body = "Param1=value1"}),
              HasSignature("d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b"));
}

}  // namespace
}  // namespace firn::engine
