#pragma once

// What the flush workers do. Each flush is a transaction of its own.

#include "postgres/buffer/flush.h"
#include "postgres/buffer/flush_request.h"

namespace firn {

// Puts this database's buffers that hold anything into the backlog (buffer/backlog.h). One that finds no room there is
// flushed at once.
void SurveyBuffers();

// Flushes and vacuums this database's buffers that are due, each once.
void VisitDueBuffers();

// The main function of the worker that RequestFlush starts.
void AnswerFlushRequest(Datum segment);

// A flush as the whole of a transaction. It waits for no lock that an open transaction may keep.
FlushAttempt TryToFlush(Oid relid, DueRows* due = nullptr);

}  // namespace firn
