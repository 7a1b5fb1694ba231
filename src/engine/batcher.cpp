#include "engine/batcher.h"

#include <algorithm>
#include <ranges>

#include "text/grammar/dead_end.h"

namespace ochre {
namespace {

// How long one batch of prompt rows may hold up other streams, and with none, the news that a client has gone.
constexpr double prompt_seconds_in_company = 0.1;
constexpr double prompt_seconds_alone = 0.5;

bool streams_experts(const Stage& stage) {
  return stage.is_gpu && std::ranges::any_of(stage.plan->all<Experts>(), &Experts::on_host);
}

}  // namespace

Batcher::Batcher(Engine& engine, const Tokenizer& tokenizer, Speculation speculation)
    : engine_(engine),
      tokenizer_(tokenizer),
      speculation_(std::move(speculation)),
      slots_(engine.cache().sequences()),
      streams_experts_(std::ranges::any_of(engine.placement().stages, streams_experts)) {}

void Batcher::add_job(std::vector<Task> tasks, Client client) {
  std::list<JobState> added;
  JobState& job = added.emplace_back(
      JobState{.client = std::move(client), .queue_order = ++queue_counter_, .wait_start_batch = totals_.batches});
  for (int index = 0; Task& task : tasks)
    job.waiting.emplace_back(next_id_++, job, index++, engine_, tokenizer_, std::move(task));
  jobs_.splice(jobs_.end(), added);
  may_admit_ = true;
}

bool Batcher::has_runnable_job() const {
  return !running_.empty() || !std::ranges::all_of(jobs_, &JobState::is_backlogged);
}

void Batcher::step() {
  reset_engine_if_needed();
  poll_clients();
  const bool must_drain = std::exchange(may_admit_, false) && !admit_waiting_tasks();
  may_admit_ |= must_drain;
  if (under_way_.empty()) unaccounted_ = {};
  while (!must_drain && std::ssize(under_way_) < engine_.depth()) {
    std::optional<Work> work = next_work();
    if (!work) break;
    const bool is_sent = send(*work);
    if (!is_sent && !under_way_.empty()) break;
    prompts_next_ = !work->reads;
    if (!is_sent) {
      run(work->shares);
      return account(*work);
    }
    under_way_.push_back(std::move(*work));
  }
  if (!under_way_.empty()) land();
}

void Batcher::end_all(const std::string& error) {
  if (!needs_engine_reset_) engine_.abandon();
  under_way_.clear();
  for (JobState& job : jobs_) cancel_job(job, error);
  remove_finished_tasks();
}

// Dropping every job when none runs ensures progress if the allocation that fails belongs to no task.
void Batcher::recover_from_out_of_memory() {
  const bool drops_all_jobs = running_.empty();
  under_way_.clear();
  running_.clear();
  jobs_.remove_if([&](const JobState& job) {
    if (job.running_count == 0 && !drops_all_jobs) return false;
    job.client.report_out_of_memory();
    return true;
  });
  for (Slot& slot : slots_) slot.status.busy = false;
  needs_engine_reset_ = may_admit_ = true;
}

void Batcher::reset_engine_if_needed() {
  if (!needs_engine_reset_) return;
  engine_.reset_cache();
  speculation_.clear_caches();
  needs_engine_reset_ = false;
}

// Cancels the jobs whose clients have disconnected, and preempts those whose clients do not read their updates.
void Batcher::poll_clients() {
  for (JobState& job : jobs_) {
    if (job.client.is_gone()) cancel_job(job, {});
    const bool is_backlogged = job.client.is_backlogged();
    if (std::exchange(job.is_backlogged, is_backlogged) == is_backlogged) continue;
    job.wait_start_batch = totals_.batches;
    may_admit_ = true;
  }
  remove_finished_tasks();
  for (const Entry* entry : std::views::reverse(list_running_tasks())) {
    if (!entry->job->is_backlogged || is_under_way(entry->answer)) continue;
    preempt_task(*entry);
    may_admit_ = true;
  }
}

void Batcher::cancel_job(JobState& job, const std::string& error) {
  const auto cancel_task = [&](Entry& entry) {
    entry.error = error;
    entry.answer.cancel();
  };
  for (Entry& entry : running_) {
    if (entry.job == &job) cancel_task(entry);
  }
  for (; !job.waiting.empty(); job.waiting.pop_front()) {
    cancel_task(job.waiting.front());
    report(job.waiting.front());
  }
  may_admit_ = true;
}

// A task is reported before it is removed, so that a report that throws leaves it running, and recovery fails its job.
void Batcher::remove_finished_tasks() {
  for (auto next = running_.begin(); next != running_.end();) {
    const auto entry = next++;
    if (!entry->answer.done() || is_under_way(entry->answer)) continue;
    report(*entry);
    release_slot(*entry);
    running_.erase(entry);
    may_admit_ = true;
  }
  jobs_.remove_if([](const JobState& job) { return job.running_count == 0 && job.waiting.empty(); });
}

int Batcher::erase(int slot, const std::string& cache_namespace) {
  reset_engine_if_needed();
  if (engine_.cache().get_namespace(slot) != cache_namespace) return 0;
  const int length = engine_.cache().length(slot);
  if (slots_[slot].status.busy) throw Unavailable("slot {} is in use; try again when its request has ended", slot);
  engine_.truncate(slot, 0);
  return length;
}

SchedulerStatus Batcher::status() const {
  SchedulerStatus status = totals_;
  for (const Slot& slot : slots_) {
    const int length = engine_.cache().length(static_cast<int>(status.slots.size()));
    status.slots.emplace_back(slot.status).held_tokens = length;
  }
  status.running = static_cast<int>(running_.size());
  for (const JobState& job : jobs_) status.waiting += static_cast<int>(job.waiting.size());
  std::vector<int> busy_slots;
  for (const Entry& entry : running_) busy_slots.push_back(entry.answer.sequence());
  status.cache_use = engine_.cache().positions_of(busy_slots) / static_cast<double>(engine_.context());
  return status;
}

// ---- Running

bool Batcher::is_under_way(const Answer& answer) const {
  return std::ranges::any_of(under_way_,
                             [&](const Work& work) { return std::ranges::count(work.turn.answers, &answer) > 0; });
}

std::optional<Batcher::Work> Batcher::next_work() {
  std::vector<Answer*> decoders;
  std::vector<Entry*> readers;
  int generating = 0;
  for (Entry& entry : running_) {
    Answer& answer = entry.answer;
    generating += answer.progress().generated_tokens > 0 ? 1 : 0;
    if (answer.done() || entry.job->is_backlogged || (is_under_way(answer) && !answer.reads_on())) continue;
    answer.decodes() ? decoders.push_back(&answer) : readers.push_back(&entry);
  }
  if (decoders.empty() && readers.empty()) return std::nullopt;

  Work work{.reads = !readers.empty() && (decoders.empty() || prompts_next_),
            .seconds_allowed = generating == 0 ? prompt_seconds_alone : prompt_seconds_in_company};
  if (work.reads) {
    const auto affordable = static_cast<int>(std::min(prompt_rows_per_second_ * work.seconds_allowed, 1e6));
    const int unit = affordable < 128 ? min_prefill_row_count : 128;  // a GPU's tile
    const int most = engine_.placement().cache.batch_rows;
    work.row_limit = streams_experts_ ? most : std::min(std::max(affordable / unit, 1) * unit, most);
    work.shares = prompt_shares(std::move(readers), work.row_limit);
  } else {
    decoders.resize(std::min<size_t>(decoders.size(), divide_up(generating, engine_.depth())));
    for (Answer* decoder : decoders) work.shares.push_back({decoder, 1});
  }
  for (const Answer::Share& share : work.shares) work.rows += share.rows;
  const bool guesses = !work.reads && running_.size() == 1 && !speculation_.drafters.empty();
  if (!make_room(work.rows + (guesses ? speculation_.guesses : 0))) return std::nullopt;
  return work;
}

// Batches alternate between the jobs' round-robin order and shortest first, so that neither a long prompt nor a stream
// of short ones blocks the others.
std::vector<Answer::Share> Batcher::prompt_shares(std::vector<Entry*> entries, int rows) {
  const bool is_shortest_first = std::exchange(shortest_first_, !shortest_first_);
  std::ranges::stable_sort(entries, {}, [&](const Entry* entry) {
    return std::pair(is_shortest_first ? entry->answer.unread() : 0, entry->job->queue_order);
  });
  std::vector<Answer::Share> shares;
  for (Entry* entry : entries) {
    Answer* const reader = &entry->answer;
    // Generated tokens that are read again have the arithmetic of decoding, which is slower.
    const int most = reader->held() < reader->prompt_length() ? rows : std::min(rows, most_decode_rows);
    shares.push_back({reader, reader->end_after(most) - reader->held()});
    rows -= shares.back().rows;
    if (rows == 0) break;
  }
  return shares;
}

// False if the work must run alone: on one host, with guesses, or to find which answer is at fault.
bool Batcher::send(Work& work) {
  const bool is_alone = running_.size() == 1;
  if (engine_.depth() == 1 || (is_alone && !work.reads)) return false;
  try {
    if (is_alone) speculation_.read(*work.shares[0].answer, work.rows);
    work.turn = Answer::prepare(work.shares);
    engine_.start(work.turn.rows);
    return true;
  } catch (const DeviceError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

void Batcher::land() {
  const Work work = std::move(under_way_.front());
  under_way_.pop_front();
  try {
    Answer::conclude(work.turn, engine_.finish());
  } catch (const DeviceError&) {
    throw;
  } catch (const Error&) {
    under_way_.clear();
    run(work.shares);
  }
  account(work);
}

void Batcher::account(const Work& work) {
  const double seconds = std::exchange(unaccounted_, {}).seconds();
  if (work.reads && (work.rows == work.row_limit || seconds > work.seconds_allowed))
    prompt_rows_per_second_ = work.rows / seconds;
  may_admit_ |= work.reads;
  (work.reads ? totals_.prompt_seconds : totals_.decode_seconds) += seconds;
  ++totals_.batches;
  totals_.busy_slots += std::ssize(running_);
  for (Entry& entry : running_) {
    const bool has_run = std::ranges::count(work.shares, &entry.answer, &Answer::Share::answer) > 0;
    if (!has_run) continue;
    const bool has_finished_prefill = work.reads && (entry.answer.done() || entry.answer.decodes());
    if (has_finished_prefill) entry.job->queue_order = ++queue_counter_;
    if (!entry.answer.done()) report(entry);
  }
  remove_finished_tasks();
}

void Batcher::run(std::span<const Answer::Share> shares) {
  try {
    running_.size() == 1 ? speculation_.advance(engine_, *shares[0].answer, shares[0].rows) : Answer::advance(shares);
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    if (shares.size() > 1) {
      for (const Answer::Share& share : shares) run({&share, 1});
      return;
    }
    Entry& entry = *std::ranges::find(running_, shares[0].answer, [](Entry& each) { return &each.answer; });
    entry.error = error.what();
    entry.blames_grammar = dynamic_cast<const DeadEnd*>(&error) != nullptr;
    entry.answer.cancel();
  }
}

void Batcher::report(Entry& entry) {
  Answer& answer = entry.answer;
  const Progress& now = answer.progress();
  const Progress before = std::exchange(entry.reported, now);
  totals_.prompt_tokens += now.prompt_tokens - before.prompt_tokens;
  totals_.cached_tokens += now.cached_tokens - before.cached_tokens;
  totals_.generated_tokens += now.generated_tokens - before.generated_tokens;
  totals_.draft_rounds += now.drafts.rounds - before.drafts.rounds;
  totals_.guessed += now.drafts.guessed - before.drafts.guessed;
  totals_.accepted += now.drafts.accepted - before.drafts.accepted;
  if (const int slot = answer.sequence(); slot >= 0 && slots_[slot].status.task_id == entry.id) {
    slots_[slot].status.progress = now;
    totals_.longest = std::max(totals_.longest, answer.held());
  }
  entry.job->client.report({.task = entry.task_index,
                            .slot = std::max(answer.sequence(), 0),
                            .pieces = answer.take_pieces(),
                            .progress = now,
                            .done = answer.done(),
                            .embedding = answer.take_embedding(),
                            .error = entry.error,
                            .blames_grammar = entry.blames_grammar});
}

}  // namespace ochre
