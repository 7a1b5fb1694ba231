#include "backends/cpu/attention.h"

#include <algorithm>
#include <cmath>

#include "plan/spreading.h"

namespace ochre::cpu {
namespace {

// A step's cache is [shelf][keys, values][key head][page on the shelf]. Pages that were dealt in order then read as
// long streams, and a short sequence still touches little memory.
constexpr int shelf_pages = 2 * segment_pages;
// The queries of a bundle take turns at a segment while it is in the core's own cache.
constexpr int bundle_queries_limit = 24;
// With fewer bundles than this for each thread, their segments become tasks of their own.
constexpr size_t bundles_per_thread = 8;
// Decode rows at the end of a full context whose pieces have room.
constexpr int rows_in_pieces = 4;

uint64_t results_bytes(const Plan& plan, const Capacity& capacity) {
  uint64_t heads = 0;
  for (const Attend* attend : plan.all<Attend>()) heads = std::max<uint64_t>(heads, attend->heads);
  return heads * rows_in_pieces * divide_up(capacity.pages, segment_pages) * sizeof(Attended);
}

// Room for one page of keys or of values, widened.
constexpr int widened_page_halves = page_positions * largest_head;
constexpr int widened_thread_halves = 2 * segment_pages * widened_page_halves;

bool needs_widening(const Attend* step) {
  return step->key_type != CacheType::f16 || step->value_type != CacheType::f16 || step->latent > 0;
}

uint64_t bytes_of_cache(const Attend& step, const Capacity& capacity) {
  return uint64_t{page_positions} * capacity.pages_of(step) * step.bytes_per_position();
}

uint64_t bytes_of_caches(const Plan& plan, const Capacity& capacity) {
  uint64_t bytes = 0;
  for (const Attend* attend : plan.all<Attend>()) bytes += bytes_of_cache(*attend, capacity);
  return bytes;
}

PageFormat format_of_keys(const Attend& step) {
  return {step.key_type, step.head_size, true};
}

PageFormat format_of_values(const Attend& step) {
  return {step.value_type, step.latent > 0 ? 0 : step.head_size, false};
}

// Where one head's keys or values start in a cache of `pages`.
int64_t offset_of(const Attend& step, const PageFormat& format, int pages, int page, int kv_head) {
  const int64_t key_bytes = format_of_keys(step).bytes();
  const int first = page - page % shelf_pages;
  const int shelved = std::min(shelf_pages, pages - first);
  const int64_t before =
      first * (key_bytes + format_of_values(step).bytes()) + (format.holds_keys ? 0 : shelved * key_bytes);
  return before * step.kv_heads + (kv_head * shelved + page - first) * format.bytes();
}

void merge(Attended& into, const Attended& next, int size) {
  const float peak = std::max(into.peak, next.peak);
  const float kept = std::exp(into.peak - peak);
  const float added = std::exp(next.peak - peak);
  for (int at = 0; at < size; ++at) into.values[at] = into.values[at] * kept + next.values[at] * added;
  into.total = into.total * kept + next.total * added;
  into.peak = peak;
}

}  // namespace

struct Attention::Call {
  const Kernels& kernels;
  const Attend& step;
  const Batch& batch;
  Buffer input;
  Buffer output;
  uint8_t* cache;
  int pages;
  const float* factors;
  uint16_t* widened;
  int group = step.heads / step.kv_heads;
  PageFormat key_format = format_of_keys(step);
  PageFormat value_format = format_of_values(step);

  const Row& row_of(int query) const { return batch.rows[query / group]; }
  int head_of(const Bundle& bundle, int query) const { return bundle.kv_head * group + query % group; }
  uint8_t* page_of(const PageFormat& format, int sequence, int index, int kv_head) const {
    return cache + offset_of(step, format, pages, batch.pages_of(step)[sequence][index], kv_head);
  }

  void prepare(int row, int index, const Norm& norm, Head& into) const {
    const bool turns = index < step.heads + step.kv_heads;
    kernels.prepare_head(input.row(row) + step.first_query() + index * step.head_size, step.head_size, norm,
                         index < step.heads ? step.scale_at(batch.rows[row].position) : 1, *step.rotation,
                         turns ? factors + size_t{2} * step.rotation->pairs() * row : nullptr, into);
    if (turns) spread_for_cache(step, std::span(into.values).first(step.head_size));
  }

  void prepare_queries(const Bundle& bundle, Head* queries) const {
    for (int index = 0; index < bundle.queries; ++index) {
      const int query = bundle.first_query + index;
      prepare(query / group, head_of(bundle, query), step.query_norm, queries[index]);
    }
  }

  Segment segment_of(const Bundle& bundle, int index, Reach reach, int thread) const {
    Segment segment{.key_size = step.head_size, .value_size = step.value_size()};
    for (int at = reach.first / page_positions; at * page_positions < reach.end; ++at) {
      const int positions = std::min(page_positions, reach.end - at * page_positions);
      const auto room = [&](bool for_values) {
        return widened + size_t{widened_thread_halves} * thread + (2 * at + for_values) * widened_page_halves;
      };
      const auto halves = [&](const PageFormat& format) {
        uint8_t* page =
            page_of(format, row_of(bundle.first_query).sequence, index * segment_pages + at, bundle.kv_head);
        if (format.type == CacheType::f16) return reinterpret_cast<uint16_t*>(page);
        kernels.widen_page(page, format, positions, room(!format.holds_keys));
        return room(!format.holds_keys);
      };
      segment.keys[at] = halves(key_format);
      if (step.latent > 0)
        kernels.values_from_keys(segment.keys[at], step.head_size, step.latent, positions, room(true));
      segment.values[at] = step.latent > 0 ? room(true) : halves(value_format);
    }
    return segment;
  }

  // Returns how many of the first queries stand before the segment. They get no result.
  int attend(const Bundle& bundle, int index, const Head* queries, Attended* into, int thread) const {
    Reach reaches[bundle_queries_limit] = {};
    const auto within = [&](int position) {
      return std::clamp(position - index * segment_positions, 0, segment_positions);
    };
    int skipped = 0;
    for (int query = 0; query < bundle.queries; ++query) {
      const int position = row_of(bundle.first_query + query).position;
      reaches[query] = {within(step.first_seen(position)), within(position + 1)};
      skipped += reaches[query].end == 0;
    }
    kernels.attend(segment_of(bundle, index, {reaches[0].first, reaches[bundle.queries - 1].end}, thread),
                   queries + skipped, reaches + skipped, bundle.queries - skipped, into + skipped);
    return skipped;
  }

  void write(const Bundle& bundle, const Attended* results) const {
    const int size = step.value_size();
    for (int index = 0; index < bundle.queries; ++index) {
      const int query = bundle.first_query + index;
      const int head = head_of(bundle, query);
      const Attended& result = results[index];
      float* to = output.row(query / group) + head * size;
      const float inverse = 1 / (result.total + (step.sinks.empty() ? 0 : std::exp(step.sinks[head] - result.peak)));
      for (int at = 0; at < size; ++at) to[at] = result.values[at] * inverse;
      for (int at = 0; step.gated && at < size; ++at) to[at] *= logistic(input.row(query / group)[head * size + at]);
    }
  }
};

Attention::Attention(const Kernels& kernels, ThreadPool& pool, const Plan& plan, const Capacity& capacity)
    : kernels_(kernels),
      pool_(pool),
      plan_(plan),
      capacity_(capacity),
      cache_(bytes_of_caches(plan, capacity) + cache_overread, "the cache"),
      results_(results_bytes(plan, capacity), "attention"),
      widened_(std::ranges::any_of(plan.all<Attend>(), needs_widening)
                   ? sizeof(uint16_t) * widened_thread_halves * pool.size()
                   : 0,
               "attention") {
  auto* next = cache_.as<uint8_t>();
  for (const Attend* attend : plan.all<Attend>()) {
    caches_[attend] = next;
    next += bytes_of_cache(*attend, capacity);
    factors_[attend->rotation.get()].resize(size_t{2} * attend->rotation->pairs() * capacity.rows);
  }
}

uint64_t Attention::scratch_bytes() const {
  uint64_t bytes = results_.size() + widened_.size();
  for (const auto& [rotation, factors] : factors_) bytes += factors.size() * sizeof(float);
  return bytes;
}

void Attention::begin(const Batch& batch) {
  pool_.for_each(batch.rows.size(), [&](int row, int) {
    for (auto& [rotation, factors] : factors_) {
      const size_t count = size_t{2} * rotation->pairs();
      rotation->factors(batch.rows[row].position, std::span(factors).subspan(row * count, count));
    }
  });
}

void Attention::copy_page(const Attend& keeper, int from, int to) {
  for (const PageFormat& format : {format_of_keys(keeper), format_of_values(keeper)}) {
    for (int head = 0; head < keeper.kv_heads; ++head) {
      const auto start = [&](int page) {
        return caches_.at(&keeper) + offset_of(keeper, format, capacity_.pages_of(keeper), page, head);
      };
      std::copy_n(start(from), format.bytes(), start(to));
    }
  }
}

void Attention::run(const Attend& step, const Batch& batch, Buffer input, Buffer output) {
  const Attend& keeper = plan_.keeper_of(step);
  const Call call{kernels_,
                  step,
                  batch,
                  input,
                  output,
                  caches_.at(&keeper),
                  capacity_.pages_of(keeper),
                  factors_.at(step.rotation.get()).data(),
                  widened_.as<uint16_t>()};
  if (step.borrows == 0) store(call);
  bundle_queries(call);
  cut_into_pieces() ? attend_in_pieces(call) : attend_whole(call);
}

void Attention::store(const Call& call) const {
  const Attend& step = call.step;
  const int rows = call.batch.rows.size();
  pool_.for_each(divide_up(rows, page_positions) * step.kv_heads, [&](int task, int) {
    const int kv_head = task % step.kv_heads;
    const int first = task / step.kv_heads * page_positions;
    for (int index = first; index < std::min(first + page_positions, rows); ++index) {
      const Row& row = call.batch.rows[index];
      const auto store_head = [&](const PageFormat& format, int head, const Norm& norm) {
        Head prepared;
        call.prepare(index, head, norm, prepared);
        kernels_.store_head(prepared.values, format,
                            call.page_of(format, row.sequence, row.position / page_positions, kv_head),
                            row.position % page_positions);
      };
      store_head(call.key_format, step.heads + kv_head, step.key_norm);
      if (step.latent == 0) store_head(call.value_format, step.heads + step.kv_heads + kv_head, step.value_norm);
    }
  });
}

// Within a key head, the latest rows come first: they are the longest tasks.
void Attention::bundle_queries(const Call& call) {
  const std::span<const Row> rows = call.batch.rows;
  bundles_.clear();
  for (int kv_head = 0; kv_head < call.step.kv_heads; ++kv_head) {
    for (int end = rows.size() * call.group; end > 0;) {
      const Row& last = call.row_of(end - 1);
      int first = end - 1;
      while (first > 0 && end - first < bundle_queries_limit && call.row_of(first - 1).sequence == last.sequence) {
        --first;
      }
      bundles_.push_back({kv_head, first, end - first,
                          call.step.first_seen(call.row_of(first).position) / segment_positions,
                          last.position / segment_positions + 1});
      end = first;
    }
  }
}

// Only a matter of scheduling: segments merge in the same order either way.
bool Attention::cut_into_pieces() {
  if (pool_.size() == 1 || bundles_.size() >= bundles_per_thread * pool_.size()) return false;
  pieces_.clear();
  int at = 0;
  for (int index = 0; const Bundle& bundle : bundles_) {
    for (int segment = bundle.first_segment; segment < bundle.end_segment; ++segment, at += bundle.queries) {
      pieces_.push_back({index, segment, at});
    }
    ++index;
  }
  return pieces_.size() > bundles_.size() && at * sizeof(Attended) <= results_.size();
}

void Attention::attend_whole(const Call& call) const {
  pool_.for_each(bundles_.size(), [&](int index, int thread) {
    const Bundle& bundle = bundles_[index];
    Head queries[bundle_queries_limit];
    Attended results[bundle_queries_limit];
    Attended next[bundle_queries_limit];
    call.prepare_queries(bundle, queries);
    call.attend(bundle, bundle.first_segment, queries, results, thread);
    for (int segment = bundle.first_segment + 1; segment < bundle.end_segment; ++segment) {
      for (int query = call.attend(bundle, segment, queries, next, thread); query < bundle.queries; ++query) {
        merge(results[query], next[query], call.step.value_size());
      }
    }
    call.write(bundle, results);
  });
}

void Attention::attend_in_pieces(const Call& call) const {
  auto* const results = results_.as<Attended>();
  pool_.for_each(pieces_.size(), [&](int index, int thread) {
    const Piece& piece = pieces_[index];
    Head queries[bundle_queries_limit];
    call.prepare_queries(bundles_[piece.bundle], queries);
    call.attend(bundles_[piece.bundle], piece.segment, queries, results + piece.at, thread);
  });
  pool_.for_each(bundles_.size(), [&](int index, int) {
    const Bundle& bundle = bundles_[index];
    Attended* first = results + std::ranges::lower_bound(pieces_, index, {}, &Piece::bundle)->at;
    for (int query = 0; query < bundle.queries; ++query) {
      const int last_segment =
          call.row_of(bundle.first_query + query).position / segment_positions - bundle.first_segment;
      for (int segment = 1; segment <= last_segment; ++segment) {
        merge(first[query], first[segment * bundle.queries + query], call.step.value_size());
      }
    }
    call.write(bundle, first);
  });
}

}  // namespace ochre::cpu
