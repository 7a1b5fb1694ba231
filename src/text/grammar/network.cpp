#include "text/grammar/network.h"

#include <algorithm>
#include <numeric>

namespace ochre::gbnf {
namespace {

using Kind = Network::Kind;

// Grammars may chain a great many rules, so nothing here recurses.

// For each vertex of a graph, those that have an edge to it.
class Sources {
 public:
  using Edges = std::vector<std::pair<uint32_t, uint32_t>>;

  Sources(size_t vertices, const Edges& edges) : starts_(vertices + 1), sources_(edges.size()) {
    for (const auto& [from, to] : edges) ++starts_[to];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (const auto& [from, to] : edges) sources_[--starts_[to]] = from;
  }

  std::span<const uint32_t> of(uint32_t vertex) const {
    return std::span(sources_).subspan(starts_[vertex], starts_[vertex + 1] - starts_[vertex]);
  }

 private:
  std::vector<uint32_t> starts_, sources_;
};

// A member_set node needs `next` and its required members. Its member_choice node stands for the further members that
// min_count demands.
void add_member_edges(const Network& network, const Network::MemberSet& set, Sources::Edges& edges,
                      std::vector<int>& missing) {
  using Occurrence = Network::MemberSet::Occurrence;
  int further_count = static_cast<int>(set.min_count - std::min(set.min_count, set.required_count));
  for (const auto& [rule, occurrence] : set.members) {
    edges.emplace_back(occurrence == Occurrence::required ? set.node : set.get_choice_node(),
                       network.rules[rule].entry);
    if (occurrence == Occurrence::repeatable) further_count = std::min(further_count, 1);
  }
  if (further_count > 0) edges.emplace_back(set.node, set.get_choice_node());
  missing[set.get_choice_node()] = further_count;
  missing[set.node] = 1 + static_cast<int>(set.required_count) + (further_count > 0 ? 1 : 0);
}

// These nodes never lead to the end of their rule by `next`, and live as long as the node that refers to them.
bool is_auxiliary(Kind kind) {
  return kind == Kind::member_choice || kind == Kind::member_end || kind == Kind::guard;
}

// The nodes from which some text, or else the empty text, leads to the end of their rule.
std::vector<bool> reach_the_end(const Network& network, bool reading) {
  Sources::Edges edges;
  std::vector<int> missing(network.nodes.size(), 1);
  for (uint32_t at = Network::dead_node + 1; at < network.nodes.size(); ++at) {
    const Network::Node& node = network.nodes[at];
    if (is_auxiliary(node.kind) || (!reading && (node.kind == Kind::bytes || node.kind == Kind::token))) continue;
    if (node.kind == Kind::member_set) add_member_edges(network, network.member_sets[node.operand], edges, missing);
    edges.emplace_back(at, node.next);
    if (node.kind == Kind::fork) edges.emplace_back(at, node.operand);
    if (node.kind == Kind::call || (node.kind == Kind::repeat && node.min > 0)) {
      edges.emplace_back(at, network.rules[node.operand].entry);
      missing[at] = 2;
    }
  }
  const Sources sources(network.nodes.size(), edges);
  std::vector<bool> reached(network.nodes.size());
  for (std::vector<uint32_t> open = {Network::leave_node}; !open.empty();) {
    const uint32_t at = open.back();
    open.pop_back();
    reached[at] = true;
    for (const uint32_t source : sources.of(at)) {
      if (--missing[source] == 0) open.push_back(source);
    }
  }
  return reached;
}

// The pairs of a rule and one that it can call before it has read anything.
Sources::Edges left_calls(const Network& network) {
  Sources::Edges calls;
  std::vector<bool> seen(network.nodes.size());  // rules share no node that leads anywhere
  std::vector<uint32_t> open;
  for (uint32_t rule = 0; rule < network.rules.size(); ++rule) {
    for (open = {network.rules[rule].entry}; !open.empty();) {
      const uint32_t at = open.back();
      open.pop_back();
      if (seen[at]) continue;
      seen[at] = true;
      const Network::Node& node = network.nodes[at];
      if (node.kind == Kind::fork) open.push_back(node.operand);
      if (node.kind == Kind::fork || node.kind == Kind::jump || node.kind == Kind::key_event) open.push_back(node.next);
      if (node.kind == Kind::member_set) {
        const Network::MemberSet& set = network.member_sets[node.operand];
        calls.emplace_back(rule, set.prefix_rule);
        if (network.rules[set.prefix_rule].nullable) {
          for (const auto& member : set.members) calls.emplace_back(rule, member.rule);
        }
        if (set.may_be_empty()) open.push_back(node.next);
      }
      if (node.kind != Kind::call && node.kind != Kind::repeat) continue;
      calls.emplace_back(rule, node.operand);
      if (network.rules[node.operand].nullable || (node.kind == Kind::repeat && node.min == 0)) {
        open.push_back(node.next);
      }
    }
  }
  return calls;
}

// Returns a cycle if there is no such order.
std::vector<uint32_t> rank_rules(Network& network) {
  const size_t count = network.rules.size();
  const Sources::Edges calls = left_calls(network);
  const Sources callers(count, calls);
  std::vector<uint32_t> waiting(count), order;
  for (const auto& [caller, callee] : calls) ++waiting[caller];
  for (uint32_t rule = 0; rule < count; ++rule) {
    if (waiting[rule] == 0) order.push_back(rule);
  }
  for (uint32_t rank = 0; rank < order.size(); ++rank) {
    network.rules[order[rank]].rank = rank;
    for (const uint32_t caller : callers.of(order[rank])) {
      if (--waiting[caller] == 0) order.push_back(caller);
    }
  }
  if (order.size() == count) return {};

  // Each rule that is left calls another such, so following the calls for long enough ends in a cycle.
  std::vector<uint32_t> callee_of(count);
  uint32_t rule = 0;
  for (const auto& [caller, callee] : calls) {
    if (waiting[callee] > 0) callee_of[caller] = rule = callee;
  }
  for (size_t step = 0; step < count; ++step) rule = callee_of[rule];
  std::vector<uint32_t> cycle = {rule};
  while (callee_of[cycle.back()] != rule) cycle.push_back(callee_of[cycle.back()]);
  return cycle;
}

// Every loop holds a fork, so a chain of jumps ends.
void skip_jumps(std::vector<Network::Node>& nodes, uint32_t& edge) {
  uint32_t target = edge;
  while (nodes[target].kind == Kind::jump) target = nodes[target].next;
  for (uint32_t at = std::exchange(edge, target); at != target;) at = std::exchange(nodes[at].next, target);
}

}  // namespace

std::vector<uint32_t> Network::link() {
  const std::vector<bool> nullable = reach_the_end(*this, false);
  for (Rule& rule : rules) rule.nullable = nullable[rule.entry];
  if (std::vector<uint32_t> cycle = rank_rules(*this); !cycle.empty()) return cycle;

  const std::vector<bool> alive = reach_the_end(*this, true);
  for (uint32_t at = dead_node + 1; at < nodes.size(); ++at) {
    if (!alive[at] && !is_auxiliary(nodes[at].kind)) nodes[at].kind = Kind::dead;
  }
  for (Node& node : nodes) {
    skip_jumps(nodes, node.next);
    if (node.kind == Kind::fork) skip_jumps(nodes, node.operand);
    if (node.kind == Kind::repeat && rules[node.operand].nullable) node.min = 0;  // empty rounds need no counting
  }
  for (Rule& rule : rules) skip_jumps(nodes, rule.entry);
  return {};
}

}  // namespace ochre::gbnf
