#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

namespace ochre::gbnf {

// The base URI of each subschema of a document, and the subschemas that $id and $anchor name.
class SchemaIndex {
 public:
  using Json = nlohmann::ordered_json;
  struct Location {
    const Json* resource;  // null if the document has none with that URI
    std::string pointer;   // a JSON pointer within it, percent-decoded
  };

  // `spend` is called with the steps taken, and may throw.
  SchemaIndex(const Json& document, std::function<void(size_t)> spend);

  // What the $ref of `schema` names.
  Location locate(const Json& schema, std::string_view reference);
  // Indexes a schema that a JSON pointer reached within `resource`, such as one under an unknown keyword.
  void add_target(const Json& target, const Json& resource);

 private:
  void add_schema(const Json& schema, const std::string* base_uri, int depth);

  std::function<void(size_t)> spend_;
  std::string_view id_keyword_ = "$id";
  bool ignores_id_beside_ref_ = false;
  std::map<std::string, const Json*> schemas_by_uri_;              // an anchor is "URI#name"
  std::unordered_map<const Json*, const std::string*> base_uris_;  // keys of schemas_by_uri_
};

}  // namespace ochre::gbnf
