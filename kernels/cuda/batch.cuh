// The tables that describe a batch. They are in device memory, uploaded before
// the first kernel, so one captured graph serves every batch of its bucket.
// The rows that want logits have tables of Rows and Runs of their own.
#pragma once
#include "dialect.cuh"

// The caches that keep every position, and the sliding ones, number their pages apart.
constexpr int CACHE_GROUPS = 2;

struct Row {
  int token, base, row, column; // the last three are an op.Position
  int slots[CACHE_GROUPS];      // page * PAGE_TOKENS + the place in it
  int span;                     // negative for a padding row
};

enum Index { BY_TOKEN, BY_POSITION, BY_ROW, BY_COLUMN }; // op.Index

DEVICE int index_of(const Row &r, int by) { return by == BY_TOKEN ? r.token : by == BY_POSITION ? r.base : by == BY_ROW ? r.row : r.column; }

// A Run is consecutive rows of one sequence, whose attention is computed together.
struct Run {
  int first_row, rows; // no rows: padding
  int position;        // of the first row
  int whole_end;       // the position after the last row of a span that is whole, and otherwise zero
  int pages;           // where the sequence starts in the page table, which is [page][group]
};

// A Span is all the rows of one sequence, for the ops that keep a state.
struct Span {
  int first_row, rows; // no rows: padding
  int from, to;        // slots of state; from is negative at the start of a sequence
  int snapshot_count, snapshots[4]; // slots for the state after each of the first rows
};
