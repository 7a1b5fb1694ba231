#include "text/grammar/schema_references.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <vector>

namespace ochre::gbnf {
namespace {

constexpr int max_index_depth = 256;

// The length of "scheme:", or 0.
size_t get_scheme_length(std::string_view uri) {
  const size_t end = uri.find_first_of(":/?");
  return end != std::string_view::npos && uri[end] == ':' ? end + 1 : 0;
}

size_t get_path_offset(std::string_view uri) {
  const size_t scheme_length = get_scheme_length(uri);
  if (!uri.substr(scheme_length).starts_with("//")) return scheme_length;
  return std::min(uri.find_first_of("/?", scheme_length + 2), uri.size());
}

std::string remove_dot_segments(std::string_view uri) {
  const size_t path_end = std::min(uri.find('?'), uri.size());
  size_t offset = get_path_offset(uri);
  if (uri.substr(offset).starts_with('/')) ++offset;
  std::string result(uri.substr(0, offset));
  for (std::vector<size_t> segment_offsets; offset < path_end;) {
    const size_t end = std::min(uri.find('/', offset), path_end - 1) + 1;
    const std::string_view segment = uri.substr(offset, end - offset);
    offset = end;
    if (segment != "." && segment != "./" && segment != ".." && segment != "../") {
      segment_offsets.push_back(result.size());
      result += segment;
    } else if (segment.starts_with("..") && !segment_offsets.empty()) {
      result.resize(segment_offsets.back());
      segment_offsets.pop_back();
    }
  }
  return result.append(uri.substr(path_end));
}

// RFC 3986, section 5.2. Neither argument has a fragment.
std::string resolve_uri(std::string_view base, std::string_view reference) {
  if (reference.empty()) return std::string(base);
  base = base.substr(0, base.find('?'));
  const size_t path_offset = get_path_offset(base), scheme_length = get_scheme_length(base);
  std::string prefix;
  if (reference.starts_with('/')) {
    prefix = base.substr(0, reference.starts_with("//") ? scheme_length : path_offset);
  } else if (reference.starts_with('?')) {
    prefix = base;
  } else if (path_offset == base.size() && path_offset > scheme_length) {
    prefix = get_scheme_length(reference) > 0 ? "" : std::string(base) + '/';
  } else if (get_scheme_length(reference) == 0) {
    prefix = base.substr(0, std::max(path_offset, base.rfind('/') + 1));
  }
  return remove_dot_segments(prefix.append(reference));
}

// The part before '#', and the percent-decoded part after it.
std::pair<std::string_view, std::string> split_fragment(std::string_view uri) {
  const size_t separator = std::min(uri.find('#'), uri.size());
  std::string fragment;
  for (size_t offset = separator + 1; offset < uri.size(); ++offset) {
    uint8_t byte = uri[offset];
    if (byte == '%' && offset + 2 < uri.size()) {
      offset = std::from_chars(uri.data() + offset + 1, uri.data() + offset + 3, byte, 16).ptr - uri.data() - 1;
    }
    fragment += static_cast<char>(byte);
  }
  return {uri.substr(0, separator), std::move(fragment)};
}

std::string_view get_string_member(const SchemaIndex::Json& schema, std::string_view name) {
  const auto found = schema.find(name);
  return found != schema.end() && found->is_string() ? found->get_ref<const std::string&>() : std::string_view();
}

bool is_listed(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

SchemaIndex::SchemaIndex(const Json& document, std::function<void(size_t)> spend) : spend_(std::move(spend)) {
  const std::string_view dialect = get_string_member(document, "$schema");
  ignores_id_beside_ref_ = dialect.find("draft-0") != std::string_view::npos;
  if (dialect.find("draft-04") != std::string_view::npos) id_keyword_ = "id";
  add_schema(document, &schemas_by_uri_.emplace("", &document).first->first, 0);
}

void SchemaIndex::add_schema(const Json& schema, const std::string* base_uri, int depth) {
  if (!schema.is_structured() || depth > max_index_depth || base_uris_.contains(&schema)) return;
  spend_(1 + schema.size() / 4);
  if (schema.is_array()) {
    for (const Json& item : schema) add_schema(item, base_uri, depth + 1);
    return;
  }
  const auto add_anchor = [&](std::string_view name) {
    if (name.empty()) return;
    spend_((base_uri->size() + name.size()) / 16);
    schemas_by_uri_.emplace(*base_uri + '#' + std::string(name), &schema);
  };
  const std::string_view id = get_string_member(schema, id_keyword_);
  if (!id.empty() && !(ignores_id_beside_ref_ && depth > 0 && schema.contains("$ref"))) {
    spend_((base_uri->size() + id.size()) / 16);
    const auto [uri, fragment] = split_fragment(id);
    base_uri = &schemas_by_uri_.emplace(resolve_uri(*base_uri, uri), &schema).first->first;
    add_anchor(fragment);
  }
  add_anchor(get_string_member(schema, "$anchor"));
  add_anchor(get_string_member(schema, "$dynamicAnchor"));
  base_uris_[&schema] = base_uri;
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    if (is_listed(name, {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})) {
      for (const Json& member : value) add_schema(member, base_uri, depth + 1);
    } else if (is_listed(name, {"items", "prefixItems", "additionalItems", "contains", "additionalProperties",
                                "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"})) {
      add_schema(value, base_uri, depth + 1);
    }
  }
}

void SchemaIndex::add_target(const Json& target, const Json& resource) {
  add_schema(target, base_uris_.at(&resource), 1);
}

SchemaIndex::Location SchemaIndex::locate(const Json& schema, std::string_view reference) {
  const auto base_uri = base_uris_.find(&schema);
  if (base_uri == base_uris_.end()) return {nullptr, ""};
  spend_((base_uri->second->size() + reference.size()) / 16);
  auto [relative_uri, fragment] = split_fragment(reference);
  std::string uri = resolve_uri(*base_uri->second, relative_uri);
  if (!fragment.empty() && !fragment.starts_with('/')) uri += '#' + std::exchange(fragment, {});
  const auto found = schemas_by_uri_.find(uri);
  return {found == schemas_by_uri_.end() ? nullptr : found->second, std::move(fragment)};
}

}  // namespace ochre::gbnf
