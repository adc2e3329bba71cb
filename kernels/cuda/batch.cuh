// The tables that describe a batch. They are in device memory, uploaded before
// the first kernel, so one captured graph serves every batch of its bucket.
#pragma once

struct Row {
  int token, position;
  int slot; // page * PAGE_TOKENS + the place in it; negative for a padding row
};

// A Run is consecutive rows of one sequence, whose attention is computed together.
struct Run {
  int first_row, rows; // no rows: padding
  int position;        // of the first row
  int end;             // the position after the span's last row
  int pages;           // where the sequence's page numbers start in the page table
};
