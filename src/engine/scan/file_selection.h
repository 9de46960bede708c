#pragma once

// Works out which files a scan reads: those of the committed version that survive pruning, and those that its own
// transaction has written. protocol/messages.h explains TableView and row numbers.

#include <string>
#include <unordered_map>
#include <vector>

#include "engine/job.h"
#include "engine/scan/scan_source.h"
#include "iceberg/pruning.h"
#include "protocol/messages.h"

namespace firn::engine {

// The data files of `versions` (TableView::numbered_versions), each with its first row number, in ascending order. A
// file keeps the numbers that it got in the first version that has it, so TIDs stay valid for the whole transaction.
std::vector<ScanFile> NumberedFiles(Engine& engine, const std::vector<std::string>& versions);

// Gives the committed ones among `files` those numbers, and sorts all by their numbers.
void AssignRowNumbers(Engine& engine, const std::vector<std::string>& versions, std::vector<ScanFile>& files);

// These two fill in each file's `deletes`, and leave `deleted` for ApplyDeletes.
// The committed files have row numbers, and ascend by them, if the view has numbered versions.
std::vector<ScanFile> CommittedFiles(Engine& engine, const protocol::TableView& view, const iceberg::Pruner& pruner,
                                     int64_t& files_skipped);
// The transaction's own files, and its unwritten rows as files in memory. Those with only hidden rows are left out.
std::vector<ScanFile> OwnFiles(Engine& engine, const protocol::TableView& view, const iceberg::Pruner& pruner);

// Returns `columns` with corrected initial defaults. The backend keeps a copy of each default, and release 0.2 stored a
// wrong one for a decimal that another engine wrote with an exponent. So a decimal's default is taken from the first of
// the table's schemas that has one.
iceberg::Schema WithOriginalDefaults(iceberg::Schema columns, const std::vector<ScanFile>& files);

// With `plan_only`, no delete file is read and the source is good for EXPLAIN alone.
ScanSource PrepareScan(Job& job, const protocol::TableScan& scan, bool plan_only, protocol::ScanReport& report);

// A source and a report for each scan. The source of one that is part of another is empty.
std::vector<ScanSource> PrepareScans(Job& job, std::vector<protocol::TableScan>& scans, bool plan_only,
                                     std::vector<protocol::ScanReport>& reports);

}  // namespace firn::engine
