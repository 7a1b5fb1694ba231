#include "server/library.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "base/program.h"
#include "server/status.h"

namespace ochre::server {
namespace {

constexpr std::chrono::milliseconds between_looks_at_client{100};
constexpr std::chrono::seconds load_retry_interval{2};
constexpr std::chrono::minutes eviction_retry_interval{5};

// Releases a lock for the duration of a scope.
class ScopedUnlock {
 public:
  explicit ScopedUnlock(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  ScopedUnlock(const ScopedUnlock&) = delete;
  ScopedUnlock& operator=(const ScopedUnlock&) = delete;
  ~ScopedUnlock() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

Refusal stopping() {
  return {503, "", "the server is stopping"};
}

}  // namespace

void Library::run() {
  Lock lock(mutex_);
  if (options_.only && !is_stopping_) load(get_entry(*options_.only), lock);
  has_started_ = true;
  while (!is_stopping_) {
    try {
      if (!serve_first_claim(lock) && !retry_failed_load(lock)) unload_idle_or_wait(lock);
    } catch (const std::exception&) {  // out of memory, or the list of models cannot be read
      settle(nullptr, std::current_exception());
    }
  }
  for (Entry& entry : entries_) {
    work_.wait(lock, [&] { return entry.borrowers == 0; });
    if (entry.model) unload(entry, lock);
  }
}

void Library::stop() {
  const Lock lock(mutex_);
  is_stopping_ = true;
  settle(nullptr, std::make_exception_ptr(stopping()));
  for (const Entry& entry : entries_) {
    if (entry.model) entry.model->scheduler->stop();
  }
  work_.notify_all();
}

bool Library::is_stopping() const {
  const Lock lock(mutex_);
  return is_stopping_;
}

bool Library::is_loading() const {
  const Lock lock(mutex_);
  return loading_ != nullptr;
}

void Library::require_ready() const {
  const Lock lock(mutex_);
  if (is_stopping_) throw stopping();
  if (options_.only && !has_started_) throw Refusal(503, "", "Loading model");
}

void Library::require_loadable_model() {
  Lock lock(mutex_);
  if (options_.only && unloadable_ == nullptr && loading_ == nullptr) {
    // The file of a sleeping model may have been removed or replaced, and only a load shows whether it is usable.
    if (Entry& entry = get_entry(*options_.only); !entry.model) {
      if (hub::get_file_versions(entry.offer.path) != entry.file_versions) unloadable_ = &entry;
    }
  }
  if (unloadable_ == nullptr) return;
  // A proxy sends no requests to an unhealthy server, so nothing else would retry.
  if (loading_ == nullptr && Clock::now() >= next_retry_time_) {
    is_retry_requested_ = true;
    work_.notify_all();
  }
  throw Refusal(503, "", "no model is loaded, and its file has changed or cannot be loaded; see the log");
}

bool Library::is_eviction_pending(const ServedModel* model) const {
  const Lock lock(mutex_);
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.model.get() == model && (&entry == leaving_ || entry.is_dismissed);
  });
}

std::shared_ptr<const ServedModel> Library::borrow(const std::string& name, const std::function<bool()>& client_gone) {
  const Offer offer = resolve(name);
  Lock lock(mutex_);
  if (is_stopping_) throw stopping();
  Entry& entry = get_entry(offer);
  entry.is_dismissed = false;
  if (entry.model && &entry != leaving_) {
    ++entry.borrowers;
    entry.last_used = Clock::now();
    lock.unlock();
    return pointer_to(entry, true);
  }

  if (std::ssize(claims_) > options_.most_waiting) throw Unavailable("too many requests wait for a model; try again");
  Claim claim{&entry};
  claims_.push_back(&claim);
  work_.notify_all();
  while (!settled_.wait_for(lock, between_looks_at_client, [&] { return claim.is_settled; })) {
    if (!client_gone()) continue;
    claims_.remove(&claim);
    work_.notify_all();
    throw Refusal(499, "", "the client left");
  }
  lock.unlock();
  if (claim.failure) std::rethrow_exception(claim.failure);
  return pointer_to(entry, true);
}

void Library::dismiss(const std::string& name) {
  const Offer offer = resolve(name);
  const Lock lock(mutex_);
  get_entry(offer).is_dismissed = true;
  work_.notify_all();
}

Holding Library::look_at(const std::string& name) {
  return holding_of(resolve(name));
}

std::vector<Holding> Library::offered() {
  std::vector<Holding> holdings;
  for (const Offer& offer : options_.only ? std::vector{*options_.only} : refresh_offers()) {
    holdings.push_back(holding_of(offer));
  }
  return holdings;
}

std::vector<Holding> Library::loaded() {
  std::multimap<Clock::time_point, Offer, std::greater<>> offers;
  {
    const Lock lock(mutex_);
    for (const Entry& entry : entries_) {
      if (entry.model) offers.emplace(entry.last_used, entry.offer);
    }
  }
  std::vector<Holding> holdings;
  for (const auto& [time, offer] : offers) {
    if (Holding holding = holding_of(offer); holding.model) holdings.push_back(std::move(holding));
  }
  return holdings;
}

// A name is only ever compared with those on offer, so a request cannot reach any other file.
Offer Library::resolve(const std::string& name) {
  if (options_.only) return *options_.only;
  std::vector<Offer> loaded_offers;
  {
    const Lock lock(mutex_);
    const Offer* const offer = find_offer(offers_, name);
    if (offer != nullptr && get_entry(*offer).model) return *offer;
    for (const Entry& entry : entries_) {
      if (entry.model) loaded_offers.push_back(entry.offer);
    }
  }
  const std::vector<Offer> offers = refresh_offers();
  if (name.empty() && offers.size() == 1) return offers[0];
  if (const Offer* const offer = find_offer(offers, name)) return *offer;
  if (const Offer* const offer = find_offer(loaded_offers, name)) return *offer;  // its file has been removed
  const std::string_view cure =
      offers.empty() ? "the server has none, so download one with `ochre pull`" : "GET /v1/models lists the names";
  if (name.empty()) throw Refusal(400, "model", std::format("is required; {}", cure));
  throw Refusal(404, "model", std::format("'{:.200}' is not here; {}", name, cure));
}

// A new file or download may take a name from another file, even from one that is loaded.
std::vector<Offer> Library::refresh_offers() {
  std::vector<Offer> offers = options_.find();
  const Lock lock(mutex_);
  offers_ = offers;
  for (Entry& entry : entries_) {
    const auto same_offer = std::ranges::find_if(offers, std::bind_front(&Offer::has_same_source, &entry.offer));
    if (same_offer != offers.end()) {
      entry.offer.names = same_offer->names;
    } else if (entry.model && find_offer(offers, entry.offer.names[0]) != nullptr) {
      entry.offer.names = {sanitize_name(entry.offer.path.string())};
      entry.is_dismissed = true;
      work_.notify_all();
    }
  }
  return offers;
}

Library::Entry& Library::get_entry(const Offer& offer) {
  const auto is_match = [&](const Entry& entry) { return options_.only || entry.offer.has_same_source(offer); };
  const auto found = std::ranges::find_if(entries_, is_match);
  return found != entries_.end() ? *found : entries_.emplace_back(Entry{offer});
}

// For a borrower that has been counted. The deleter takes the lock, and also runs if the pointer cannot be allocated.
std::shared_ptr<const ServedModel> Library::pointer_to(Entry& entry, bool is_use) {
  return {entry.model.get(), [this, &entry, is_use](const ServedModel*) {
            const Lock lock(mutex_);
            if (is_use) entry.last_used = Clock::now();
            if (--entry.borrowers == 0) work_.notify_all();
          }};
}

Holding Library::holding_of(const Offer& offer) {
  Lock lock(mutex_);
  Entry& entry = get_entry(offer);
  Holding holding{entry.offer, &entry == loading_, nullptr, entry.description};
  if (entry.model) {
    ++entry.borrowers;
    lock.unlock();
    holding.model = pointer_to(entry, false);
  }
  return holding;
}

// The claims on one entry, or with none on all.
void Library::settle(const Entry* entry, const std::exception_ptr& failure) {
  claims_.remove_if([&](Claim* claim) {
    if (entry != nullptr && claim->entry != entry) return false;
    claim->is_settled = true;
    claim->failure = failure;
    if (!failure) ++claim->entry->borrowers;
    return true;
  });
  settled_.notify_all();
}

// Takes one step towards it. False if there is none to take yet.
bool Library::serve_first_claim(Lock& lock) {
  const Entry* const previous_victim = std::exchange(leaving_, nullptr);
  if (claims_.empty()) {
    prepared_ = nullptr;
    loader_ = nullptr;
    return false;
  }
  Entry& requested = *claims_.front()->entry;
  if (requested.model) {
    settle(&requested, nullptr);
    return true;
  }

  Entry* const victim = choose_victim(previous_victim);
  if (victim != nullptr && Clock::now() < requested.next_eviction_time &&
      hub::get_file_versions(requested.offer.path) == requested.file_versions) {
    settle(&requested, requested.load_error);
    return true;
  }
  try {
    if (prepared_ != &requested) {
      prepare(requested, lock);
    } else if (victim == nullptr) {
      load(requested, lock);
    } else if (victim->borrowers == 0) {
      replace_model(*victim, requested, lock);
    } else {
      leaving_ = victim;
      return false;
    }
  } catch (const std::exception&) {
    record_load_failure(requested, lock);
    settle(&requested, requested.load_error);
  }
  return true;
}

// Returns the model to evict before another is loaded, or null if there is no need.
Library::Entry* Library::choose_victim(const Entry* previous_victim) {
  std::vector<Entry*> residents;
  for (Entry& entry : entries_) {
    if (entry.model) residents.push_back(&entry);
  }
  if (options_.most_loaded == 0 || std::ssize(residents) < options_.most_loaded) return nullptr;
  return std::ranges::min(residents, {}, [&](const Entry* entry) {
    return std::tuple(entry->borrowers > 0, entry != previous_victim, entry->last_used);
  });
}

// Whether a valid model fits in memory is known only after the eviction. If it does not, `victim` is loaded again.
void Library::replace_model(Entry& victim, Entry& replacement, Lock& lock) {
  const bool was_dismissed = victim.is_dismissed;
  unload(victim, lock);
  try {
    load(replacement, lock);
  } catch (const std::exception&) {
    replacement.next_eviction_time = Clock::now() + eviction_retry_interval;
    try {
      if (!was_dismissed && !is_stopping_) load(victim, lock);
    } catch (const std::exception&) {
      record_load_failure(victim, lock);
    }
    throw;
  }
}

// Returns false if no retry is due.
bool Library::retry_failed_load(Lock& lock) {
  if (!std::exchange(is_retry_requested_, false) || unloadable_ == nullptr) return false;
  Entry& entry = *unloadable_;
  try {
    load(entry, lock);
  } catch (const std::exception&) {
    record_load_failure(entry, lock);
  }
  return true;
}

// Must be called while the exception from `prepare` or `load` is being handled.
void Library::record_load_failure(Entry& entry, Lock& lock) {
  next_retry_time_ = Clock::now() + load_retry_interval;
  const Refusal cause = convert_current_exception();
  log("cannot load {}: {}", entry.offer.names[0], cause.what());
  entry.load_error = std::make_exception_ptr(
      Refusal(std::max(cause.status, 500), "model", std::format("cannot be loaded: {}", cause.what())));

  if (std::ranges::any_of(entries_, [](const Entry& other) { return other.model != nullptr; })) return;
  if (!options_.only) {
    const ScopedUnlock unlocked(lock);
    refresh_offers();
  }
  const auto has_failed = [&](const Offer& offer) { return get_entry(offer).load_error != nullptr; };
  const bool is_unusable = options_.only || (!offers_.empty() && std::ranges::all_of(offers_, has_failed));
  unloadable_ = !is_unusable ? nullptr : options_.only ? &entry : &get_entry(offers_[0]);
}

void Library::unload_idle_or_wait(Lock& lock) {
  std::optional<Clock::time_point> next;
  for (Entry& entry : entries_) {
    if (!entry.model || entry.borrowers > 0) continue;
    if (entry.is_dismissed) return unload(entry, lock);
    if (options_.idle_seconds < 0) continue;
    const Clock::time_point end = entry.last_used + std::chrono::seconds(options_.idle_seconds);
    if (end <= Clock::now()) return unload(entry, lock);
    next = std::min(next.value_or(end), end);
  }
  if (next) {
    work_.wait_until(lock, *next);
  } else {
    work_.wait(lock);
  }
}

// Runs `step` without the lock, while `entry` counts as loading.
void Library::run_load_step(const Entry& entry, Lock& lock, const std::function<void()>& step) {
  loading_ = &entry;
  prepared_ = nullptr;
  try {
    const ScopedUnlock unlocked(lock);
    step();
  } catch (...) {
    loading_ = nullptr;
    throw;
  }
  loading_ = nullptr;
}

void Library::prepare(Entry& entry, Lock& lock) {
  const Offer offer = entry.offer;
  entry.file_versions = hub::get_file_versions(offer.path);
  entry.next_eviction_time = {};
  run_load_step(entry, lock, [&] {
    log("loading {}", offer.names[0]);
    loader_ = options_.prepare(offer);
  });
  prepared_ = &entry;
}

void Library::load(Entry& entry, Lock& lock) {
  if (prepared_ != &entry) prepare(entry, lock);
  std::unique_ptr<ServedModel> model;
  std::shared_ptr<const Json> description;
  run_load_step(entry, lock, [&] {
    model = std::exchange(loader_, nullptr)();
    description = std::make_shared<const Json>(describe(*model));
  });
  if (options_.only || !entry.offer.ollama_name.empty()) entry.offer.path = model->path;
  entry.file_versions = hub::get_file_versions(entry.offer.path);
  entry.model = std::move(model);
  entry.description = std::move(description);
  entry.last_used = Clock::now();
  entry.load_error = nullptr;
  unloadable_ = nullptr;
  log("{} is ready", entry.offer.names[0]);  // under the lock, so that whoever has read it is served
}

void Library::unload(Entry& entry, Lock& lock) {
  const std::string name = entry.offer.names[0];
  std::unique_ptr<ServedModel> model = std::move(entry.model);
  entry.is_dismissed = false;
  const ScopedUnlock unlocked(lock);
  model.reset();
  release_free_memory();
  log("unloaded {}", name);
}

}  // namespace ochre::server
