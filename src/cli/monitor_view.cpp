#include "cli/monitor_view.h"

#include <algorithm>
#include <cmath>

#include "cli/sensor_text.h"

namespace ochre::cli {
namespace {

using system::Readings;
using History = std::deque<Readings>;

constexpr size_t longest_graph = 120;
constexpr int label_columns = 12;
constexpr int value_columns = 17;
constexpr int least_cell_columns = 39;

// The codes that select them.
enum class Ink : uint8_t { plain = 0, bold = 1, faint = 2, red = 31, yellow = 33, cyan = 36 };

// One line, which is cut at the edge of a live view.
class Line {
 public:
  explicit Line(const ViewStyle& style) : style_(style) {}

  // Names come from outside. Only printable ASCII is sure to take one column, and to command nothing.
  Line& add(std::string words, Ink ink = Ink::plain) {
    std::ranges::replace_if(words, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
    if (style_.is_live) words.resize(std::min<size_t>(words.size(), style_.columns - column_));
    return put(words, static_cast<int>(words.size()), ink);
  }
  Line& pad_to(int column) { return add(std::string(std::max(column - column_, 0), ' ')); }
  Line& put(std::string_view text, int columns, Ink ink) {
    text_ += style_.is_live && ink != Ink::plain ? std::format("\x1b[{}m{}\x1b[m", static_cast<int>(ink), text)
                                                 : std::string(text);
    column_ += columns;
    return *this;
  }
  const std::string& text() const { return text_; }

 private:
  const ViewStyle& style_;
  std::string text_;
  int column_ = 0;
};

struct Gauge {
  std::string_view label;
  std::string text;
  std::optional<double> value;
  std::optional<double> top;  // of the graph; empty: the highest value so far
  Ink ink = Ink::plain;
};

Gauge memory_gauge(std::string_view label, std::optional<uint64_t> used, std::optional<uint64_t> total) {
  if (!used || !total) return {label, bytes_text(used), used};
  const bool is_small = *total < 1 << 30;
  const double unit = is_small ? 1 << 20 : 1 << 30;
  const int digits = is_small ? 0 : 1;
  return {label,
          std::format("{:.{}f} / {:.{}f} {}", *used / unit, digits, *total / unit, digits, is_small ? "MiB" : "GiB"),
          used, total};
}

Gauge temperature_gauge(std::string_view label, const system::Temperature& sensor) {
  const double critical = sensor.critical.value_or(100);
  const Ink ink = sensor.celsius >= critical - 5    ? Ink::red
                  : sensor.celsius >= critical - 15 ? Ink::yellow
                                                    : Ink::plain;
  return {label, amount_text(sensor.celsius, "C"), sensor.celsius, critical, ink};
}

// In two columns of five, where there is room. The last has no graph.
std::array<Gauge, 10> gauges_of(const Readings& now) {
  const std::string power = now.watts && now.limit_watts
                                ? std::format("{:.0f} / {:.0f} W", *now.watts, *now.limit_watts)
                                : amount_text(now.watts, "W");
  return {{{"load", amount_text(now.load_percent, "%"), now.load_percent, 100},
           memory_gauge("memory", now.used_bytes, now.total_bytes),
           memory_gauge("host (GTT)", now.host_used_bytes, now.host_total_bytes),
           {"core clock", amount_text(now.core_mhz, "MHz"), now.core_mhz},
           {"mem clock", amount_text(now.memory_mhz, "MHz"), now.memory_mhz},
           temperature_gauge("edge", now.edge),
           temperature_gauge("junction", now.junction),
           temperature_gauge("mem temp", now.memory),
           {"power", power, now.watts, now.limit_watts},
           {.label = "throttling",
            .text = throttling_text(now),
            .ink = now.throttling && !now.throttling->empty() ? Ink::yellow : Ink::plain}}};
}

// The newest value is at the right. An unknown one leaves a gap, and zero is the lowest bar.
std::string graph(std::span<const std::optional<double>> values, std::optional<double> top, bool has_unicode) {
  constexpr std::string_view bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};  // a full block would touch the line above
  constexpr std::string_view marks = "_.-=+*#";
  const double scale = std::max(top ? *top : std::ranges::max(values).value_or(0), 1e-9);
  std::string text;
  for (const std::optional<double> value : values) {
    const auto level = std::lround(std::clamp(value.value_or(0) / scale, 0.0, 1.0) * (marks.size() - 1));
    text += !value ? " " : has_unicode ? bars[level] : marks.substr(level, 1);
  }
  return text;
}

void add_gauges(const History& history, const ViewStyle& style, std::vector<std::string>& lines) {
  std::vector<std::array<Gauge, 10>> past;
  for (const Readings& readings : history) past.push_back(gauges_of(readings));
  const int across = style.columns >= 2 * least_cell_columns ? 2 : 1;
  const int down = static_cast<int>(past.back().size()) / across;
  const int cell = style.columns / across;
  const int length = style.is_live ? std::min<int>(cell - 2 - label_columns - value_columns, longest_graph) : 0;
  for (int row = 0; row < down; ++row) {
    Line line(style);
    for (int column = 0; column < across; ++column) {
      const int index = column * down + row;
      const Gauge& gauge = past.back()[index];
      const int start = column * cell + 2;
      line.pad_to(start).add(std::string(gauge.label)).pad_to(start + label_columns - 1);
      line.add(gauge.text, gauge.text == "unknown" ? Ink::faint : gauge.ink);
      if (length < 4 || gauge.label == "throttling") continue;
      std::vector<std::optional<double>> values(length);
      for (int age = 0; age < std::min<int>(length, past.size()); ++age)
        values.rbegin()[age] = past.rbegin()[age][index].value;
      line.pad_to(start + label_columns + value_columns)
          .put(graph(values, gauge.top, style.has_unicode), length, Ink::cyan);
    }
    lines.push_back(line.text());
  }
}

void add_holders(std::span<const system::Holder> holders, const ViewStyle& style, std::vector<std::string>& lines) {
  const bool is_wide = style.columns >= 60;
  const auto row = [&](const std::string& pid, const std::string& on_card, const std::string& on_host) {
    return std::format("  {:>7} {:>11}{}  ", pid, on_card, is_wide ? std::format(" {:>11}", on_host) : "");
  };
  if (!holders.empty())
    lines.push_back(Line(style).add(row("PID", "on card", "on host") + "process", Ink::faint).text());
  for (const system::Holder& holder : holders) {
    Line line(style);
    line.add(row(std::to_string(holder.pid), bytes_text(holder.card_bytes), bytes_text(holder.host_bytes)));
    line.add(holder.name.value_or("unknown"));
    if (holder.evicted_bytes > 0)
      line.add(std::format("  {} moved to the host", bytes_text(holder.evicted_bytes)), Ink::red);
    lines.push_back(line.text());
  }
}

std::string title(const system::CardStatus& card, const ViewStyle& style) {
  Line line(style);
  line.add(std::format("{}  {}", card.pci_address.empty() ? "unknown" : card.pci_address, card.name), Ink::bold);
  if (card.integrated) line.add("  integrated");
  if (card.readings.activity == system::Activity::asleep) line.add("  asleep", Ink::yellow);
  if (card.readings.activity == system::Activity::resting) line.add("  idle, left to fall asleep", Ink::yellow);
  return line.text();
}

}  // namespace

void MonitorView::add(std::vector<system::CardStatus> cards) {
  cards_ = std::move(cards);
  for (const system::CardStatus& card : cards_) {
    History& history = histories_[card.pci_address + card.name];
    history.push_back(card.readings);
    if (history.size() > longest_graph) history.pop_front();
  }
}

std::vector<std::string> MonitorView::lines(const ViewStyle& style) const {
  if (cards_.empty()) return {Line(style).add("No GPU was found; see `ochre doctor`.").text()};
  std::vector<std::string> lines;
  for (const system::CardStatus& card : cards_) {
    if (!lines.empty()) lines.emplace_back();
    lines.push_back(title(card, style));
    if (!card.problem.empty()) lines.push_back(Line(style).add("  " + card.problem, Ink::yellow).text());
    add_gauges(histories_.at(card.pci_address + card.name), style, lines);
    add_holders(card.holders, style, lines);
  }
  return lines;
}

}  // namespace ochre::cli
