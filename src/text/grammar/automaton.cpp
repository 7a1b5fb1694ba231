#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "text/grammar/network.h"
#include "text/grammar/regex.h"
#include "text/grammar/rule_book.h"

namespace ochre::gbnf {
namespace {

constexpr size_t max_states = 10'000;
constexpr size_t max_counting_states = 4096;
constexpr int64_t max_work_of_one = 2'000'000;
constexpr int max_depth = 200;

[[noreturn]] void too_complex() {
  throw Unenforceable("the pattern needs too many states");
}

void spend(int64_t& work, size_t steps) {
  work += static_cast<int64_t>(steps);
  if (work > max_pattern_work) throw Unenforceable("the patterns of this request need too many states in all");
}

// Drops the states from which nothing is accepted.
Automaton trimmed(Automaton automaton) {
  std::vector<Automaton::State>& states = automaton.states;
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> open, numbers(states.size(), -1);
  for (size_t from = 0; from < states.size(); ++from) {
    if (states[from].accepts) open.push_back(from);
    for (const Automaton::Edge& edge : states[from].edges) sources[edge.to].push_back(from);
  }
  while (!open.empty()) {
    const int at = open.back();
    open.pop_back();
    if (std::exchange(numbers[at], 0) < 0) open.insert(open.end(), sources[at].begin(), sources[at].end());
  }
  std::vector<Automaton::State> kept;
  for (size_t at = 0; at < states.size(); ++at) {
    if (numbers[at] < 0) continue;
    numbers[at] = kept.size();
    kept.push_back(std::move(states[at]));
  }
  for (Automaton::State& state : kept) {
    for (Automaton::Edge& edge : state.edges) edge.to = numbers[edge.to];
    std::erase_if(state.edges, [](const Automaton::Edge& edge) { return edge.to < 0; });
  }
  states = std::move(kept);
  return automaton;
}

// What the rest of a text must satisfy, as a formula over the nodes of a regular expression. Reading a character turns
// one formula into the next, and each distinct formula is a state. Negation and conjunction give look-aheads for free.
class Formulas {
 public:
  using Id = int;
  static constexpr Id nothing = 0, anything = 1, end = 2;

  Formulas(const Regex& regex, int64_t& work) : regex_(regex), work_(work), last_step_(work + max_work_of_one) {}

  Id of_node(int start, bool at_start, int depth = 0) {
    if (depth > max_depth) too_complex();
    const auto [known, fresh] = of_node_.try_emplace({start, at_start}, unfinished);
    if (!fresh && known->second == unfinished) throw Unenforceable("the pattern repeats an anchor or a look-ahead");
    if (!fresh) return known->second;
    std::vector<Id> choices;
    std::unordered_set<int> seen;
    for (std::vector<int> open = {start}; !open.empty();) {
      const int at = open.back();
      open.pop_back();
      step(2);
      if (!seen.insert(at).second) continue;
      const Regex::Node& node = regex_.nodes[at];
      switch (node.kind) {
        case Regex::Kind::match:
          choices.push_back(anything);
          break;
        case Regex::Kind::fork:
          open.push_back(node.operand);
          [[fallthrough]];
        case Regex::Kind::jump:
          open.push_back(node.next);
          break;
        case Regex::Kind::at_start:
          if (at_start) open.push_back(node.next);
          break;
        case Regex::Kind::characters:
          choices.push_back(intern(Kind::node, {at}, false));
          break;
        case Regex::Kind::at_end:
          if (formulas_[of_node(node.next, at_start, depth + 1)].accepts) choices.push_back(end);
          break;
        case Regex::Kind::ahead:
        case Regex::Kind::not_ahead: {
          const Id ahead = of_node(node.operand, at_start, depth + 1), rest = of_node(node.next, at_start, depth + 1);
          choices.push_back(all_of({node.kind == Regex::Kind::ahead ? ahead : negation(ahead), rest}));
        }
      }
    }
    return known->second = join(Kind::any_of, choices);
  }

  Id all_of(const std::vector<Id>& parts) { return join(Kind::all_of, parts); }

  Id negation(Id id) {
    if (id == nothing || id == anything) return id == nothing ? anything : nothing;
    if (formulas_[id].kind == Kind::negation) return formulas_[id].parts[0];
    return intern(Kind::negation, {id}, !formulas_[id].accepts);
  }

  bool accepts(Id id) const { return formulas_[id].accepts; }

  // For each formula that can follow, the characters that lead to it.
  std::map<Id, Characters> moves(Id id) {
    std::vector<char32_t> cuts = {0, last_code + 1};
    gather_cuts(id, cuts, 0);
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    std::map<Id, Characters> found;
    for (size_t i = 0; i + 1 < cuts.size(); ++i) found[after(id, cuts[i])].emplace_back(cuts[i], cuts[i + 1] - 1);
    found.erase(nothing);
    return found;
  }

 private:
  enum class Kind : uint8_t { constant, node, negation, any_of, all_of };
  struct Formula {
    Kind kind;
    std::vector<Id> parts;  // or the node
    bool accepts;           // the empty text
  };
  static constexpr Id unfinished = -1;

  void step(size_t steps) {
    spend(work_, steps);
    if (work_ > last_step_) too_complex();
  }

  Id intern(Kind kind, const std::vector<Id>& parts, bool accepts) {
    step(4 + parts.size());
    const auto [known, fresh] = ids_.try_emplace({kind, parts}, formulas_.size());
    if (fresh) formulas_.push_back({kind, parts, accepts});
    return known->second;
  }

  Id join(Kind kind, const std::vector<Id>& parts) {
    const Id neutral = kind == Kind::any_of ? nothing : anything, decisive = negation(neutral);
    std::vector<Id> flat;
    for (const Id part : parts) {
      if (part == decisive) return decisive;
      if (formulas_[part].kind == kind) {
        step(formulas_[part].parts.size());
        flat.insert(flat.end(), formulas_[part].parts.begin(), formulas_[part].parts.end());
      } else if (part != neutral) {
        flat.push_back(part);
      }
    }
    std::ranges::sort(flat);
    flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
    if (flat.size() <= 1) return flat.empty() ? neutral : flat[0];
    const size_t accepting = std::ranges::count_if(flat, [&](Id part) { return accepts(part); });
    return intern(kind, flat, kind == Kind::any_of ? accepting > 0 : accepting == flat.size());
  }

  void gather_cuts(Id id, std::vector<char32_t>& cuts, int depth) {
    if (depth > max_depth) too_complex();
    const Formula& formula = formulas_[id];
    step(1);
    if (formula.kind != Kind::node) {
      for (const Id part : formula.parts) gather_cuts(part, cuts, depth + 1);
      return;
    }
    const Characters& set = regex_.sets[regex_.nodes[formula.parts[0]].operand];
    step(set.size());
    for (const auto& [first, last] : set) cuts.insert(cuts.end(), {first, last + 1});
  }

  Id after(Id id, char32_t code) {
    step(1);
    const Kind kind = formulas_[id].kind;
    if (kind == Kind::constant) return id == anything ? anything : nothing;
    if (kind == Kind::node) {
      const Regex::Node& node = regex_.nodes[formulas_[id].parts[0]];
      return contains(regex_.sets[node.operand], code) ? of_node(node.next, false) : nothing;
    }
    std::vector<Id> parts = formulas_[id].parts;
    for (Id& part : parts) part = after(part, code);
    return kind == Kind::negation ? negation(parts[0]) : join(kind, parts);
  }

  const Regex& regex_;
  int64_t& work_;
  int64_t last_step_;
  std::vector<Formula> formulas_ = {
      {Kind::constant, {}, false}, {Kind::constant, {}, true}, {Kind::constant, {}, true}};
  std::map<std::pair<Kind, std::vector<Id>>, Id> ids_;
  std::map<std::pair<int, bool>, Id> of_node_;
};

}  // namespace

Automaton Automaton::of(std::span<const Pattern> patterns, int64_t& work) {
  Regex regex;
  Formulas formulas(regex, work);
  std::vector<Formulas::Id> demands;
  for (const Pattern& pattern : patterns) {
    const size_t before = regex.nodes.size();
    spend(work, pattern.text.size());
    int start = 0;
    try {
      start = regex.add_search(pattern.text);
    } catch (const Unenforceable&) {
      work += static_cast<int64_t>(regex.nodes.size());
      throw;
    }
    spend(work, regex.nodes.size() - before);
    const Formulas::Id found = formulas.of_node(start, true);
    demands.push_back(pattern.negated ? formulas.negation(found) : found);
  }

  Automaton automaton;
  std::vector<Formulas::Id> queue = {formulas.all_of(demands)};
  std::unordered_map<Formulas::Id, int> numbers = {{queue[0], 0}};
  std::map<Characters, int> set_numbers;
  for (size_t at = 0; at < queue.size(); ++at) {
    if (queue.size() > max_states) too_complex();
    State state = {formulas.accepts(queue[at])};
    for (auto& [next, ranges] : formulas.moves(queue[at])) {
      const Characters set = normalized(std::move(ranges));
      if (set.empty()) continue;
      if (set_numbers.try_emplace(set, automaton.sets.size()).second) automaton.sets.push_back(set);
      if (numbers.try_emplace(next, queue.size()).second) queue.push_back(next);
      state.edges.push_back({set_numbers[set], numbers[next]});
    }
    automaton.states.push_back(std::move(state));
  }
  return trimmed(std::move(automaton));
}

Automaton Automaton::with_length(uint32_t min, uint32_t max, int64_t& work) const {
  if (states.empty() || (min == 0 && max == unbounded)) return *this;
  Automaton counting = {.sets = sets};
  std::vector<std::pair<int, uint32_t>> queue = {{0, 0}};  // a state and a length, the shortest first
  std::map<std::pair<int, uint32_t>, int> numbers = {{queue[0], 0}};
  const size_t room = max_counting_states + 2 * states.size();
  for (size_t at = 0; at < queue.size(); ++at) {
    const auto [from, length] = queue[at];
    State state = {states[from].accepts && length >= min};
    for (const Edge& edge : states[from].edges) {
      spend(work, 8);
      const std::pair next(edge.to, max == unbounded ? std::min(length + 1, min) : length + 1);
      if (length == max || (queue.size() >= room && !numbers.contains(next))) continue;
      if (numbers.try_emplace(next, queue.size()).second) queue.push_back(next);
      state.edges.push_back({edge.set, numbers[next]});
    }
    counting.states.push_back(std::move(state));
  }
  counting = trimmed(std::move(counting));
  if (counting.states.empty() && queue.size() >= room)
    throw Unenforceable("the pattern and the length need too many states");
  return counting;
}

bool Automaton::accepts(std::string_view text) const {
  if (states.empty()) return false;
  const State* state = states.data();
  for (const char32_t code : code_points(text)) {
    const auto edge = std::ranges::find_if(state->edges, [&](const Edge& e) { return contains(sets[e.set], code); });
    if (edge == state->edges.end()) return false;
    state = &states[edge->to];
  }
  return state->accepts;
}

}  // namespace ochre::gbnf
