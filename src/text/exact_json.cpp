#include "text/exact_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <vector>

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;
// The parser rejects a number that overflows its floating-point type. This one admits integers of 4,932 digits.
using WideJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, long double>;

// The library's own builder searches an object for each new key, and copies all its values whenever it grows.
class ExactJsonBuilder final : public WideJson::json_sax_t {
 public:
  explicit ExactJsonBuilder(const JsonLimits& limits) : limits_(limits) {}

  bool null() override { return add_value(nullptr); }
  bool boolean(bool value) override { return add_value(value); }
  bool number_integer(int64_t value) override { return add_value(value); }
  bool number_unsigned(uint64_t value) override { return add_value(value); }
  bool binary(WideJson::binary_t&) override { return false; }
  bool start_array(size_t) override { return open_container(); }
  bool start_object(size_t) override { return open_container(); }
  bool end_array() override { return add_value(std::move(close_container().values)); }

  bool number_float(long double wide_value, const std::string& text) override {
    if (text.find_first_not_of("-0123456789") == std::string::npos) {
      count_allocation();
      return add_value(Json::binary({text.begin(), text.end()}));
    }
    // Narrowing `wide_value` would round twice. from_chars leaves `value` alone on underflow.
    double value = 0;
    const std::errc error = std::from_chars(text.data(), text.data() + text.size(), value).ec;
    if (error != std::errc() && std::abs(wide_value) > 1)
      throw JsonError("is not JSON: {:.100} overflows a double", text);
    return add_value(value);
  }

  bool string(std::string& value) override {
    count_allocation();
    return add_value(std::move(value));
  }

  bool key(std::string& name) override {
    count_allocation();
    stack_.back().keys.push_back(std::move(name));
    if (stack_.back().keys.size() > limits_.max_members) {
      throw_limit_error(std::format("has an object with more than {} members", limits_.max_members));
    }
    return true;
  }

  bool end_object() override {
    Container container = close_container();
    Json::object_t object;
    object.reserve(container.keys.size());
    std::map<std::string_view, Json*> members;
    for (size_t index = 0; index < container.keys.size(); ++index) {
      Json*& member = members[container.keys[index]];
      if (member == nullptr) member = &object.emplace_back(container.keys[index], nullptr).second;
      *member = std::move(container.values[index]);
    }
    return add_value(std::move(object));
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const std::string_view message = error.what();
    throw JsonError("is not JSON: {:.200}", message.substr(message.find("] ") + 2));
  }

  Json take_result() { return std::move(stack_.front().values.front()); }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add_value(Json value) {
    if (++value_count_ > limits_.max_values) {
      throw_limit_error(std::format("has more than {} values", limits_.max_values));
    }
    stack_.back().values.push_back(std::move(value));
    return true;
  }

  void count_allocation() {
    if (++allocation_count_ > limits_.max_allocations) {
      throw_limit_error(std::format("has more than {} strings, keys, objects and arrays", limits_.max_allocations));
    }
  }

  bool open_container() {
    count_allocation();
    if (stack_.size() > limits_.max_depth)
      throw_limit_error(std::format("nests deeper than {} levels", limits_.max_depth));
    stack_.emplace_back();
    return true;
  }

  Container close_container() {
    Container container = std::move(stack_.back());
    stack_.pop_back();
    return container;
  }

  [[noreturn]] void throw_limit_error(std::string_view message) const {
    JsonError error("{}", message);
    if (stack_.size() > 2 && !stack_[1].keys.empty()) error.field = std::format("{:.64}", stack_[1].keys.back());
    throw JsonError(std::move(error));
  }

  JsonLimits limits_;
  std::vector<Container> stack_{1};  // the first holds the result
  size_t value_count_ = 0, allocation_count_ = 0;
};

bool contains_big_integer(const Json& value) {
  return value.is_structured() ? std::any_of(value.begin(), value.end(), contains_big_integer) : is_big_integer(value);
}

std::string dump_with_library(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void append_exact_json(const Json& value, std::string& output) {
  if (is_big_integer(value)) {
    output.append(value.get_binary().begin(), value.get_binary().end());
  } else if (!value.is_structured()) {
    output += dump_with_library(value);
  } else {
    output += value.is_array() ? '[' : '{';
    for (auto entry = value.begin(); entry != value.end(); ++entry) {
      if (entry != value.begin()) output += ',';
      if (value.is_object()) output += dump_with_library(entry.key()) + ':';
      append_exact_json(*entry, output);
    }
    output += value.is_array() ? ']' : '}';
  }
}

}  // namespace

Json parse_exact_json(std::string_view text, const JsonLimits& limits) {
  ExactJsonBuilder builder(limits);
  WideJson::sax_parse(text, &builder);
  return builder.take_result();
}

Json try_parse_exact_json(std::string_view text, const JsonLimits& limits) {
  try {
    return parse_exact_json(text, limits);
  } catch (const JsonError&) {
    return Json::value_t::discarded;
  }
}

std::string dump_exact_json(const Json& value) {
  if (!contains_big_integer(value)) return dump_with_library(value);
  std::string output;
  append_exact_json(value, output);
  return output;
}

bool is_big_integer(const Json& value) {
  return value.is_binary();
}

bool is_json_number(const Json& value) {
  return value.is_number() || is_big_integer(value);
}

std::string_view get_json_type_name(const Json& value) {
  return is_big_integer(value) ? "number" : value.type_name();
}

}  // namespace ochre
