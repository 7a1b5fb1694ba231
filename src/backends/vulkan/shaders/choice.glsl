// These follow plan/draw.h and `gpu::Choice`.
struct Choice {
  float temperature;
  int top_k;
  float top_p;
  float min_p;
  float repeat_penalty;
  float presence_penalty;
  float frequency_penalty;
  uint seed;
  int is_wanted;
  int position;
  int first_adjustment;
  int adjustment_count;
  int is_masked;
};

struct Adjustment {
  int token;
  float bias;
  int count;
  float cost;
};

ARRAY(Choices, Choice, 4);
ARRAY(Adjustments, Adjustment, 4);

#define MASKED_LOGIT uintBitsToFloat(0xFF000000u)

float adjusted(float logit, Adjustment adjustment, Choice choice) {
  if (logit == MASKED_LOGIT) return logit;
  precise float value = logit + adjustment.bias;
  if (adjustment.count > 0) {
    value = value > 0 ? value / choice.repeat_penalty : value * choice.repeat_penalty;
    value -= adjustment.count * choice.frequency_penalty + choice.presence_penalty;
  }
  value -= adjustment.cost;
  const float limit = uintBitsToFloat(0x7E800000u);
  return isnan(value) ? -limit : clamp(value, -limit, limit);
}

// As packUint2x32, which overruns a buffer in lavapipe with more than eight lanes.
uint64_t wide(uvec2 words) { return (uint64_t(words.y) << 32) + words.x; }

uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ul;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBul;
  return bits ^ bits >> 31;
}

float uniform_noise(uint seed, int position, int token) {
  const uint64_t golden = 0x9E3779B97F4A7C15ul;
  const uint64_t stream = scrambled(wide(uvec2(position, seed)) + golden);
  return (float(uint(scrambled(stream + uint(token) * golden) >> 41)) + 0.5) / (1 << 23);
}
