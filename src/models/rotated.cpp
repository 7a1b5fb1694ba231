#include "models/rotated.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "base/error.h"

namespace ochre {
namespace {

constexpr std::string_view prefix = "prism.hadamard.";

std::string key(std::string_view name) {
  return std::format("{}{}", prefix, name);
}

class Rotator {
 public:
  Rotator(const gguf::File& file, Plan& plan) : file_(file), plan_(plan) {
    const gguf::Metadata& metadata = file.metadata;
    const int64_t version = metadata.integer(key("version"));
    if (version != 1 && version != 2) refuse(std::format("version {}", version));
    for (const auto& [name, known] :
         {std::pair("transform", "normalized-sylvester-walsh-hadamard"), {"axis", "input-last-dimension"}}) {
      if (metadata.text(key(name)) != known) refuse(std::format("the {} '{}'", name, metadata.text(key(name))));
    }
    const auto block = static_cast<uint64_t>(metadata.integer(key("block_size")));
    if (!std::has_single_bit(block) || block > Hadamard::largest_block) refuse(std::format("blocks of {}", block));
    block_ = static_cast<int>(block);
    rotated_ = names("weight_names");
    if (metadata.has(key("inverse_weight_names"))) inverse_ = names("inverse_weight_names");
    // Version 2 differs only in that the rotated embedding is the output matrix too.
    if (version == 2 && (!metadata.flag(key("tied_output"), false) || !inverse_.contains("token_embd.weight") ||
                         file.find("output.weight") != nullptr)) {
      refuse("version 2 but no rotated embedding that is tied to the output");
    }
    const std::string mode = metadata.text(key("sign_mode"));
    if (mode != "explicit" && mode != "identity") refuse(std::format("the sign mode '{}'", mode));
    has_signs_ = mode == "explicit";
    if (has_signs_) read_signs();
    // These two are read as one matrix, under one of their names.
    for (const std::string& name : rotated_) {
      if (name.ends_with("ssm_alpha.weight") || name.ends_with("ssm_beta.weight"))
        refuse(std::format("'{}' among them", name));
    }
  }

  // Each cut stays before all that its step has become.
  void rotate(std::vector<Step>& steps, std::span<int> cuts) {
    std::vector<int> starts;
    for (Step& step : steps) {
      starts.push_back(static_cast<int>(steps_.size()));
      std::visit([&](auto& each) { add(std::move(each)); }, step);
    }
    for (int& cut : cuts) cut = starts[cut];
    steps = std::exchange(steps_, {});
  }

 private:
  [[noreturn]] void refuse(const std::string& what) const {
    throw Error("{}: its weights are rotated (prism.hadamard) with {}, which ochre does not undo; use another file",
                file_.path.string(), what);
  }

  std::set<std::string> names(std::string_view list) const {
    const std::span<const std::string> found = file_.metadata.texts(key(list));
    std::set<std::string> unknown(found.begin(), found.end());
    for (const gguf::Tensor& tensor : file_.tensors) unknown.erase(tensor.name);
    if (!unknown.empty()) refuse(std::format("a tensor '{}' that it lacks", *unknown.begin()));
    return {found.begin(), found.end()};
  }

  void read_signs() {
    std::span<const int64_t> values = file_.metadata.integers(key("sign_values"));
    if (!std::ranges::all_of(values, [](int64_t sign) { return sign == 1 || sign == -1; }))
      refuse("signs other than 1 and -1");
    for (const int64_t width : file_.metadata.integers(key("sign_widths"))) {
      if (width <= 0 || width > std::ssize(values)) refuse("fewer signs than their widths");
      signs_[width].assign(values.begin(), values.begin() + width);
      values = values.subspan(width);
    }
    if (!values.empty()) refuse("more signs than their widths");
  }

  bool is_rotated(const Matrix& matrix) const { return rotated_.contains(matrix->name); }

  std::vector<float> get_signs(int width) const {
    if (width % block_ != 0) refuse(std::format("blocks of {} in rows of {}", block_, width));
    if (has_signs_ && !signs_.contains(width)) refuse(std::format("no signs for rows of {}", width));
    return has_signs_ ? signs_.at(width) : std::vector<float>(width, 1);
  }

  // Into a buffer that all rotations of that width share.
  Hadamard rotation_of(BufferId input, const Norm& norm) {
    const int width = plan_.widths[input];
    const auto [entry, is_new] = buffers_.try_emplace(width, static_cast<BufferId>(plan_.widths.size()));
    if (is_new) plan_.widths.push_back(width);
    return {input, norm, get_signs(width), block_, entry->second};
  }

  void add(Embed embed) {
    if (is_rotated(embed.table) || !inverse_.contains(embed.table->name)) return add<Embed>(std::move(embed));
    Hadamard undoing = rotation_of(embed.output, {});
    std::swap(undoing.input, undoing.output);
    undoing.undoes = true;
    embed.output = undoing.input;
    steps_.emplace_back(std::move(embed));
    steps_.emplace_back(std::move(undoing));
  }

  // A table that is undone after a lookup is, as an output matrix, one that was rotated.
  void add(Score score) {
    if (is_rotated(score.matrix) || inverse_.contains(score.matrix->name))
      score.input = std::get<Hadamard>(steps_.emplace_back(rotation_of(hidden_buffer, score.norm))).output;
    steps_.emplace_back(std::move(score));
  }

  // Joined parts are parted where some are rotated and some are not.
  void add(Project project) {
    const auto rotates = [&](const Project::Part& part) { return is_rotated(part.matrix); };
    if (std::ranges::none_of(project.parts, rotates)) return add<Project>(std::move(project));
    Hadamard rotation = rotation_of(project.input, project.norm);
    const auto* net = steps_.empty() ? nullptr : std::get_if<DeltaNet>(&steps_.back());
    if (net != nullptr && net->tiled && file_.metadata.flag(key("gdn_v_grouped"), false)) {
      rotation.turns = net->value_heads / net->key_heads;
      rotation.head_size = net->size;
    }
    const BufferId rotated = rotation.output;
    steps_.emplace_back(std::move(rotation));
    for (auto first = project.parts.begin(); first != project.parts.end();) {
      const auto end =
          std::find_if(first, project.parts.end(), [&](auto& part) { return rotates(part) != rotates(*first); });
      if (end != project.parts.end() && project.combine != Combine::join)
        refuse(std::format("only one of '{}' and '{}'", first->matrix->name, end->matrix->name));
      Project run = project;
      run.parts.assign(first, end);
      if (rotates(*first)) {
        run.input = rotated;
        run.norm = {};
      }
      steps_.emplace_back(std::move(run));
      for (; first != end; ++first) project.first_output += static_cast<int>(first->matrix->rows());
    }
  }

  void add(Experts experts) {
    const Matrix& gate = experts.gate.matrix;
    const Matrix& up = experts.up.matrix;
    if (is_rotated(gate) != is_rotated(up)) refuse(std::format("only one of '{}' and '{}'", gate->name, up->name));
    if (is_rotated(gate)) {
      experts.input = std::get<Hadamard>(steps_.emplace_back(rotation_of(experts.input, experts.norm))).output;
      experts.norm = {};
    }
    if (is_rotated(experts.down.matrix))
      experts.down_hadamard = {no_buffer, {}, get_signs(experts.inner_width()), block_, no_buffer};
    steps_.emplace_back(std::move(experts));
  }

  template <class Kind>
  void add(Kind step) {
    for (const Matrix& matrix : uses_of(steps_.emplace_back(std::move(step))).matrices) {
      if (is_rotated(matrix) || inverse_.contains(matrix->name)) refuse(std::format("'{}' among them", matrix->name));
    }
  }

  const gguf::File& file_;
  Plan& plan_;
  std::set<std::string> rotated_;
  std::set<std::string> inverse_;
  int block_ = 1;
  bool has_signs_ = false;
  std::map<int64_t, std::vector<float>> signs_;  // by width
  std::map<int, BufferId> buffers_;
  std::vector<Step> steps_;
};

}  // namespace

void add_rotations(const gguf::File& file, Plan& plan) {
  const auto first = file.metadata.values.lower_bound(prefix);
  if (first == file.metadata.values.end() || !first->first.starts_with(prefix)) return;
  Rotator rotator(file, plan);
  rotator.rotate(plan.steps, plan.cuts);
  rotator.rotate(plan.draft_steps, {});
}

}  // namespace ochre
