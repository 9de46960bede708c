#include "engine/catalog/http.h"

#include <curl/curl.h>
#include <algorithm>
#include <cctype>
#include <chrono>
#include <format>
#include <memory>
#include <thread>

#include "common/error.h"
#include "common/text.h"

namespace firn::engine {
namespace {

constexpr int kAttempts = 5;
constexpr auto kFirstPause = std::chrono::milliseconds(50);
constexpr curl_off_t kLongestRetryAfterSeconds = 10;
constexpr long kConnectTimeoutSeconds = 5;
constexpr long kStallTimeoutSeconds = 30;
constexpr size_t kMaxBodyBytes = 256 << 20;

size_t AppendToBody(char* bytes, size_t /*size*/, size_t count, void* target) noexcept {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + count > kMaxBodyBytes) return 0;
  body.append(bytes, count);
  return count;
}

bool IsTransientStatus(long status) { return status == 408 || status == 429 || (status >= 500 && status != 501); }

}  // namespace

HttpResponse SendHttp(const HttpRequest& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != std::string::npos) {
      throw Error(sqlstate::kInvalidParameterValue, "a token for the REST catalog has a line break in it");
    }
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  }
  HttpResponse response;
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "pg_firn");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, AppendToBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
  if (!request.form.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.form.c_str());

  for (int attempt = 1;; ++attempt) {
    response = {};
    const CURLcode outcome = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (outcome == CURLE_OK && (attempt == kAttempts || !IsTransientStatus(response.status))) return response;
    if (attempt == kAttempts || outcome == CURLE_WRITE_ERROR || outcome == CURLE_URL_MALFORMAT) {
      throw Error(sqlstate::kIoError, "could not reach the REST catalog at " + Quoted(request.url),
                  Sentence(curl_easy_strerror(outcome)), "Check the server's option rest_endpoint.");
    }
    curl_off_t retry_after_seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    std::this_thread::sleep_for(kFirstPause * (1 << attempt) +
                                std::chrono::seconds(std::min(retry_after_seconds, kLongestRetryAfterSeconds)));
  }
}

}  // namespace firn::engine
