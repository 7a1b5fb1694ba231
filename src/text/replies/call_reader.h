#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/replies/delimited_scanner.h"
#include "text/replies/reply.h"
#include "text/replies/scanning.h"
#include "text/replies/tools.h"

namespace ochre {

// Reads one run of tool calls at a time, from a place where one may start.
class CallReader {
 public:
  CallReader(const CallSyntax& syntax, const ReplyRules& rules, ArrivingText& input);

  // Where no trigger leaves the matter beyond doubt, `needs_known_name` does.
  void begin(bool needs_known_name);
  // For a call whose head the caller has read.
  void begin_arguments(std::string_view name);
  // Reads what it can, and says whether the run is over. It always is once the input has ended.
  bool read();

  std::vector<ReplyDelta> take_deltas() { return std::exchange(deltas_, {}); }
  // True from the start of a call until the model closes its arguments.
  bool has_open_arguments() const { return has_open_arguments_; }
  // Once the run is over: what was read at its end, and proved not to be a call.
  std::string_view rejected() const { return input_.since(settled_); }

 private:
  enum class State : uint8_t { opening, head, member, member_value, json_start, json, tag, tag_value, closing, over };

  struct Call {
    std::string name, id;
    std::string early_arguments;  // met before the name
    bool announced = false, has_arguments = false;
  };

  // Each returns false if it needs more text.
  bool step();
  bool read_opening();
  bool read_head();
  bool read_member();
  bool read_member_value();
  bool read_json_start();
  bool read_json();
  bool read_tag();
  bool read_tag_value();
  bool read_closing();

  bool go(State state);
  bool accepts(std::string_view name) const;
  void announce();
  void add_arguments(std::string text);
  void add_to_value(std::string_view text);
  bool end_object();
  // The schema of the current call, if it decides the types of parameters; else null.
  const nlohmann::ordered_json* find_typing_schema() const;
  std::string convert_parameter_value() const;

  const CallSyntax& syntax_;
  ArrivingText& input_;
  std::map<std::string, nlohmann::ordered_json, std::less<>> tools_;  // by name; for tagged arguments, the schema
  bool parallel_;

  State state_ = State::over;
  bool needs_known_name_ = false;
  bool has_open_arguments_ = false;
  size_t settled_ = 0;  // the input before this belongs to calls
  std::vector<ReplyDelta> deltas_;

  Call call_;
  std::string key_, value_;  // of the member or parameter being read
  bool streams_value_ = false;
  JsonScanner scanner_;
  DelimitedScanner delimited_scanner_;
};

}  // namespace ochre
