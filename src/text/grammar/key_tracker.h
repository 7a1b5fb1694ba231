#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <string>

namespace ochre::gbnf {

// The @object and @key directives that an automaton state has reached. A depth counts the enclosing @set directives.
struct KeyEvents {
  static constexpr uint32_t none = UINT32_MAX;
  static constexpr char json_string = '\0';

  bool starts_key() const { return key_depth != none; }

  uint32_t object_depth = none;
  uint32_t key_depth = none;
  char terminator = json_string;  // the byte after the key
  bool is_finite = false;         // every key with a given prefix may already be used
};

// Records the keys of the open objects of one output. An automaton cannot hold them: each prefix of each key would be
// a new state with an uncached mask. Copies are cheap, because the recorded keys are immutable and shared.
class KeyTracker {
 public:
  // `events` belong to the state after `byte`. Returns false if `byte` completes a duplicate key.
  bool advance(uint8_t byte, const KeyEvents& events);

  // True if the key being read is so far a prefix of a recorded key of its object.
  bool may_repeat_key() const;
  bool is_before_key() const { return phase_ == Phase::before_key; }
  // If may_repeat_key(): a superset of the next bytes that keep it true or complete a duplicate.
  std::bitset<256> get_colliding_bytes() const;

  struct KeyNode;
  struct Scope;

 private:
  enum class Phase : uint8_t { idle, before_key, in_key };

  bool read_byte(char byte);
  void decode_escape();
  bool record_key();
  void pop_scopes_deeper_than(uint32_t depth);
  // The first recorded key of the current object that is not less than `key`, or null.
  const std::string* find_lower_bound(const std::string& key) const;

  std::shared_ptr<const Scope> scope_;  // the innermost object that has keys
  Phase phase_ = Phase::idle;
  char terminator_ = KeyEvents::json_string;
  uint32_t depth_ = 0;
  std::string key_;     // decoded
  std::string escape_;  // an incomplete JSON escape sequence
};

inline bool is_json_whitespace(char byte) {
  return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

}  // namespace ochre::gbnf
