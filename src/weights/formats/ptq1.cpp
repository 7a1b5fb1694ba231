#include <limits>
#include <tuple>

#include "weights/formats/rounding.h"
#include "weights/log_scale.h"

namespace ochre {
namespace {

constexpr int block_weights = 128;
constexpr int digit_bytes = 26;

// Both types start with runs of 16, 8 and 2 bytes of base-3 digits.
void unpack_digit_runs(const uint8_t* block, uint8_t* digits) {
  unpack_digits<16, 5>(block, digits);
  unpack_digits<8, 5>(block + 16, digits + 80);
  unpack_digits<2, 4>(block + 24, digits + 120);
}

void pack_digit_runs(const uint8_t* digits, uint8_t* block) {
  pack_digits<16, 5>(digits, block);
  pack_digits<8, 5>(digits + 80, block + 16);
  pack_digits<2, 4>(digits + 120, block + 24);
}

// In PTQ1_0, a half scale follows.
void unpack(const uint8_t* block, const Fields& output) {
  output.scales[0] = load_half(block + digit_bytes);
  unpack_digit_runs(block, output.codes);
}

void encode(const float* weights, uint8_t* block) {
  uint8_t digits[block_weights];
  store_half(round_to_ternary<block_weights>(weights, digits), block + digit_bytes);
  pack_digit_runs(digits, block);
}

// In PTQ1_G, the three bytes of the entry in `log_scale.h` follow. The layout's table has the order 0, 1, 0, -1.
void unpack_with_gains(const uint8_t* block, const Fields& output) {
  output.scales[0] = load_half(block + digit_bytes) | block[digit_bytes + 2] << scale_index_shift;
  uint8_t* codes = output.codes;
  unpack_digit_runs(block, codes);
  for (int i = 0; i < block_weights; ++i) codes[i] = (codes[i] - 1) & 3;
}

constexpr int group_weights = layout_of(LayoutId::ternary_gains).group;
constexpr int group_count = block_weights / group_weights;

// The weights of a group that are expected to be nonzero after rounding.
struct GroupMagnitude {
  float mean = 0;
  int count = 0;
};

GroupMagnitude measure_group(std::span<const float> weights) {
  constexpr float threshold_ratio = 0.75F;  // of the mean magnitude; optimal for normally distributed weights
  float magnitude_sum = 0;
  for (const float weight : weights) magnitude_sum += std::abs(weight);
  GroupMagnitude magnitude;
  for (const float weight : weights) {
    if (std::abs(weight) <= threshold_ratio * magnitude_sum / group_weights) continue;
    magnitude.mean += (std::abs(weight) - magnitude.mean) / ++magnitude.count;
  }
  return magnitude;
}

// Returns the scale entry whose levels have the least squared error from `magnitudes`.
uint32_t search_scale_entry(const GroupMagnitude (&magnitudes)[group_count]) {
  constexpr int search_radius = 40;  // covers the ratio of the largest gain to the smallest
  const float largest_mean = std::ranges::max(magnitudes, {}, &GroupMagnitude::mean).mean;
  const auto center = std::ranges::lower_bound(host_log_scales.values, largest_mean) - host_log_scales.values;
  uint32_t best_entry = 0;
  float best_error = std::numeric_limits<float>::infinity();
  const int end_index = std::min<int>(center + search_radius, log_scale_count);
  for (int scale_index = std::max<int>(center - search_radius, 0); scale_index < end_index; ++scale_index) {
    uint32_t entry = scale_index << scale_index_shift;
    float error = 0;
    for (int group = 0; group < group_count; ++group) {
      const auto get_distance = [&](float gain) {
        return std::abs(host_log_scales.values[scale_index] * gain - magnitudes[group].mean);
      };
      const float* gain = std::ranges::min_element(group_gains, {}, get_distance);
      entry |= (gain - group_gains) << gain_index_bits * group;
      error += magnitudes[group].count * get_distance(*gain) * get_distance(*gain);
    }
    if (error < best_error) std::tie(best_error, best_entry) = std::pair(error, entry);
  }
  return best_entry;
}

void encode_with_gains(const float* weights, uint8_t* block) {
  GroupMagnitude magnitudes[group_count];
  for (int group = 0; group < group_count; ++group)
    magnitudes[group] = measure_group({weights + group * group_weights, group_weights});
  const uint32_t entry = search_scale_entry(magnitudes);
  uint8_t digits[block_weights];
  for (int i = 0; i < block_weights; ++i) {
    const float level = host_log_scales.values[entry >> scale_index_shift] * get_group_gain(entry, i / group_weights);
    digits[i] = round_to_digit(weights[i], level);
  }
  pack_digit_runs(digits, block);
  store<3>(entry, block + digit_bytes);
}

}  // namespace

extern const Format ptq1_0_format{"PTQ1_0", LayoutId::int2_g128, unpack, encode};
extern const Format ptq1_g_format{"PTQ1_G", LayoutId::ternary_gains, unpack_with_gains, encode_with_gains};

}  // namespace ochre
