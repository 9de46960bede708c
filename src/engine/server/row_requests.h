#pragma once

// The two requests that stream rows between a backend and the engine. protocol/messages.h gives their frames.

#include "engine/job.h"
#include "engine/server/channel.h"
#include "protocol/lookup_messages.h"
#include "protocol/messages.h"

namespace firn::engine {

// Receives the query's inputs, runs it, and sends every frame of the answer.
void AnswerQuery(Job& job, Channel& channel, protocol::QueryRequest& request);

// Receives rows and writes them to files. The caller sends the reply.
protocol::WriteRequest::Reply WriteStreamedRows(Job& job, Channel& channel, const protocol::WriteRequest& request);

void AnswerLookup(Job& job, Channel& channel, protocol::LookupRequest request);

}  // namespace firn::engine
