#include <algorithm>
#include <thread>

#include "base/screen.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/monitor_view.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

using Clock = std::chrono::steady_clock;

Json to_json(const system::CardStatus& card) {
  constexpr const char* activities[] = {"awake", "resting", "asleep"};
  const system::Readings& now = card.readings;
  Json json = {{"pci_address", or_null(card.pci_address)},
               {"vendor", vendor_name(card.vendor)},
               {"name", card.name},
               {"integrated", card.integrated},
               {"state", activities[static_cast<int>(now.activity)]},
               {"problem", or_null(card.problem)},
               {"load_percent", or_null(now.load_percent)},
               {"memory_used_bytes", or_null(now.used_bytes)},
               {"memory_total_bytes", or_null(now.total_bytes)},
               {"host_used_bytes", or_null(now.host_used_bytes)},
               {"host_total_bytes", or_null(now.host_total_bytes)}};
  for (const system::Temperature& sensor : now.temperatures()) {
    json[std::format("{}_celsius", sensor.place)] = or_null(sensor.celsius);
    json[std::format("{}_critical_celsius", sensor.place)] = or_null(sensor.critical);
  }
  json["power_watts"] = or_null(now.watts);
  json["power_limit_watts"] = or_null(now.limit_watts);
  json["core_mhz"] = or_null(now.core_mhz);
  json["memory_mhz"] = or_null(now.memory_mhz);
  json["throttling"] = or_null(now.throttling);
  json["processes"] = Json::array();
  for (const system::Holder& holder : card.holders) {
    json["processes"].push_back({{"pid", holder.pid},
                                 {"name", or_null(holder.name)},
                                 {"card_bytes", or_null(holder.card_bytes)},
                                 {"host_bytes", or_null(holder.host_bytes)},
                                 {"evicted_bytes", or_null(holder.evicted_bytes)}});
  }
  return json;
}

void print_json(std::span<const system::CardStatus> cards) {
  const std::chrono::duration<double> time = std::chrono::system_clock::now().time_since_epoch();
  Json json = {{"version", 1}, {"time", time.count()}, {"gpus", Json::array()}};
  for (const system::CardStatus& card : cards) json["gpus"].push_back(to_json(card));
  print("{}\n", json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void print_text(std::vector<system::CardStatus> cards) {
  MonitorView view;
  view.add(std::move(cards));
  for (const std::string& line : view.lines({})) print("{}\n", line);
}

// Returns the first line that it shows, which is `first` if there are enough.
int draw(Screen& screen, const MonitorView& view, int first) {
  const Screen::Size size = screen.size();
  const std::vector<std::string> all = view.lines({size.columns, true, Screen::has_unicode()});
  const auto count = static_cast<int>(all.size());
  const int room = std::max(size.rows - 1, 1);
  first = std::clamp(first, 0, std::max(count - room, 0));
  const int end = std::min(first + room, count);
  std::vector<std::string> lines(all.begin() + first, all.begin() + end);
  lines.resize(room);
  const std::string scrolling = std::format("   arrows scroll: lines {}-{} of {}", first + 1, end, count);
  lines.push_back(
      std::format("\x1b[7m{:{}.{}}\x1b[m", " q quits" + (count > room ? scrolling : ""), size.columns, size.columns));
  screen.show(lines);
  return first;
}

void show_live(system::Sensors& sensors, Clock::duration interval) {
  using enum Screen::Event;
  Screen screen;
  MonitorView view;
  Clock::time_point due;
  int first = 0;
  for (Screen::Event event = timeout; event != quit; event = screen.wait(due)) {
    if (Clock::now() >= due) {
      due = Clock::now() + interval;
      view.add(sensors.survey());
    }
    const int step = event == page_up || event == page_down ? screen.size().rows - 1 : 1;
    first += event == up || event == page_up ? -step : event == down || event == page_down ? step : 0;
    first = draw(screen, view, first);
  }
}

}  // namespace

void monitor_command(Arguments arguments) {
  bool once = false;
  bool json = false;
  std::chrono::duration<double> interval(1);
  Flags flags("monitor [--once] [--json] [FLAGS]",
              "Shows each GPU's load, memory, temperatures, power and clocks, and the processes that hold its memory.\n"
              "In a terminal the view is live, and q leaves it. Elsewhere each reading is printed as plain text.");
  flags.add_switch("--once", "Print one reading, and exit", once);
  flags.add_switch("--json", "Print each reading as one line of JSON", json);
  flags.add("-i --interval SECONDS", "Between readings (1)",
            [&](const std::string& text) { interval = decltype(interval)(to_real(text, 0.05, 3600)); });
  flags.parse(arguments);

  system::Sensors sensors(system_root());
  if (!once && !json && Screen::is_available())
    return show_live(sensors, std::chrono::duration_cast<Clock::duration>(interval));
  for (;;) {
    json ? print_json(sensors.survey()) : print_text(sensors.survey());
    if (once) return;
    if (!json) print("\n");
    std::this_thread::sleep_for(interval);
  }
}

}  // namespace ochre::cli
