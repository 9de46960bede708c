#include "engine/catalog/http.h"

#include <curl/curl.h>
#include <algorithm>
#include <chrono>
#include <format>
#include <memory>
#include <thread>

#include "common/error.h"
#include "common/text.h"

namespace firn::engine {
namespace {

constexpr int kAttempts = 5;
constexpr int kMostRedirects = 5;
constexpr auto kFirstPause = std::chrono::milliseconds(50);
constexpr curl_off_t kLongestRetryAfterSeconds = 10;
constexpr long kConnectTimeoutSeconds = 5;
constexpr long kStallTimeoutSeconds = 30;
constexpr size_t kMaxBodyBytes = 256 << 20;

using CurlHeaders = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

size_t AppendToBody(char* bytes, size_t /*size*/, size_t count, void* target) noexcept {
  auto& body = *static_cast<std::string*>(target);
  if (body.size() + count > kMaxBodyBytes) return 0;
  body.append(bytes, count);
  return count;
}

CurlHeaders HeadersOf(const HttpRequest& request) {
  std::vector<std::string> lines = request.headers;
  if (!request.bearer_token.empty()) lines.push_back("Authorization: Bearer " + request.bearer_token);
  if (!request.signing.session_token.empty()) lines.push_back("X-Amz-Security-Token: " + request.signing.session_token);
  CurlHeaders headers(nullptr, curl_slist_free_all);
  for (const std::string& line : lines) {
    if (line.find_first_of("\r\n") != std::string::npos) {
      throw Error(sqlstate::kInvalidParameterValue, "a token for the REST catalog has a line break in it");
    }
    headers.reset(curl_slist_append(headers.release(), line.c_str()));
  }
  return headers;
}

// The scheme, host and port.
std::string OriginOf(const std::string& url) {
  return AsciiLower(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

// Sets `redirect` to where the answer leads, if it does.
HttpResponse Exchange(const HttpRequest& request, std::string& redirect) {
  // Each request has a connection of its own. On a reused one that turns out dead, curl would send a commit again.
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  const CurlHeaders headers = HeadersOf(request);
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
  if (!request.body.empty()) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.c_str());
  if (const protocol::RequestSigning& signing = request.signing; !signing.service.empty()) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, std::format("aws:amz:{}:{}", signing.region, signing.service).c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, signing.access_key_id.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, signing.secret_access_key.c_str());
  }

  if (const CURLcode outcome = curl_easy_perform(curl); outcome != CURLE_OK) {
    long sent_bytes = 0;
    curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
    return {.failure = curl_easy_strerror(outcome), .was_sent = sent_bytes > 0 || outcome == CURLE_SEND_ERROR};
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  curl_off_t retry_after_seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
  response.retry_after_seconds = std::min(retry_after_seconds, kLongestRetryAfterSeconds);
  if (curl_header* etag = nullptr; curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
    response.etag = etag->value;
  const char* target = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &target);
  redirect = target != nullptr ? target : "";
  return response;
}

}  // namespace

bool HttpResponse::IsTransient() const {
  return status == 0 || status == 408 || status == 429 || (status >= 500 && status != 501);
}

HttpResponse SendHttpOnce(HttpRequest request) {
  for (int redirects = 0;; ++redirects) {
    std::string target;
    HttpResponse response = Exchange(request, target);
    // The other statuses ask for a GET.
    const bool keeps_method = response.status == 307 || response.status == 308 || request.body.empty();
    if (target.empty() || !keeps_method || redirects == kMostRedirects) return response;
    if (OriginOf(target) != OriginOf(request.url)) {
      if (request.body_is_secret) return response;
      request.bearer_token.clear();
      request.signing = {};
    }
    request.url = std::move(target);
  }
}

HttpResponse SendHttp(const HttpRequest& request) {
  for (int attempt = 1;; ++attempt) {
    HttpResponse response = SendHttpOnce(request);
    if (attempt == kAttempts || !response.IsTransient()) return response;
    std::this_thread::sleep_for(kFirstPause * (1 << attempt) + std::chrono::seconds(response.retry_after_seconds));
  }
}

}  // namespace firn::engine
