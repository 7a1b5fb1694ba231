#include "backends/device/passes.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace ochre::gpu {
namespace {

bool any_wants(std::span<const Row> rows, Want want) {
  return std::ranges::find(rows, want, &Row::want) != rows.end();
}

bool is_scored(const Row& row) {
  return row.want == Want::logits || row.want == Want::token;
}

bool is_masked(const Row& row) {
  return row.want == Want::token && row.sampling->allowed;
}

bool is_on_host(const Step& step) {
  const auto* experts = std::get_if<Experts>(&step);
  return experts != nullptr && experts->on_host;
}

// A batch runs as passes, in order: consecutive prompt rows, or up to 16 decode rows.
size_t pass_length(std::span<const Row> rows) {
  const Phase phase = rows.front().phase;
  if (phase == Phase::decode) rows = rows.first(std::min<size_t>(rows.size(), decode_slots));
  return std::ranges::find_if(rows, [&](const Row& row) { return row.phase != phase; }) - rows.begin();
}

// Short texts leave most splits of attention empty, and with many rows their idle workgroups take more time than the
// others. The least bound also saves the merge. Each costs a recorded graph, so there are few.
int page_bound(std::span<const Row> rows) {
  const int pages = std::ranges::max(rows, {}, &Row::position).position / page_positions + 1;
  if (pages <= most_whole_pages) return most_whole_pages;
  if (rows.size() < few_slots || pages > 24) return most_splits;
  return pages > 8 ? 24 : 8;
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(Runner runner, const Plan& plan, const Capacity& capacity, ThreadPool& pool)
      : plan_(plan),
        table_pages_(capacity.pages),
        has_window_(plan.window() > 0),
        runner_(std::move(runner)),
        stream_(*runner_.queue),
        resident_(plan, capacity),
        scratch_(plan, capacity, &stream_),
        launches_(runner_.make_launcher(resident_, scratch_, runner_.host_experts.get())) {
    resident_.load(stream_, pool);
  }

  void run(const Batch& batch, Output& output) override {
    stream_.activate();
    output.clear();
    const size_t width = plan_.hidden_width();
    for (size_t first = 0; first < batch.rows.size();) {
      const std::span<const Row> rows = batch.rows.subspan(first, pass_length(batch.rows.subspan(first)));
      const size_t floats = rows.size() * width;
      send_slots(rows, batch);
      if (batch.profile != nullptr) time_kinds(batch, rows);
      if (batch.gives_hidden(plan_)) {
        std::ranges::copy(batch.hidden.subspan(first * width, floats), scratch_.hidden.host.begin());
        scratch_.hidden.upload(stream_, floats);
      }
      rows.front().phase == Phase::decode ? decode(batch, rows, output) : prompt(batch, rows, output);
      if (plan_.returns_hidden()) {
        output.hidden.insert(output.hidden.end(), scratch_.hidden.host.begin(), scratch_.hidden.host.begin() + floats);
      }
      if (plan_.scores()) fetch_embeddings(std::get<Score>(batch.steps(plan_).back()), rows, output);
      first += rows.size();
    }
  }

  void copy_page(int from, int to, bool in_window) override {
    stream_.activate();
    for (const Attend* attend : plan_.keepers(in_window)) launches_->copy_page(*attend, from, to);
  }

  std::string target() const override { return stream_.target(); }
  Footprint footprint() const override { return {resident_.weight_bytes(), resident_.cache_bytes(), scratch_.bytes}; }
  double kernel_seconds() const override { return stream_.timed_seconds(); }

 private:
  using GraphKey = std::tuple<const Step*, size_t, int, int, bool, bool>;  // steps, slots, pages, samples, delivers

  // Returns the page that holds the row.
  int send_pages(const Mirrored<int32_t>& table, const PageTable& pages, const Row& row, bool starts) {
    const std::vector<int32_t>& own = pages[row.sequence];
    const std::span<int32_t> sent = table.host.subspan(row.sequence * table_pages_, own.size());
    if (starts && !std::ranges::equal(own, sent)) {
      std::ranges::copy(own, sent.begin());
      table.upload(stream_, sent.size(), row.sequence * table_pages_);
    }
    return own[row.position / page_keys];
  }

  void send_slots(std::span<const Row> rows, const Batch& batch) {
    static_assert(decode_slots == most_decode_rows);
    for (size_t i = 0, start = 0; i < rows.size(); ++i) {
      const Row& row = rows[i];
      if (starts_run(rows, i)) start = i;
      scratch_.slots.host[i] = {
          .token = row.token,
          .position = row.position,
          .table = row.sequence * table_pages_,
          .page = send_pages(scratch_.page_table, batch.pages, row, start == i),
          .window_page = has_window_ ? send_pages(scratch_.window_table, batch.window_pages, row, start == i) : 0,
          .state_before = row.state_before,
          .state_after = row.state_after};
      ++scratch_.slots.host[start].run;
    }
    scratch_.slots.upload(stream_, rows.size());
  }

  void fetch_hidden(size_t rows) {
    if (plan_.returns_hidden()) scratch_.hidden.download(stream_, rows * plan_.hidden_width());
  }

  void fetch_embeddings(const Score& score, std::span<const Row> rows, Output& output) {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].want != Want::embedding) continue;
      stream_.download(scratch_.embedding, scratch_.hidden.device + i * plan_.hidden_width());
      stream_.wait();
      deliver_embedding(rows[i], score, scratch_.embedding, output);
    }
  }

  void send_choices(std::span<const Row> rows) {
    int sent = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      scratch_.choices.host[i] = {};
      if (rows[i].want != Want::token) continue;
      const Sampling& sampling = *rows[i].sampling;
      const auto count = static_cast<int>(sampling.adjustments.size());
      if (sent + count > std::ssize(scratch_.adjustments.host)) {
        stream_.wait();
        throw Error("more tokens are penalised or biased than there is room for; raise -c");
      }
      scratch_.choices.host[i] = {sampling.settings, 1, rows[i].position, sent, count, is_masked(rows[i])};
      std::ranges::copy(sampling.adjustments, scratch_.adjustments.host.begin() + sent);
      sent += count;
    }
    scratch_.choices.upload(stream_, rows.size());
    scratch_.adjustments.upload(stream_, sent);
  }

  // The card is busy with the logits while the host works out the masks.
  void sample(std::span<const Row> rows) {
    const size_t words = divide_up(scratch_.vocabulary, 32);
    size_t end = 0;
    try {
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!is_masked(rows[i])) continue;
        const std::span<const uint32_t> mask = rows[i].sampling->allowed();
        const auto into = scratch_.masks.host.begin() + i * words;
        std::fill(std::copy_n(mask.begin(), std::min(words, mask.size()), into), into + words, 0);
        end = (i + 1) * words;
      }
    } catch (...) {
      stream_.wait();  // before the next batch changes what is still being copied
      throw;
    }
    scratch_.masks.upload(stream_, end);
    launches_->sample(static_cast<int>(rows.size()), end > 0);
  }

  // What queues the same work, as a graph if graphs are in use.
  std::function<void()> recorded(const GraphKey& key, const std::function<void()>& queue) {
    if (!runner_.uses_graphs) return queue;
    Queue::Graph& graph = graphs_[key];
    if (graph == nullptr) graph = stream_.record(queue);
    return [this, graph] { stream_.replay(graph); };
  }

  // A timer between two launches would cost as much as a small step, so all the steps of a kind run together, on
  // whatever the buffers hold. The real pass follows, and overwrites all that they wrote.
  void time_kinds(const Batch& batch, std::span<const Row> rows) {
    const std::span<const Step> steps = batch.steps(plan_);
    const auto slots = static_cast<int>(rows.size());
    const int pages = page_bound(rows);
    const bool decodes = rows.front().phase == Phase::decode;
    std::map<std::string, std::vector<const Step*>> kinds;
    for (const Step& step : steps) {
      if (decodes || !std::holds_alternative<Score>(step)) kinds[kind_of(step)].push_back(&step);
    }
    for (const auto& kind : kinds) {
      std::function<void()> queue = [&] {
        for (const Step* step : kind.second) {
          decodes ? launches_->decode({step, 1}, slots, pages, false)
                  : launches_->prompt({step, 1}, scratch_.slots.host.first(slots));
        }
      };
      if (decodes) {
        queue = recorded({kind.second.front(), 0, slots, pages, false, false}, queue);
        // A whole pass goes first, to fill the card's caches as usual and to keep it busy while the timer is set.
        recorded({nullptr, 0, slots, pages, false, false}, [&] { launches_->decode(steps, slots, pages, false); })();
      }
      const double before = stream_.timed_seconds();
      stream_.timed(queue);
      stream_.wait();
      (*batch.profile)[kind.first] += stream_.timed_seconds() - before;
    }
  }

  void decode(const Batch& batch, std::span<const Row> rows, Output& output) {
    const auto slots = static_cast<int>(rows.size());
    const bool sampled = plan_.scores() && any_wants(rows, Want::token);
    const bool scored = plan_.scores() && std::ranges::any_of(rows, is_scored);
    const bool masked = sampled && std::ranges::any_of(rows, is_masked);
    const bool delivers = scored && make_room_for_logits(rows, output);
    if (sampled) send_choices(rows);
    if (std::exchange(recorded_revision_, launches_->revision()) != launches_->revision()) {
      graphs_.clear();
      stream_.forget_graphs();
    }
    const int pages = page_bound(rows);
    std::span<const Step> rest = batch.steps(plan_);
    if (plan_.scores() && !scored) rest = rest.first(rest.size() - 1);
    // The card's work comes in legs, each of which ends where the host has experts to run.
    for (const Experts* handed = nullptr;;) {
      const auto stop = std::ranges::find_if(rest, is_on_host);
      const bool is_last = stop == rest.end();
      const std::span<const Step> leg(rest.begin(), is_last ? stop : stop + 1);
      const bool samples = is_last && sampled && !masked;
      stream_.timed(recorded({leg.data(), leg.size(), slots, pages, samples, delivers}, [&] {
        if (handed != nullptr) launches_->take_back(*handed, slots);
        launches_->decode(leg, slots, pages, delivers);
        if (samples) launches_->sample(slots, false);
      }));
      if (is_last) break;
      stream_.wait();
      handed = &std::get<Experts>(*stop);
      timed(batch, *stop, [&] {
        runner_.host_experts->run(*handed, slots, scratch_.handed.inputs, scratch_.handed.scores, scratch_.handed.sums);
      });
      rest = rest.subspan(leg.size());
    }
    if (masked) sample(rows);
    fetch_hidden(slots);
    scored ? collect(rows, output) : stream_.wait();
  }

  void prompt(const Batch& batch, std::span<const Row> rows, Output& output) {
    stream_.timed([&] { launches_->prompt(batch.steps(plan_), scratch_.slots.host.first(rows.size())); });
    std::vector<Row> wanting;
    for (size_t i = 0; i < rows.size() && plan_.scores(); ++i) {
      if (is_scored(rows[i])) {
        scratch_.sources.host[wanting.size()] = static_cast<int32_t>(i);
        wanting.push_back(rows[i]);
      }
      if (wanting.size() == decode_slots || (i + 1 == rows.size() && !wanting.empty())) {
        score_sources(std::get<Score>(batch.steps(plan_).back()), wanting, output);
        wanting.clear();
      }
    }
    fetch_hidden(rows.size());
    stream_.wait();
  }

  void score_sources(const Score& score, std::span<const Row> rows, Output& output) {
    const bool delivers = make_room_for_logits(rows, output);
    scratch_.sources.upload(stream_, rows.size());
    stream_.timed([&] { launches_->score_sources(score, static_cast<int>(rows.size()), delivers); });
    if (any_wants(rows, Want::token)) {
      send_choices(rows);
      sample(rows);
    }
    collect(rows, output);
  }

  // False if no row wants them.
  bool make_room_for_logits(std::span<const Row> rows, Output& output) {
    if (!any_wants(rows, Want::logits)) return false;
    output.logits.keep();
    std::ranges::fill(scratch_.faults, 0);
    return true;
  }

  // Waits for the rows that have just been scored, and hands over what each wants.
  void collect(std::span<const Row> rows, Output& output) {
    const size_t vocabulary = scratch_.vocabulary;
    if (any_wants(rows, Want::token)) scratch_.tokens.download(stream_, rows.size());
    stream_.wait();
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i].want == Want::logits) {
        if (scratch_.faults[i] != 0) refuse_logits(rows[i]);
        output.logits.borrow(scratch_.logits.host.subspan(i * vocabulary, vocabulary));
      }
      if (rows[i].want != Want::token) continue;
      if (scratch_.tokens.host[i] == not_finite) refuse_logits(rows[i]);
      output.tokens.push_back(scratch_.tokens.host[i]);
    }
  }

  const Plan& plan_;
  int table_pages_;
  bool has_window_;
  int recorded_revision_ = 0;
  Runner runner_;
  Queue& stream_;
  Resident resident_;
  Scratch scratch_;
  std::unique_ptr<Launcher> launches_;
  std::map<GraphKey, Queue::Graph> graphs_;
};

}  // namespace

Footprint estimate(const Plan& plan, const Capacity& capacity) {
  const Resident resident(plan, capacity);
  return {resident.weight_bytes(), resident.cache_bytes(), Scratch(plan, capacity, nullptr).bytes};
}

std::unique_ptr<Backend> make_backend(Runner runner, const Plan& plan, const Capacity& capacity, ThreadPool& pool) {
  return std::make_unique<GpuBackend>(std::move(runner), plan, capacity, pool);
}

}  // namespace ochre::gpu
