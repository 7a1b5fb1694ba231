#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hub/gguf_kind.h"
#include "server/catalog.h"
#include "server/served_model.h"

namespace ochre::server {

// Allocates a model's memory and reads its weights. It is called at most once.
using ModelLoader = std::function<std::unique_ptr<ServedModel>()>;

struct LibraryOptions {
  // The model that the command line names. It is loaded at the start, and answers to any name.
  std::optional<Offer> only;
  std::function<std::vector<Offer>()> find;  // otherwise, those that a request may name
  // Validates a model without using a device, and throws if it cannot be loaded. It is called before any eviction.
  std::function<ModelLoader(const Offer&)> prepare;
  int most_loaded = 1;    // zero: no limit
  int idle_seconds = -1;  // then a model is unloaded; negative: never
  int most_waiting = 256;
};

// A model as it stands at one moment.
struct Holding {
  Offer offer;
  bool is_loading = false;
  std::shared_ptr<const ServedModel> model;  // null unless it is loaded
  std::shared_ptr<const Json> description;   // null unless it has ever been
};

// The models, and which of them are in memory. One stays there while any pointer to it that was handed out lives.
// Every method but `run` may be called from any thread.
class Library {
 public:
  explicit Library(LibraryOptions options) : options_(std::move(options)) {}

  // Loads and unloads until `stop`, all on this thread, and returns with nothing loaded. Throws if the named model
  // cannot be loaded at the start.
  void run();
  // Ends the answers in progress, and refuses new ones.
  void stop();

  bool serves_on_demand() const { return !options_.only; }
  bool is_stopping() const;
  bool is_loading() const;
  // A Refusal until the named model has been loaded, and after `stop`.
  void require_ready() const;
  // Throws a Refusal if no offered model can be loaded, and then has the load retried in the background.
  void require_loadable_model();
  // Returns whether `model` will be unloaded as soon as it has no borrower.
  bool is_eviction_pending(const ServedModel* model) const;

  // Waits until the model is loaded. An empty name is enough if there is only one.
  std::shared_ptr<const ServedModel> borrow(const std::string& name, const std::function<bool()>& client_gone);
  // Has it unloaded as soon as it is idle.
  void dismiss(const std::string& name);

  // These load nothing, and do not count as use.
  Holding look_at(const std::string& name);
  std::vector<Holding> offered();
  std::vector<Holding> loaded();  // the latest used first

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Entry {
    Offer offer;
    std::unique_ptr<ServedModel> model;
    std::shared_ptr<const Json> description;
    int borrowers = 0;
    Clock::time_point last_used;
    bool is_dismissed = false;
    // Of the latest attempt to load it.
    hub::FileVersions file_versions;
    std::exception_ptr load_error;
    Clock::time_point next_eviction_time;  // until then, the same `file_versions` may not evict a model again
  };
  // A request that waits for a model. If there is no failure, it has been counted as a borrower.
  struct Claim {
    Entry* entry;
    bool is_settled = false;
    std::exception_ptr failure;
  };

  // These must be called without the lock.
  Offer resolve(const std::string& name);
  std::vector<Offer> refresh_offers();
  std::shared_ptr<const ServedModel> pointer_to(Entry& entry, bool is_use);
  Holding holding_of(const Offer& offer);
  // These need the lock.
  Entry& get_entry(const Offer& offer);
  void settle(const Entry* entry, const std::exception_ptr& failure);
  bool serve_first_claim(Lock& lock);
  Entry* choose_victim(const Entry* previous_victim);
  void replace_model(Entry& victim, Entry& replacement, Lock& lock);
  bool retry_failed_load(Lock& lock);
  void record_load_failure(Entry& entry, Lock& lock);
  void unload_idle_or_wait(Lock& lock);
  void run_load_step(const Entry& entry, Lock& lock, const std::function<void()>& step);
  void prepare(Entry& entry, Lock& lock);
  void load(Entry& entry, Lock& lock);
  void unload(Entry& entry, Lock& lock);

  const LibraryOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable work_;     // wakes `run`
  std::condition_variable settled_;  // wakes the claimants
  std::vector<Offer> offers_;        // the latest result of `options_.find`
  std::list<Entry> entries_;
  std::list<Claim*> claims_;  // the oldest first
  const Entry* loading_ = nullptr;
  const Entry* leaving_ = nullptr;   // must make room, so it is lent no more: steady use cannot starve another model
  const Entry* prepared_ = nullptr;  // the model that `loader_` loads
  ModelLoader loader_;
  Entry* unloadable_ = nullptr;  // its load failed, and no other model is loaded or untried
  bool is_retry_requested_ = false;
  Clock::time_point next_retry_time_;
  bool has_started_ = false;
  bool is_stopping_ = false;
};

}  // namespace ochre::server
