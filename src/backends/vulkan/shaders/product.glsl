// What the products share: finding a workgroup's matrix, and the last step.
#extension GL_EXT_integer_dot_product : require
#define product arguments.product

struct Place {
  Part part;
  int run;  // within the part
  int first_output;
};

// Counts runs of `run_rows` rows through the parts. Only constants index the arguments, which keeps them in registers.
Place find_place(int run, int run_rows) {
  Place place = Place(product.parts[0], run, 0);
  [[unroll]] for (int i = 1; i < 3; ++i) {
    const int runs = divide_up(place.part.rows, run_rows);
    if (place.run >= runs) place = Place(product.parts[i], place.run - runs, place.first_output + place.part.rows);
  }
  return place;
}

// Of sixteen signed bytes.
int add_products(uvec4 left, uvec4 right, int sum) {
  [[unroll]] for (int word = 0; word < 4; ++word) {
    if (has_integer_dot) {
      sum += dotPacked4x8EXT(int(left[word]), int(right[word]));
    } else {
      [[unroll]] for (int bit = 0; bit < 32; bit += 8)
        sum += bitfieldExtract(int(left[word]), bit, 8) * bitfieldExtract(int(right[word]), bit, 8);
    }
  }
  return sum;
}

bool reads_output() { return product.finish == finish_add || product.finish == finish_gate_stored; }

// `other` is the old output, or the second of a gate pair. A NaN passes through the limits.
float finished(float value, float other) {
  precise float result = product.finish == finish_add ? value + other : value;
  if (product.finish >= finish_gate_pair) {
    const float limit = product.gate_limit;
    const float held = value > limit ? limit : value;
    const float bounded = other > limit ? limit : other < -limit ? -limit : other;
    precise float argument = held * (product.gate_slope + product.gate_cubic * held * held);
    result = held * sigmoid(argument) * (bounded + product.gate_lift);
  }
  return result;
}
