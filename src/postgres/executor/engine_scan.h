#pragma once

#include <memory>
#include <optional>

#include "postgres/client/engine_call.h"
#include "postgres/executor/parameters.h"
#include "postgres/executor/row_maker.h"
#include "postgres/executor/row_store.h"
#include "postgres/table/row_fetch.h"

namespace firn {

// Runs a plan node's EnginePlan. The request goes out with the first row asked for, so that a scan which is never
// reached costs nothing; it still sees the table as the statement's snapshot does.
class EngineScan : public RowHolder {
 public:
  EngineScan(CustomScanState* node, EnginePlan plan, int executor_flags);

  // The next row in the executor's direction, in the node's scan slot, which is empty at the end.
  TupleTableSlot* Next();
  void Restart();
  void End();

  std::optional<FullRow> FindRow(uint64_t row) override;

  // The engine's plan and file counts, without running anything.
  protocol::QueryRequest::Reply Explain();

 private:
  std::vector<ParameterValues> Evaluate(bool for_explain) const;
  protocol::QueryRequest Request(const std::vector<ParameterValues>& values) const;
  void Start();
  bool ReceiveBatch();

  CustomScanState* const node_;
  const EnginePlan plan_;
  const int executor_flags_;
  LayoutPointer layout_;
  List* parameters_;  // ExprStates.
  const RowMaker maker_;
  std::optional<RowStore> store_;  // For a scan that is read again, or backward, or whose rows are fetched late.

  bool started_ = false;
  std::unique_ptr<EngineCall> call_;
  protocol::Batch batch_;  // The last one received.
  uint64_t received_ = 0;
  int64_t position_ = -1;  // Of the current row, from -1 to `received_`.

  std::optional<std::vector<ParameterValues>> last_values_;
  std::optional<protocol::ScanReport> last_report_;
};

}  // namespace firn
