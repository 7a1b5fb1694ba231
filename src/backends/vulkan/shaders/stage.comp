#version 460
// Stages a buffer whose writer could not. The grid is columns by vectors.
#define ARGUMENTS StageArguments
#include "common.glsl"
#include "stage.glsl"

void main() {
  const int column = 4 * (group_x() * threads + thread_index());
  const int source = item_or(arguments.sources, group_y(), group_y(), arguments.from);
  const vec4 values = load_four(arguments.from, offset_of(arguments.runs, source), column, arguments.staged.norm.width);
  stage_if_wanted(arguments.staged, group_y(), column, values);
}
