#version 460
// Writes the places as an operand, and their shares. Grid: (a head's columns / 1024, rows, heads).
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "heads.glsl"

void main() {
  Output result = a.result;
  uint row = BLOCK.y, head = BLOCK.z, place = head * a.rows + row;
  Floats source = Floats(row_of(a.source, row, a.heads * result.width));
  uvec4 at = head * result.width + min(own_column() + uvec4(0, 1, 2, 3), result.width - 1);
  write_four(result, place, own_column(), vec4(source.at[at.x], source.at[at.y], source.at[at.z], source.at[at.w]), true);
  if (own_column() == 0 && row % a.share_tokens == 0) {
    Shares(a.shares).at[head * divide_up(a.rows, a.share_tokens) + row / a.share_tokens] = Share(head, place, (head + 1) * a.rows);
  }
}
