#pragma once

// Answers about the places of rows. protocol/places.h says what each request is for.

#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "protocol/places.h"

namespace firn::engine {

protocol::NumberFilesRequest::Reply NumberFiles(Job& job, const protocol::NumberFilesRequest& request);
protocol::LocateRequest::Reply Locate(Job& job, const protocol::LocateRequest& request);

protocol::TraceRequest::Reply Trace(Job& job, const protocol::TraceRequest& request);

// The files of a committed version that `is_wanted`, with `deleted` set.
std::map<protocol::FileId, ScanFile> FilesById(Job& job, const std::string& address, bool refuses_outside_files,
                                               const std::function<bool(protocol::FileId)>& is_wanted);

}  // namespace firn::engine
