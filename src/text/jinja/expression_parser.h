#pragma once

#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace ochre::jinja {

// A cursor over lexemes that reads expressions, with Jinja's precedence. It keeps `line` at the next lexeme.
class ExpressionParser {
 public:
  ExpressionParser(std::vector<Lexeme> lexemes, int& line);

 protected:
  // One level of blocks or brackets.
  class Nested {
   public:
    explicit Nested(ExpressionParser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --nesting_; }

   private:
    int& nesting_;
  };

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& next();
  // These take a symbol or a name.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  static void add(Node& parent, Node child);
  template <class... Children>
  Node make(Syntax syntax, Children... children) const {
    Node node{syntax, line_};
    (add(node, std::move(children)), ...);
    return node;
  }
  Node literal(Value value) const;

  // Expressions with commas between them make a tuple.
  Node expressions(bool with_conditional = true);
  Node expression();
  Node filter(Node subject);

 private:
  Node disjunction();
  Node conjunction();
  Node negation();
  Node comparison();
  Node binary(int precedence);
  Node unary();
  Node primary();
  Node number();
  Node bracketed();
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node subject);
  void arguments(Node& call);

  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
  int nesting_ = 0;
  int& line_;
};

}  // namespace ochre::jinja
