#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdio>
#include <string>
#include <vector>

namespace ochre::cli {

// Prints bench records as they arrive. A record holds llama-bench's JSON fields, in its order, and then ochre's own.
class BenchReport {
 public:
  static constexpr const char* formats = "md csv json jsonl sql";

  // `settings` are the fields that get a column of their own in Markdown.
  BenchReport(std::string format, std::FILE* stream, std::vector<std::string> settings);

  void add(const nlohmann::ordered_json& record);
  void finish();

 private:
  std::string markdown(const nlohmann::ordered_json& record) const;
  std::string csv(const nlohmann::ordered_json& record) const;
  std::string sql(const nlohmann::ordered_json& record) const;

  std::string format_;
  std::FILE* stream_;
  std::vector<std::string> settings_;
  std::string profiles_;  // in Markdown they follow the table
  bool first_ = true;
};

}  // namespace ochre::cli
