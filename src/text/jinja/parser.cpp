#include "text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace ochre::jinja {
namespace {

class StatementParser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Reads up to the name of the first block that is one of `closers`, or with none, to the end.
  Node body(std::initializer_list<std::string_view> closers) {
    Node node = make(Syntax::body);
    while (peek().type != Lexeme::Type::end) {
      const int line = peek().line;
      if (peek().type == Lexeme::Type::data) {
        add(node, make(Syntax::output, literal(Value::string(next().text))));
      } else if (accept("{{")) {
        add(node, make(Syntax::output, expressions()));
        expect("}}");
      } else {
        expect("{%");
        if (std::ranges::any_of(closers, [&](std::string_view closer) { return sees(closer); })) return node;
        add(node, statement());
        expect("%}");
      }
      node.children.back().line = line;
    }
    if (closers.size() > 0) unexpected(std::format("'{}'", *closers.begin()));
    return node;
  }

 private:
  Node block(std::initializer_list<std::string_view> closers) {
    const Nested nested(*this);
    accept(":");
    expect("%}");
    return body(closers);
  }

  // A block whose output is a value, so that no loop outside it can be left from within.
  Node capture(std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node node = block({closer});
    in_loop_ = was_in_loop;
    expect(closer);
    return make(Syntax::capture, std::move(node));
  }

  Node statement() {
    if (accept("if")) return if_chain();
    if (accept("for")) return for_loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("filter")) return make(Syntax::output, filtered_capture(true, "endfilter"));
    if (accept("generation")) return make(Syntax::output, capture("endgeneration"));
    if (in_loop_ && accept("break")) return make(Syntax::break_loop);
    if (in_loop_ && accept("continue")) return make(Syntax::continue_loop);
    const std::string name = expect_name();
    const bool known =
        name.starts_with("end") || name == "else" || name == "elif" || name == "break" || name == "continue";
    throw Error("'{}' {}", name, known ? "does not belong here" : "is not a supported statement");
  }

  Node if_chain() {
    Node node = make(Syntax::if_chain);
    do {
      add(node, expressions());
      add(node, block({"endif", "elif", "else"}));
    } while (accept("elif"));
    if (accept("else")) {
      add(node, literal(Value::boolean(true)));
      add(node, block({"endif"}));
    }
    expect("endif");
    return node;
  }

  Node for_loop() {
    Node node = make(Syntax::for_loop, targets());
    expect("in");
    add(node, expressions(false));
    add(node, accept("if") ? expression() : literal(Value::boolean(true)));
    const bool was_in_loop = std::exchange(in_loop_, true);
    add(node, block({"endfor", "else"}));
    in_loop_ = was_in_loop;
    add(node, accept("else") ? block({"endfor"}) : make(Syntax::body));
    expect("endfor");
    return node;
  }

  Node assignment() {
    Node node = make(Syntax::assignment, targets());
    add(node, accept("=") ? expressions() : filtered_capture(accept("|"), "endset"));
    return node;
  }

  // The filters stand before the block that they apply to, so a placeholder is their subject until it has been read.
  Node filtered_capture(bool has_filters, std::string_view closer) {
    std::vector<Node> filters;
    for (; has_filters; has_filters = accept("|")) filters.push_back(filter(literal({})));
    Node node = capture(closer);
    for (Node& outer : filters) {
      add(outer, std::move(node));
      std::swap(outer.children.front(), outer.children.back());
      outer.children.pop_back();
      node = std::move(outer);
    }
    return node;
  }

  Node macro() {
    Node node = make(Syntax::macro, literal({}));
    node.name = expect_name();
    expect("(");
    while (!sees(")")) {
      Node parameter = make(Syntax::keyword);
      parameter.name = expect_name();
      if (accept("=")) add(parameter, expression());
      add(node, std::move(parameter));
      if (!accept(",")) break;
    }
    expect(")");
    node.children[0] = std::move(capture("endmacro").children[0]);
    node.height = std::max(node.height, node.children[0].height + 1);
    return node;
  }

  Node targets() {
    const Nested nested(*this);
    Node first = target();
    if (!sees(",")) return first;
    Node tuple = make(Syntax::tuple, std::move(first));
    while (accept(",") && !sees(")") && !sees("in") && !sees("=")) add(tuple, target());
    return tuple;
  }

  Node target() {
    if (accept("(")) {
      Node node = targets();
      expect(")");
      return node;
    }
    Node node = make(Syntax::variable);
    node.name = expect_name();
    if (accept(".")) {
      node = make(Syntax::attribute, std::move(node));
      node.name = expect_name();
    }
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, int& line) {
  if (source.size() > max_source_bytes) throw Error("the template is longer than {} MiB", max_source_bytes >> 20);
  reset_budget();
  return StatementParser(lex(source, line), line).body({});
}

}  // namespace ochre::jinja
