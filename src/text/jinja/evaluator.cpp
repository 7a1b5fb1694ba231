#include "text/jinja/evaluator.h"

#include <utility>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace ochre::jinja {
namespace {

// The variables of the template, of one turn of a loop, or of one call. A scope never outlives its parent.
class Scope {
 public:
  explicit Scope(Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  void set(std::string_view name, Value value) {
    constexpr size_t entry_bytes = 96;
    if (values_.insert_or_assign(name, std::move(value)).second) held_.add(entry_bytes);
  }

  const Value* find(std::string_view name) const {
    spend(1);
    if (const auto found = values_.find(name); found != values_.end()) return &found->second;
    return parent_ ? parent_->find(name) : nullptr;
  }

  // How a macro refers to the scope that defined it, which it might outlive.
  std::weak_ptr<Scope*> handle() {
    if (!handle_) handle_ = std::make_shared<Scope*>(this);
    return handle_;
  }

 private:
  Scope* parent_;
  std::map<std::string_view, Value> values_;
  std::shared_ptr<Scope*> handle_;
  Held held_;
};

enum class Flow { onward, next_turn, leave_loop };

class Evaluator {
 public:
  Evaluator(const Value& variables, int& line) : variables_(variables), line_(line) {}

  // Runs a body in a scope of its own.
  Text capture(const Node& body, Scope* parent) {
    Scope scope(parent);
    Text out;
    run(body, scope, out);
    return out;
  }

 private:
  Flow run(const Node& body, Scope& scope, Text& out) {
    const Level level;
    for (const Node& statement : body.children) {
      line_ = statement.line;
      const Flow flow = run_statement(statement, scope, out);
      if (flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run_statement(const Node& node, Scope& scope, Text& out) {
    const std::vector<Node>& parts = node.children;
    switch (node.syntax) {
      case Syntax::output:
        print(value(parts[0], scope), out);
        return Flow::onward;
      case Syntax::assignment:
        assign(parts[0], value(parts[1], scope), scope);
        return Flow::onward;
      case Syntax::macro:
        define(node, scope);
        return Flow::onward;
      case Syntax::if_chain:
        for (size_t i = 0; i < parts.size(); i += 2) {
          if (value(parts[i], scope).truthy()) return run(parts[i + 1], scope, out);
        }
        return Flow::onward;
      case Syntax::for_loop:
        return run_loop(node, scope, out);
      default:
        return node.syntax == Syntax::break_loop ? Flow::leave_loop : Flow::next_turn;
    }
  }

  Flow run_loop(const Node& node, Scope& outer, Text& out) {
    const Node &target = node.children[0], &condition = node.children[2];
    Value loop = Value::object(Kind::loop, value(node.children[1], outer).elements());
    if (!condition.value.truthy()) {
      const Value candidates = std::exchange(loop, Value::object(Kind::loop));
      for (const Value& item : candidates.items()) {
        Scope scope(&outer);
        assign(target, item, scope);
        if (value(condition, scope).truthy()) loop.push(item);
      }
    }
    for (size_t i = 0; i < loop.length(); ++i) {
      Scope scope(&outer);
      line_ = node.line;
      loop.as_object().position = i;
      scope.set("loop", loop);
      assign(target, loop.items()[i], scope);
      if (run(node.children[3], scope, out) == Flow::leave_loop) break;
    }
    Scope scope(&outer);
    return loop.length() == 0 ? run(node.children[4], scope, out) : Flow::onward;
  }

  void assign(const Node& target, const Value& given, Scope& scope) {
    spend(2);
    if (target.syntax == Syntax::variable) return scope.set(target.name, given);
    if (target.syntax == Syntax::attribute) {
      const Value space = value(target.children[0], scope);
      if (!space.is(Kind::name_space))
        throw Error("cannot set '{}' of {}: not a namespace", target.name, space.describe());
      space.will_change();
      return space.put(Value::string(target.name), given);
    }
    const std::vector<Value> parts = given.elements();
    if (parts.size() != target.children.size()) {
      throw Error("cannot unpack {} values into {} names", parts.size(), target.children.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) assign(target.children[i], parts[i], scope);
  }

  void define(const Node& macro, Scope& scope) {
    const auto invoke = [this, &macro, handle = scope.handle()](const Value&, const Arguments& arguments) {
      const std::shared_ptr<Scope*> home = handle.lock();
      if (!home) throw Error("the macro '{}' is called after the block that defines it has ended", macro.name);
      return call_macro(macro, **home, arguments);
    };
    scope.set(macro.name, Value::function(invoke));
  }

  Value call_macro(const Node& macro, Scope& home, const Arguments& arguments) {
    const int line = line_;
    const auto parameters = std::span(macro.children).subspan(1);
    if (arguments.positional.size() > parameters.size()) {
      throw Error("'{}' takes at most {} arguments", macro.name, parameters.size());
    }
    Scope scope(&home);
    size_t named = 0;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Node& parameter = parameters[i];
      const bool positional = i < arguments.positional.size();
      const Value* given = positional ? &arguments.positional[i] : arguments.keyword(parameter.name);
      named += given && !positional;
      spend(2);
      scope.set(parameter.name, given                        ? *given
                                : parameter.children.empty() ? Value::undefined(&parameter.name)
                                                             : value(parameter.children[0], scope));
    }
    if (named != arguments.named.size())
      throw Error("'{}' is given a named argument that it does not take", macro.name);
    Text out = capture(macro.children[0], &scope);
    line_ = line;
    return out;
  }

  Value value(const Node& node, Scope& scope) {
    const int line = std::exchange(line_, node.line);
    const Level level;
    Value result = compute(node, scope);
    line_ = line;
    // What is missing takes the name under which it was looked for.
    const bool looked_up =
        node.syntax == Syntax::variable || node.syntax == Syntax::attribute || node.syntax == Syntax::item;
    return looked_up && result.is(Kind::undefined) ? Value::undefined(&node.name) : result;
  }

  Value compute(const Node& node, Scope& scope) {
    switch (node.syntax) {
      case Syntax::literal:
        return node.value;
      case Syntax::variable:
        return look_up(node.name, scope);
      case Syntax::list:
      case Syntax::tuple:
      case Syntax::dict:
        return collection(node, scope);
      case Syntax::call:
      case Syntax::filter:
      case Syntax::test:
        return call(node, scope);
      case Syntax::capture:
        return capture(node.children[0], &scope);
      default:
        return operate(node, value(node.children[0], scope), scope);
    }
  }

  Value operate(const Node& node, const Value& first, Scope& scope) {
    const auto operand = [&](size_t index) { return value(node.children[index], scope); };
    switch (node.syntax) {
      case Syntax::attribute:
        return get_attribute(first, node.name);
      case Syntax::item:
        return get_item(first, operand(1));
      case Syntax::slice:
        return get_slice(first, operand(1), operand(2), operand(3));
      case Syntax::negative:
        return negate(first);
      case Syntax::positive:
        return negate(negate(first));
      case Syntax::logical_not:
        return Value::boolean(!first.truthy());
      case Syntax::logical_and:
        return first.truthy() ? operand(1) : first;
      case Syntax::logical_or:
        return first.truthy() ? first : operand(1);
      case Syntax::conditional:
        return operand(first.truthy() ? 1 : 2);
      case Syntax::comparison:
        return Value::boolean(chain_holds(node, first, scope));
      default:
        return apply(node.op, first, operand(1));
    }
  }

  bool chain_holds(const Node& chain, Value left, Scope& scope) {
    for (const Node& link : std::span(chain.children).subspan(1)) {
      Value right = value(link.children[0], scope);
      if (!apply(link.op, left, right).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  Value look_up(std::string_view name, const Scope& scope) const {
    const Value* found = scope.find(name);
    if (!found) found = variables_.find(name);
    return found ? *found : find_global(name);
  }

  Value collection(const Node& node, Scope& scope) {
    const bool dict = node.syntax == Syntax::dict;
    Value result = Value::object(dict ? Kind::dict : node.syntax == Syntax::list ? Kind::list : Kind::tuple);
    for (size_t i = 0; i < node.children.size(); ++i) {
      const Value item = value(node.children[i], scope);
      dict ? result.put(item, value(node.children[++i], scope)) : result.push(item);
    }
    return result;
  }

  Value call(const Node& node, Scope& scope) {
    const Value subject = value(node.children[0], scope);
    const Held held(2 * node.children.size() * sizeof(Value));
    Arguments arguments;
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.syntax == Syntax::keyword) {
        arguments.named.emplace_back(argument.name, value(argument.children[0], scope));
      } else {
        arguments.positional.push_back(value(argument, scope));
      }
    }
    if (node.syntax == Syntax::filter) return apply_filter(node.name, subject, std::move(arguments));
    if (node.syntax == Syntax::test) return Value::boolean(apply_test(node.name, subject, std::move(arguments)));
    if (!subject.is(Kind::function)) throw Error("cannot call {}", subject.describe());
    return subject.as_object().call(subject.items()[0], arguments);
  }

  const Value& variables_;
  int& line_;
};

}  // namespace

Text evaluate(const Node& body, const Value& variables, int& line) {
  return Evaluator(variables, line).capture(body, nullptr);
}

}  // namespace ochre::jinja
