#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace ochre::jinja {
namespace {

using Type = Lexeme::Type;

struct Sign {
  std::string_view text;
  Operator op;
  int precedence;
};

constexpr int comparing = 0, tightest = 4;
constexpr Sign signs[] = {
    {"==", Operator::equal, comparing},
    {"!=", Operator::not_equal, comparing},
    {"<", Operator::less, comparing},
    {"<=", Operator::less_equal, comparing},
    {">", Operator::greater, comparing},
    {">=", Operator::greater_equal, comparing},
    {"in", Operator::in, comparing},
    {"not", Operator::not_in, comparing},
    {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},
    {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},
    {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3},
    {"%", Operator::modulo, 3},
    {"**", Operator::power, tightest},
};

const Sign* find_sign(const Lexeme& lexeme, int precedence) {
  if (lexeme.type != Type::symbol && lexeme.type != Type::name) return nullptr;
  const Sign* sign = std::ranges::find(signs, lexeme.text, &Sign::text);
  return sign != std::end(signs) && sign->precedence == precedence ? sign : nullptr;
}

template <class Number>
Number read_number(const std::string& text) {
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    throw Error("the number {:.40} does not fit in 64 bits", text);
  }
  return number;
}

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Lexeme> lexemes, int& line) : lexemes_(std::move(lexemes)), line_(line) {
  line_ = peek().line;
}

ExpressionParser::Nested::Nested(ExpressionParser& parser) : nesting_(parser.nesting_) {
  if (++nesting_ > max_source_nesting) throw Error("blocks and brackets nest more than {} deep", max_source_nesting);
}

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++position_;
  line_ = peek().line;
  return lexeme;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.type == Type::symbol || lexeme.type == Type::name) && lexeme.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(std::format("'{}'", word));
}

std::string ExpressionParser::expect_name() {
  if (peek().type != Type::name) unexpected("a name");
  return next().text;
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  if (peek().type == Type::end) throw Error("expected {}, found the end of the template", wanted);
  throw Error("expected {}, found '{:.40}'", wanted, peek().text);
}

void ExpressionParser::add(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > max_tree_height) throw Error("an expression chains more than {} operations", max_tree_height);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::literal(Value value) const {
  Node node = make(Syntax::literal);
  node.value = std::move(value);
  return node;
}

Node ExpressionParser::expressions(bool with_conditional) {
  Node first = with_conditional ? expression() : disjunction();
  if (!sees(",")) return first;
  Node tuple = make(Syntax::tuple, std::move(first));
  while (accept(",") && !sees(")") && !sees("}}") && !sees("%}")) {
    add(tuple, with_conditional ? expression() : disjunction());
  }
  return tuple;
}

Node ExpressionParser::expression() {
  const Nested nested(*this);
  Node node = disjunction();
  while (accept("if")) {
    Node condition = disjunction();
    node =
        make(Syntax::conditional, std::move(condition), std::move(node), accept("else") ? expression() : literal({}));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (accept("or")) node = make(Syntax::logical_or, std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (accept("and")) node = make(Syntax::logical_and, std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return make(Syntax::logical_not, negation());
}

Node ExpressionParser::comparison() {
  Node first = binary(comparing + 1);
  if (!find_sign(peek(), comparing)) return first;
  Node chain = make(Syntax::comparison, std::move(first));
  while (const Sign* sign = find_sign(peek(), comparing)) {
    if (next().text == "not") expect("in");
    Node link = make(Syntax::binary, binary(comparing + 1));
    link.op = sign->op;
    add(chain, std::move(link));
  }
  return chain;
}

Node ExpressionParser::binary(int precedence) {
  if (precedence > tightest) {
    for (Node node = unary();;) {
      if (accept("|")) {
        node = filter(std::move(node));
      } else if (accept("is")) {
        node = test(std::move(node));
      } else {
        return node;
      }
    }
  }
  Node node = binary(precedence + 1);
  while (const Sign* sign = find_sign(peek(), precedence)) {
    node = make(Syntax::binary, std::move(node));
    node.op = sign->op;
    next();
    add(node, binary(precedence + 1));
  }
  return node;
}

Node ExpressionParser::unary() {
  if (!sees("-") && !sees("+")) return postfix(primary());
  const Nested nested(*this);
  const Syntax syntax = next().text == "-" ? Syntax::negative : Syntax::positive;
  return make(syntax, unary());
}

Node ExpressionParser::primary() {
  if (accept("true") || accept("True")) return literal(Value::boolean(true));
  if (accept("false") || accept("False")) return literal(Value::boolean(false));
  if (accept("none") || accept("None")) return literal(Value::none());
  if (peek().type == Type::integer || peek().type == Type::real) return number();
  if (peek().type == Type::string) {
    Text text;
    while (peek().type == Type::string) text.append(next().text);
    return literal(std::move(text));
  }
  if (peek().type != Type::name) return bracketed();
  Node node = make(Syntax::variable);
  node.name = next().text;
  return node;
}

Node ExpressionParser::number() {
  Node node = literal(peek().type == Type::integer ? Value::integer(read_number<int64_t>(peek().text))
                                                   : Value::real(read_number<double>(peek().text)));
  next();
  return node;
}

Node ExpressionParser::bracketed() {
  if (accept("(")) {
    Node node = sees(")") ? make(Syntax::tuple) : expressions();
    expect(")");
    return node;
  }
  if (!sees("[") && !sees("{")) unexpected("an expression");
  const bool dict = next().text == "{";
  const std::string_view closer = dict ? "}" : "]";
  Node node = make(dict ? Syntax::dict : Syntax::list);
  while (!sees(closer)) {
    add(node, expression());
    if (dict) {
      expect(":");
      add(node, expression());
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return node;
}

Node ExpressionParser::postfix(Node node) {
  for (;;) {
    if (accept("[")) {
      node = subscript(std::move(node));
      expect("]");
    } else if (sees("(")) {
      node = make(Syntax::call, std::move(node));
      arguments(node);
    } else if (!accept(".")) {
      return node;
    } else if (peek().type == Type::integer) {
      node = make(Syntax::item, std::move(node), number());
    } else {
      node = make(Syntax::attribute, std::move(node));
      node.name = expect_name();
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return sees(":") || sees("]") ? literal(Value::none()) : expression(); };
  if (sees("]")) unexpected("a subscript");
  Node first = bound();
  if (!accept(":")) {
    const std::string name(first.value.is(Kind::string) ? first.value.as_text().view().substr(0, max_name_bytes) : "");
    Node node = make(Syntax::item, std::move(object), std::move(first));
    node.name = name;
    return node;
  }
  Node node = make(Syntax::slice, std::move(object), std::move(first), bound());
  add(node, accept(":") ? bound() : literal(Value::none()));
  return node;
}

Node ExpressionParser::filter(Node subject) {
  Node node = make(Syntax::filter, std::move(subject));
  node.name = expect_name();
  if (sees("(")) arguments(node);
  return node;
}

Node ExpressionParser::test(Node subject) {
  const bool negated = accept("not");
  Node node = make(Syntax::test, std::move(subject));
  node.name = expect_name();
  const bool ends = sees("else") || sees("or") || sees("and") || sees("if");
  if (sees("(")) {
    arguments(node);
  } else if (sees("[") || sees("{") || (peek().type != Type::symbol && !ends)) {
    add(node, postfix(primary()));
  }
  if (negated) return make(Syntax::logical_not, std::move(node));
  return node;
}

void ExpressionParser::arguments(Node& call) {
  expect("(");
  while (!sees(")")) {
    if (peek().type == Type::name && sees("=", 1)) {
      Node keyword = make(Syntax::keyword);
      keyword.name = expect_name();
      expect("=");
      add(keyword, expression());
      add(call, std::move(keyword));
    } else {
      if (call.children.back().syntax == Syntax::keyword) unexpected("a named argument");
      add(call, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
}

}  // namespace ochre::jinja
