#include "hub/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "hub/settings.h"

namespace ochre::hub {

struct Json::Document {  // NOLINT(bugprone-exception-escape): nlohmann's destructor allocates, so as not to recurse
  std::string origin;
  nlohmann::json root;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string key)
    : document_(std::move(document)), value_(value), key_(std::move(key)) {}

Json Json::parse(std::string_view text, std::string origin) {
  auto document = std::make_shared<Document>();
  document->origin = std::move(origin);
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw Error("{}: is not valid JSON at byte {}; download it again", document->origin, error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    throw Error("{}: holds a number that is out of range; download it again", document->origin);
  }
  return {document, &document->root, ""};
}

Json Json::load(const Path& path) {
  return parse(read_text(path), path.string());
}

Json Json::load_if_present(const Path& path) {
  return std::filesystem::exists(path) ? load(path) : parse("null", path.string());
}

Json::operator bool() const {
  return value_ != nullptr && !value_->is_null();
}

Json Json::operator[](std::string_view key) const {
  if (!*this) return {document_, nullptr, std::string(key)};
  if (!is_object()) reject("an object");
  const auto found = value_->find(key);
  return {document_, found == value_->end() ? nullptr : &*found, std::string(key)};
}

std::vector<Json> Json::children() const {
  std::vector<Json> result;
  if (!*this) return result;
  if (!value_->is_structured()) reject("a list or an object");
  result.reserve(value_->size());
  for (auto child = value_->begin(); child != value_->end(); ++child) {
    result.push_back({document_, &*child, is_object() ? child.key() : key_});
  }
  return result;
}

const std::string& Json::origin() const {
  return document_->origin;
}

bool Json::is_text() const {
  return *this && value_->is_string();
}

bool Json::is_flag() const {
  return *this && value_->is_boolean();
}

bool Json::is_array() const {
  return *this && value_->is_array();
}

bool Json::is_object() const {
  return *this && value_->is_object();
}

std::string Json::text(std::optional<std::string_view> fallback) const {
  if (!*this && fallback) return std::string(*fallback);
  if (!is_text()) reject("a string");
  return value_->get<std::string>();
}

int64_t Json::integer(std::optional<int64_t> fallback) const {
  if (!*this && fallback) return *fallback;
  // Some publishers write counts as floats. Doubles are exact up to 2^53, far past any size.
  const double value = real();
  if (value != std::floor(value) || std::abs(value) > 0x1p53) reject("an integer");
  return static_cast<int64_t>(value);
}

double Json::real(std::optional<double> fallback) const {
  if (!*this && fallback) return *fallback;
  if (!*this || !value_->is_number()) reject("a number");
  return value_->get<double>();
}

bool Json::flag(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) reject("true or false");
  return value_->get<bool>();
}

void Json::reject(std::string_view expected) const {
  throw Error("{}: {} {} {}; correct it or download it again", origin(),
              key_.empty() ? "the document" : std::format("'{}'", printable(key_)),
              *this ? "should be" : "is missing, and should be", expected);
}

}  // namespace ochre::hub
