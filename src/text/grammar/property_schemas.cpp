#include "text/grammar/property_schemas.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "text/grammar/schema_reader.h"

namespace ochre {
namespace gbnf {
namespace {

// Collects what one property allows, over all branches of anyOf and oneOf.
class PropertyQuery {
 public:
  // `value` may be null.
  PropertyQuery(const Json& schema, std::string_view name, const Json* value)
      : reader_(schema, Strictness::relax, book_), name_(name), value_(value) {
    try {
      Demands demands;
      reader_.add(demands, schema);
      visit(demands, true, 0);
    } catch (const Error&) {
      types_ = type::any;
      allows_value_ = true;
    }
  }

  Types get_types() const { return types_; }
  bool allows_value() const { return allows_value_; }

 private:
  void visit(const Demands& demands, bool is_parent, int depth) {
    SchemaReader::check_depth(depth);
    if (!demands.choices.empty()) {
      for (const Demands& branch : reader_.branches(demands)) visit(branch, is_parent, depth + 1);
    } else if (!is_parent) {
      add_property(demands);
    } else if (const auto parents = reader_.values(demands)) {
      for (const Json* parent : *parents) add_constant_parent(*parent);
    } else if (reader_.open(demands) || std::ranges::count(reader_.names(demands), name_, &Name::first) > 0) {
      visit(reader_.property(demands, name_), false, depth + 1);
    }
  }

  void add_property(const Demands& demands) {
    Types types = 0;
    if (const auto values = reader_.values(demands)) {
      for (const Json* value : *values) types |= get_type(*value);
    } else {
      types = reader_.intended_types(demands);
    }
    types_ |= types;
    allows_value_ |= value_ != nullptr && (types & get_type(*value_)) != 0 && reader_.allows(demands, *value_);
  }

  // One value of the parent's enum or const.
  void add_constant_parent(const Json& parent) {
    const auto member = parent.find(name_);
    if (member == parent.end()) return;
    types_ |= get_type(*member);
    allows_value_ |= value_ != nullptr && reader_.canonical(*member) == reader_.canonical(*value_);
  }

  RuleBook book_;
  SchemaReader reader_;
  std::string_view name_;
  const Json* value_;
  Types types_ = 0;
  bool allows_value_ = false;
};

}  // namespace
}  // namespace gbnf

bool property_allows_only_strings(const nlohmann::ordered_json& schema, std::string_view name) {
  return gbnf::PropertyQuery(schema, name, nullptr).get_types() == gbnf::type::string;
}

bool property_prefers_string(const nlohmann::ordered_json& schema, std::string_view name,
                             const nlohmann::ordered_json& value) {
  const gbnf::PropertyQuery query(schema, name, &value);
  return (query.get_types() & gbnf::type::string) != 0 && (value.is_string() || !query.allows_value());
}

}  // namespace ochre
