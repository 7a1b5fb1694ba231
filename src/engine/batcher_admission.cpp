// The part of Batcher that assigns slots and cache pages: admission, prefix reuse, eviction and preemption.
#include <algorithm>
#include <map>

#include "engine/batcher.h"

namespace ochre {
namespace {

// The number of leading tokens that `request` could reuse from `cached_tokens`.
int get_common_prefix_length(const Answer& request, std::span<const Token> cached_tokens) {
  const std::span<const Token> prefix = request.get_reusable_prefix();
  return static_cast<int>(std::ranges::mismatch(prefix, cached_tokens).in1 - prefix.begin());
}

int expected_growth(const Answer& answer, int context) {
  return std::max(0, std::min({answer.tokens_left() - 1, 256, context / 8}));
}

// The number of batches that it takes to recompute what `request` has in the cache.
int count_recomputation_batches(const Answer& request, int batch_row_count) {
  const int prompt_token_count = std::min(request.held(), request.prompt_length());
  return divide_up(prompt_token_count, batch_row_count) +
         divide_up(request.held() - prompt_token_count, most_decode_rows);
}

}  // namespace

// ---- Admission

std::vector<Batcher::Entry*> Batcher::list_running_tasks() {
  std::vector<Entry*> entries;
  for (Entry& entry : running_) entries.push_back(&entry);
  return entries;
}

// Returns false if a task must be preempted, and the batches in flight have to complete first.
bool Batcher::admit_waiting_tasks() {
  struct Cursor {
    JobState* job;
    Entries::iterator entry;  // the first waiting task that has not been examined
  };
  std::vector<Cursor> cursors;
  for (JobState& job : jobs_) {
    if (!job.is_backlogged && !job.waiting.empty()) cursors.push_back({&job, job.waiting.begin()});
  }
  while (!cursors.empty()) {
    const auto cursor = std::ranges::min_element(cursors, {}, [](const Cursor& candidate) {
      return std::pair(candidate.job->running_count, candidate.job->queue_order);
    });
    JobState& job = *cursor->job;
    const auto entry = cursor->entry;
    if (running_.size() == slots_.size() && job.running_count > 0) break;
    const Source source = best_source(entry->answer);
    const bool is_deferred = awaits_shared_start(entry->answer, source.reusable);
    if (!is_deferred && !can_admit(entry->answer, source, list_running_tasks())) {
      const std::vector<Entry*> victims = select_victims_for(*entry, source);
      if (victims.empty()) break;  // no later task may overtake it, or a long prompt would never start
      if (!under_way_.empty()) return false;
      for (const Entry* victim : victims) preempt_task(*victim);
      continue;
    }
    if (++cursor->entry == job.waiting.end()) cursors.erase(cursor);
    if (is_deferred) continue;
    start(*entry, source);
    running_.splice(running_.end(), job.waiting, entry);
    ++job.running_count;
    job.queue_order = ++queue_counter_;
  }
  return true;
}

// The tasks to preempt so that `entry` can start, or none if it must wait. Every job keeps one running task. The wait
// must have lasted as many batches as the victims take to recompute, so tasks that are about to finish usually do.
std::vector<Batcher::Entry*> Batcher::select_victims_for(const Entry& entry, const Source& source) {
  if (entry.job->running_count > 0) return {};
  int64_t batch_budget = totals_.batches - entry.job->wait_start_batch;
  std::vector<Entry*> kept = list_running_tasks();
  std::vector<Entry*> victims;
  do {
    Entry* const victim = select_victim(kept);
    if (std::ranges::count(kept, victim->job, &Entry::job) == 1) return {};
    batch_budget -= count_recomputation_batches(victim->answer, engine_.placement().cache.batch_rows);
    if (batch_budget < 0) {
      may_admit_ = true;  // the budget grows with the next batch
      return {};
    }
    victims.push_back(victim);
    std::erase(kept, victim);
  } while (!can_admit(entry.answer, source, kept));
  return victims;
}

// The newest task of the job that has the most in `entries`, which are in order of admission.
Batcher::Entry* Batcher::select_victim(std::span<Entry* const> entries) {
  std::map<const JobState*, int> task_counts;
  for (const Entry* entry : entries) ++task_counts[entry->job];
  return *std::ranges::max_element(entries.rbegin(), entries.rend(), {},
                                   [&](const Entry* entry) { return task_counts[entry->job]; });
}

Batcher::Source Batcher::best_source(const Answer& answer) const {
  Source best;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (engine_.cache().get_namespace(slot) != answer.options().cache_namespace) continue;
    const int match = get_common_prefix_length(answer, engine_.tokens(slot));
    const int reusable = engine_.cache().reusable(slot, match);
    // A template may rewrite the last few tokens of the previous turn's prompt.
    const int prompt_length = std::min(slots_[slot].prompt_length, engine_.cache().length(slot));
    const bool is_continued =
        !slots_[slot].status.busy && reusable > 0 && prompt_length - match <= std::min(16, prompt_length / 4);
    best.longest_match = std::max(best.longest_match, match);
    if (std::pair(reusable, is_continued) <= std::pair(best.reusable, best.is_continued)) continue;
    best = {slot, reusable, is_continued, best.longest_match};
  }
  return best;
}

// A start that another answer is about to read is read once.
bool Batcher::awaits_shared_start(const Answer& answer, int reusable) {
  for (Entry& entry : running_) {
    Answer& reader = entry.answer;
    if (reader.options().cache_namespace != answer.options().cache_namespace) continue;
    if (reader.held() >= reader.prompt_length()) continue;
    const int shared = get_common_prefix_length(answer, reader.text().first(reader.prompt_length()));
    if (shared <= reader.held() || shared < reusable + min_prefill_row_count) continue;
    if (engine_.cache().forgets() && !reader.is_checkpoint(shared)) reader.add_checkpoint(shared);
    return true;
  }
  return false;
}

// Whether a slot and enough positions would be free if only `running` ran.
bool Batcher::can_admit(const Answer& answer, const Source& source, std::span<Entry* const> running) const {
  if (running.empty()) return true;
  if (running.size() == slots_.size()) return false;
  const int context = engine_.context();
  std::vector<int> busy;
  for (const Entry* entry : running) busy.push_back(entry->answer.sequence());
  int64_t needed = engine_.cache().positions_of(busy);
  needed += std::ssize(answer.text()) - engine_.cache().shared_with(busy, source.slot, source.reusable);
  needed += expected_growth(answer, context);
  for (const Entry* entry : running) needed += entry->answer.unread() + expected_growth(entry->answer, context);
  return needed <= context;
}

void Batcher::start(Entry& entry, const Source& source) {
  Answer& answer = entry.answer;
  const int slot = source.is_continued ? source.slot : least_used_idle_slot(false);
  slots_[slot] = {{.busy = true,
                   .task_id = entry.id,
                   .cache_namespace = answer.options().cache_namespace,
                   .sampler = answer.options().sampler,
                   .max_tokens = answer.options().max_tokens},
                  answer.prompt_length()};
  const bool forks = slot != source.slot && source.reusable > 0;
  if (slot != source.slot) engine_.truncate(slot, 0);
  engine_.assign_namespace(slot, answer.options().cache_namespace);
  if (source.reusable > 0) evict_for(source.reusable % page_positions, source.slot);  // for a copy of the last page
  forks ? engine_.fork(source.slot, slot, source.reusable) : engine_.truncate(slot, source.reusable);
  answer.move_to(slot);

  if (!engine_.cache().forgets() || answer.options().embeds) return;
  // With no hint from the caller, the same prompt may come again, or a longer one.
  const int last = answer.prompt_length() - 1;
  if (answer.options().checkpoints.empty() && last >= min_prefill_row_count) answer.add_checkpoint(last);
  // Where two prompts have parted, a third is likely to.
  const int parting = std::min(source.longest_match, last);
  if (parting >= answer.held() + min_prefill_row_count) answer.add_checkpoint(parting);
}

// ---- Eviction and preemption

// An empty one comes first, if it may. Negative if there is none.
int Batcher::least_used_idle_slot(bool must_hold_text, int spared) const {
  int found = -1;
  const auto rank = [&](int slot) { return std::pair(engine_.cache().length(slot) > 0, slots_[slot].last_use); };
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot].status.busy || slot == spared || (must_hold_text && !rank(slot).first)) continue;
    if (found < 0 || rank(slot) < rank(found)) found = slot;
  }
  return found;
}

// Cuts the ends off idle slots until this many positions are free. False if that is not enough.
bool Batcher::evict_for(int positions, int spared) {
  const Cache& cache = engine_.cache();
  while (cache.free_positions() < positions) {
    const int slot = least_used_idle_slot(true, spared);
    if (slot < 0) return false;
    const int kept = cache.length(slot) - (positions - cache.free_positions());
    engine_.truncate(slot, kept / page_positions * page_positions);
  }
  return true;
}

// False if an answer had to step aside, or must do so once no batch is under way, which leaves the batch to be planned
// again. One alone always has room for its own rows, and takes no more guesses than fit.
bool Batcher::make_room(int positions) {
  if (evict_for(positions) || running_.size() == 1) return true;
  if (!under_way_.empty()) return false;
  preempt_task(*select_victim(list_running_tasks()));
  return false;
}

// The task becomes the first of its job to wait. Its slot keeps its tokens until another task needs the slot or pages.
void Batcher::preempt_task(const Entry& entry) {
  JobState& job = *entry.job;
  release_slot(entry);
  job.waiting.splice(job.waiting.begin(), running_, std::ranges::find(running_, entry.id, &Entry::id));
  if (job.running_count == 0) job.queue_order = -++queue_counter_;
}

void Batcher::release_slot(const Entry& entry) {
  if (--entry.job->running_count == 0) entry.job->wait_start_batch = totals_.batches;
  Slot& slot = slots_[entry.answer.sequence()];
  slot.status.busy = false;
  slot.last_use = ++uses_;
}

}  // namespace ochre
