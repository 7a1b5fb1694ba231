#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "system/sensors.h"

namespace ochre::cli {

struct ViewStyle {
  int columns = 80;
  bool is_live = false;  // with graphs and colours, and no line longer than `columns`
  bool has_unicode = false;
};

// Lays out the cards as lines of text, and keeps their history for the graphs.
class MonitorView {
 public:
  void add(std::vector<system::CardStatus> cards);
  std::vector<std::string> lines(const ViewStyle& style) const;

 private:
  std::vector<system::CardStatus> cards_;
  std::map<std::string, std::deque<system::Readings>> histories_;  // by address and name, the newest last
};

}  // namespace ochre::cli
