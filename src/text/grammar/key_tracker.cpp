#include "text/grammar/key_tracker.h"

#include <array>
#include <charconv>
#include <string_view>

#include "text/jinja/unicode.h"

namespace ochre::gbnf {

// A node of a persistent treap.
struct KeyTracker::KeyNode {
  std::string key;
  size_t priority;
  std::array<std::shared_ptr<const KeyNode>, 2> children;  // smaller and greater keys
};

struct KeyTracker::Scope {
  Scope(std::shared_ptr<const Scope> outer, uint32_t nesting, std::shared_ptr<const KeyNode> root)
      : parent(std::move(outer)), depth(nesting), keys(std::move(root)) {}
  // Iterative, because the model chooses the nesting depth.
  ~Scope() {
    while (parent.use_count() == 1) parent = std::shared_ptr(parent->parent);
  }

  std::shared_ptr<const Scope> parent;
  uint32_t depth;
  std::shared_ptr<const KeyNode> keys;
};

namespace {

using KeyNode = KeyTracker::KeyNode;

// Returns the root of a copy of the tree that also has `key`.
KeyNode insert_key(const KeyNode* root, const std::string& key) {
  if (root == nullptr) return {key, std::hash<std::string>()(key)};
  const size_t side = key > root->key ? 1 : 0;
  KeyNode parent = *root, child = insert_key(root->children[side].get(), key);
  if (child.priority <= parent.priority) {
    parent.children[side] = std::make_shared<const KeyNode>(std::move(child));
    return parent;
  }
  parent.children[side] = child.children[1 - side];
  child.children[1 - side] = std::make_shared<const KeyNode>(std::move(parent));
  return child;
}

}  // namespace

bool KeyTracker::advance(uint8_t byte, const KeyEvents& events) {
  if (phase_ != Phase::idle && !read_byte(static_cast<char>(byte))) return false;
  if (events.object_depth != KeyEvents::none) pop_scopes_deeper_than(events.object_depth);
  if (events.starts_key()) {
    pop_scopes_deeper_than(events.key_depth);
    phase_ = Phase::before_key;
    terminator_ = events.terminator;
    depth_ = events.key_depth;
    key_.clear();
    escape_.clear();
  }
  return true;
}

bool KeyTracker::read_byte(char byte) {
  const bool is_json = terminator_ == KeyEvents::json_string;
  if (phase_ == Phase::before_key) {
    if (is_json_whitespace(byte)) return true;
    phase_ = !is_json || byte == '"' ? Phase::in_key : Phase::idle;
    if (is_json) return true;
  }
  if (is_json && (byte == '\\' || !escape_.empty())) {
    escape_ += byte;
    decode_escape();
  } else if (byte == (is_json ? '"' : terminator_)) {
    phase_ = Phase::idle;
    return record_key();
  } else {
    key_ += byte;
  }
  return true;
}

// Moves `escape_` to `key_` once it is complete: \n, \u00e9, or a surrogate pair.
void KeyTracker::decode_escape() {
  constexpr size_t unit_length = 6;
  const auto parse_unit = [&](size_t offset) {
    uint32_t unit = 0;
    std::from_chars(escape_.data() + offset + 2, escape_.data() + offset + unit_length, unit, 16);
    return unit;
  };
  if (escape_.size() == 2 && escape_[1] != 'u') {
    const size_t index = std::string_view("bfnrt").find(escape_[1]);
    key_ += index == std::string_view::npos ? escape_[1] : "\b\f\n\r\t"[index];
  } else if (escape_.size() == unit_length && (parse_unit(0) & 0xFC00) != 0xD800) {
    key_ += jinja::to_utf8(parse_unit(0));
  } else if (escape_.size() == 2 * unit_length) {
    key_ += jinja::to_utf8(0x10000 + ((parse_unit(0) & 0x3FF) << 10) + (parse_unit(unit_length) & 0x3FF));
  } else {
    return;
  }
  escape_.clear();
}

bool KeyTracker::record_key() {
  if (const std::string* found = find_lower_bound(key_); found != nullptr && *found == key_) return false;
  const bool has_scope = scope_ && scope_->depth == depth_;
  auto keys = std::make_shared<const KeyNode>(insert_key(has_scope ? scope_->keys.get() : nullptr, key_));
  scope_ = std::make_shared<const Scope>(has_scope ? scope_->parent : scope_, depth_, std::move(keys));
  key_.clear();
  return true;
}

void KeyTracker::pop_scopes_deeper_than(uint32_t depth) {
  while (scope_ && scope_->depth > depth) scope_ = std::shared_ptr(scope_->parent);
}

const std::string* KeyTracker::find_lower_bound(const std::string& key) const {
  const std::string* found = nullptr;
  for (const KeyNode* node = scope_ && scope_->depth == depth_ ? scope_->keys.get() : nullptr; node != nullptr;) {
    const bool is_less = node->key < key;
    if (!is_less) found = &node->key;
    node = node->children[is_less ? 1 : 0].get();
  }
  return found;
}

bool KeyTracker::may_repeat_key() const {
  const std::string* found = phase_ == Phase::idle ? nullptr : find_lower_bound(key_);
  return found != nullptr && found->starts_with(key_);
}

std::bitset<256> KeyTracker::get_colliding_bytes() const {
  const bool is_json = terminator_ == KeyEvents::json_string;
  std::bitset<256> bytes;
  if (!escape_.empty()) return bytes.set();
  if (phase_ == Phase::before_key) {
    bytes.set(' ').set('\t').set('\r').set('\n');
    if (is_json) return bytes.set('"');
  }
  if (is_json) bytes.set('\\');
  for (const std::string* found = find_lower_bound(key_); found != nullptr && found->starts_with(key_);) {
    const bool is_whole_key = found->size() == key_.size();
    const auto byte = static_cast<uint8_t>(!is_whole_key ? (*found)[key_.size()] : is_json ? '"' : terminator_);
    bytes.set(byte);
    if (byte == UINT8_MAX) break;
    found = find_lower_bound(key_ + static_cast<char>(is_whole_key ? 0 : byte + 1));
  }
  return bytes;
}

}  // namespace ochre::gbnf
