#pragma once

#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace ochre::jinja {

// Each comment lists a node's children.
enum class Syntax {
  literal,
  variable,
  list,         // items
  tuple,        // items
  dict,         // key, value, ...
  attribute,    // object
  item,         // object, key
  slice,        // object, start, stop, step
  call,         // function, arguments
  filter,       // subject, arguments
  test,         // subject, arguments
  keyword,      // an argument's value
  negative,     // operand
  positive,     // operand
  logical_not,  // operand
  logical_and,  // left, right
  logical_or,   // left, right
  binary,       // left, right
  comparison,   // the first operand, then a `binary` with one child for each further one
  conditional,  // condition, value, other value
  capture,      // body, whose output is the value

  body,        // statements
  output,      // expression
  if_chain,    // condition, body, ...
  for_loop,    // target, sequence, condition, body, body if empty
  assignment,  // target, value
  macro,       // body, then a `keyword` for each parameter, with its default if it has one
  break_loop,
  continue_loop,
};

struct Node {
  Syntax syntax;
  int line = 0;
  int height = 1;
  Operator op = Operator::add;
  std::string name;
  Value value;
  std::vector<Node> children;
};

}  // namespace ochre::jinja
