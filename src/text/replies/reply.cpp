#include "text/replies/reply.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/replies/call_reader.h"

namespace ochre {

using Kind = ReplyDelta::Kind;

ReplyFormat::ReplyFormat(const CallSyntax* calls, const ReasoningSyntax* reasoning, const Tokenizer& tokenizer)
    : calls_(calls), reasoning_(reasoning) {
  std::vector<std::string_view> parts;
  if (reasoning != nullptr) parts = {reasoning->open, reasoning->close};
  if (reasoning == &channels) parts.insert(parts.end(), {harmony::start, harmony::constrain});
  if (calls != nullptr) {
    parts.insert(parts.end(), {calls->trigger, calls->first, calls->close, calls->next, calls->last, calls->shortcut,
                               calls->name_close, calls->id_open, calls->string_delimiter});
    if (calls->parameters != nullptr) parts.insert(parts.end(), {calls->parameters->open, calls->parameters->close});
  }
  for (const std::string_view part : parts) {
    for (const auto& [begin, end] : tokenizer.find_control_text(part)) {
      const Token token = tokenizer.encode(part.substr(begin, end - begin), {.add_special = false}).front();
      if (!tokenizer.ends_generation(token) && std::ranges::count(markers_, token) == 0) markers_.push_back(token);
    }
  }
}

std::string_view ReplyFormat::name() const {
  return calls_ != nullptr ? calls_->name : "plain";
}

class ReplyParser::Machine {
 public:
  Machine(const ReplyFormat& format, const ReplyRules& rules)
      : reasoning_(format.reasoning_syntax()),
        calls_(format.call_syntax()),
        extracts_(rules.extracts_reasoning),
        discards_reasoning_(rules.discards_reasoning),
        parallel_(rules.parallel),
        constrained_(rules.schema || !rules.gbnf.empty()) {
    if (calls_ != nullptr && !rules.tools.empty() && rules.choice != ToolChoice::none) {
      reader_ = std::make_unique<CallReader>(*calls_, rules, input_);
    }
    const Outset outset(reasoning_, rules.opening);
    if (outset.part == Outset::Part::undecided) {
      state_ = reasoning_ == &channels ? State::header : State::start;
    } else if (outset.part == Outset::Part::reasoning) {
      state_ = State::reasoning;
    } else {
      state_ = outset.has_text ? State::content : State::content_start;
    }
    strips_ = extracts_ && !outset.has_text && !rules.opening.empty();
    emit({Kind::content, rules.content_prefix, {}});
  }

  std::vector<ReplyDelta> push(std::string_view text) {
    input_.text += text;
    while (step()) {
    }
    return std::exchange(deltas_, {});
  }

  std::vector<ReplyDelta> finish() {
    input_.ended = true;
    while (step()) {
    }
    if (reply_.calls.empty() && (state_ == State::content || !extracts_))
      emit({Kind::content, std::exchange(gap_, {}), {}});
    return std::exchange(deltas_, {});
  }

  const Reply& reply() const { return reply_; }
  bool has_incomplete_call() const { return !reply_.calls.empty() && reader_->has_open_arguments(); }

 private:
  enum class State : uint8_t { start, header, reasoning, calls_in_reasoning, content_start, content, calls };

  // Each of these returns false if it needs more text.
  bool step() {
    switch (state_) {
      case State::start:
        return read_start();
      case State::header:
        return read_header();
      case State::reasoning:
        return read_reasoning();
      case State::calls_in_reasoning:
        return read_calls_in_reasoning();
      case State::content_start:
        return read_content_start();
      case State::content:
        return read_content();
      default:
        return read_calls();
    }
  }

  bool read_start() {
    Lookahead ahead(input_);
    const bool reasons = ahead.take_words(reasoning_->open);
    if (ahead.starved()) return false;
    if (!reasons) return go(State::content_start);
    pass_frame(ahead.taken());
    return go(State::reasoning);
  }

  // What gpt-oss writes before the text of each message, in either order: a channel, and perhaps a recipient.
  bool read_header() {
    Lookahead ahead(input_);
    ahead.skip_words(harmony::call);
    ahead.skip_space();
    std::optional<std::string_view> header;
    const bool framed = ahead.sees(harmony::start) || ahead.sees(harmony::channel) || ahead.sees("to=");
    if (framed) header = ahead.take_until(harmony::message);
    if (ahead.starved()) return false;
    if (ahead.cut_short() && (framed || input_.at > 0)) {
      skip_frame(input_.rest().size());
      return false;
    }
    if (!header) return go(State::content);
    ahead.take(harmony::message);

    const size_t recipient = header->find(harmony::recipient);
    if (recipient != std::string_view::npos && may_call()) {
      const std::string_view rest = header->substr(recipient + harmony::recipient.size());
      const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, is_name_byte));
      if (!name.empty()) {
        reader_->begin_arguments(name);
        ahead.commit();
        return go(State::calls);
      }
    }
    const bool reasons =
        header->find("<|channel|>analysis") != std::string_view::npos || header->find("to=") != std::string_view::npos;
    skip_frame(ahead.taken());
    if (reasons && !extracts_) put(Kind::content, channels.open);
    if (extracts_ && !(reasons ? reply_.reasoning : reply_.content).empty()) gap_ = "\n\n";
    return go(reasons ? State::reasoning : State::content);
  }

  bool read_reasoning() {
    const auto [text, marker] = input_.read_until({reasoning_->close, trigger(), shortcut()});
    put(Kind::reasoning, text);
    if (marker.empty()) return false;
    if (marker == reasoning_->close) {
      pass_frame(marker.size());
      if (!content_gap_.empty()) gap_ = std::exchange(content_gap_, {});
      return go(reasoning_ == &channels ? State::header : State::content_start);
    }
    if (has_structural_markers()) {
      skip_frame(0);
      return start_calls();
    }
    run_start_ = searched_ = input_.at;
    reader_->begin(true);
    return go(State::calls_in_reasoning);
  }

  // Models draft calls as they reason, and also forget to close the reasoning before real ones. So these calls are
  // held back, and count only if the reply ends with them.
  bool read_calls_in_reasoning() {
    const size_t close = input_.text.find(reasoning_->close, searched_);
    searched_ = std::max(searched_ + reasoning_->close.size(), input_.text.size()) - reasoning_->close.size();
    if (close != std::string::npos) {
      input_.at = close;
    } else if (!reader_->read() || may_have_read_into_close()) {
      return false;
    }
    const std::vector<ReplyDelta> held = reader_->take_deltas();
    if (close == std::string::npos && input_.ended && input_.rest().empty() && !held.empty()) {
      for (const ReplyDelta& delta : held) emit(delta);
      return false;
    }
    if (input_.at == run_start_) ++input_.at;
    put(Kind::reasoning, input_.since(run_start_));
    return go(State::reasoning);
  }

  // A call's frame can start as the closing marker does: "[" opens both a list and "[/THINK]".
  bool may_have_read_into_close() const {
    for (size_t at = searched_; at < input_.at && !input_.ended; ++at) {
      if (reasoning_->close.starts_with(std::string_view(input_.text).substr(at))) return true;
    }
    return false;
  }

  // Calls without a trigger can stand only here, and so can any where the content has a grammar of its own.
  bool read_content_start() {
    if (!may_call() || reasoning_ == &channels || !(constrained_ || calls_->trigger.empty())) return go(State::content);
    const std::string_view blank = input_.rest().substr(0, input_.rest().size() - trim_start(input_.rest()).size());
    put(Kind::content, blank);
    input_.at += blank.size();
    if (input_.rest().empty()) return input_.ended && go(State::content);
    run_start_ = std::string::npos;
    reader_->begin(false);
    return go(State::calls);
  }

  bool read_content() {
    const bool framed = reasoning_ == &channels;
    const auto [text, marker] =
        constrained_ ? input_.read_until({})
        : framed     ? input_.read_until({channels.close})
        : has_structural_markers()
            ? input_.read_until({trigger(), reasoning_->open, reasoning_->open_token, reasoning_->close})
            : input_.read_until({trigger(), shortcut()});
    put(Kind::content, text);
    if (marker.empty()) return false;
    if (framed) {
      skip_frame(marker.size());
      return go(State::header);
    }
    if (marker == trigger() || marker == shortcut()) return start_calls();
    // Reasoning recurs, or one of its markers stands alone.
    const bool reasons = marker == reasoning_->open;
    if (extracts_ && !reasons) {
      input_.at += marker.size();
      return true;
    }
    if (extracts_) content_gap_ = gap_;
    pass_frame(marker.size());
    if (extracts_ && !reply_.reasoning.empty()) gap_ = "\n\n";
    return go(reasons ? State::reasoning : State::content);
  }

  bool start_calls() {
    run_start_ = input_.at;
    reader_->begin(false);
    return go(State::calls);
  }

  bool read_calls() {
    const bool over = reader_->read();
    for (const ReplyDelta& delta : reader_->take_deltas()) emit(delta);
    if (!over) return false;
    if (reasoning_ == &channels) return go(State::header);
    if (input_.at == run_start_) ++input_.at;  // or the same marker would be found again
    put(Kind::content, reader_->rejected());
    return go(State::content);
  }

  bool go(State state) {
    state_ = state;
    return true;
  }

  bool has_structural_markers() const { return reasoning_ != nullptr && !reasoning_->open_token.empty(); }
  bool may_call() const { return reader_ && (parallel_ || reply_.calls.empty()); }
  std::string_view trigger() const { return may_call() ? calls_->trigger : ""; }
  std::string_view shortcut() const { return may_call() ? calls_->shortcut : ""; }

  // Reads past markers. The white space round them goes with them.
  void skip_frame(size_t bytes) {
    if (extracts_) {
      gap_.clear();
      strips_ = true;
    }
    input_.at += bytes;
  }

  // The same for reasoning markers, which stay in the content unless the reasoning is extracted.
  void pass_frame(size_t bytes) {
    if (!extracts_) put(Kind::content, input_.rest().substr(0, bytes));
    skip_frame(bytes);
  }

  void put(Kind kind, std::string_view text) {
    if (!extracts_) kind = Kind::content;
    if (strips_) text = trim_start(text, kind == Kind::reasoning ? white_space : "\r\n");
    if (text.empty()) return;
    strips_ = false;
    const bool marker_may_follow = kind == Kind::reasoning || reader_;
    const std::string_view shown = marker_may_follow ? trim_end(text) : text;
    if (!shown.empty()) emit({kind, std::exchange(gap_, {}).append(shown), {}});
    gap_ += text.substr(shown.size());
  }

  void emit(const ReplyDelta& delta) {
    if (delta.text.empty() || (delta.kind == Kind::reasoning && discards_reasoning_)) return;
    if (delta.kind == Kind::call) {
      reply_.calls.push_back({delta.id, delta.text, {}});
    } else if (delta.kind == Kind::arguments) {
      reply_.calls.back().arguments += delta.text;
    } else {
      (delta.kind == Kind::reasoning ? reply_.reasoning : reply_.content) += delta.text;
    }
    if (delta.kind != Kind::call && !deltas_.empty() && deltas_.back().kind == delta.kind) {
      deltas_.back().text += delta.text;
    } else {
      deltas_.push_back(delta);
    }
  }

  const ReasoningSyntax* reasoning_;
  const CallSyntax* calls_;
  bool extracts_, discards_reasoning_, parallel_, constrained_;

  ArrivingText input_;
  std::unique_ptr<CallReader> reader_;  // if calls are allowed
  State state_ = State::content;
  size_t run_start_ = 0;     // of the calls being read
  size_t searched_ = 0;      // the reasoning does not close before this
  bool strips_ = false;      // no text has come since a marker
  std::string gap_;          // white space, shown only if more text follows
  std::string content_gap_;  // the content's `gap_`, while reasoning interrupts it

  Reply reply_;
  std::vector<ReplyDelta> deltas_;
};

ReplyParser::ReplyParser(const ReplyFormat& format, const ReplyRules& rules)
    : machine_(std::make_unique<Machine>(format, rules)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyDelta> ReplyParser::push(std::string_view text) {
  return machine_->push(text);
}

std::vector<ReplyDelta> ReplyParser::finish() {
  return machine_->finish();
}

const Reply& ReplyParser::reply() const {
  return machine_->reply();
}

bool ReplyParser::has_incomplete_call() const {
  return machine_->has_incomplete_call();
}

}  // namespace ochre
