// The tables that describe a batch; see ../cuda/batch.cuh.

const uint CACHE_GROUPS = 2;

struct Row {
  int token, base, row, column;
  uint slots[CACHE_GROUPS];
  int span;
};
ARRAY(Rows, Row, 4);

const uint BY_TOKEN = 0, BY_POSITION = 1, BY_ROW = 2, BY_COLUMN = 3;

int index_of(Row r, uint by) { return by == BY_TOKEN ? r.token : by == BY_POSITION ? r.base : by == BY_ROW ? r.row : r.column; }

struct Run { uint first_row, rows, position, whole_end, pages; };
ARRAY(Runs, Run, 4);

struct Span {
  uint first_row, rows;
  int from;
  uint to, snapshot_count, snapshots[4];
};
ARRAY(Spans, Span, 4);
