#include "capi/boundary.h"

#include <map>
#include <mutex>
#include <new>
#include <string>

#include "base/log.h"
#include "cli/version.h"
#include "engine/scheduler.h"
#include "plan/backend.h"
#include "server/exchange.h"

namespace ochre::capi {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<const void*, std::any> objects;
};

// Never destroyed: the host's threads may still call while it exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// Needs no memory, and freeing it does nothing.
constexpr ochre_error out_of_memory{sizeof(ochre_error), OCHRE_ERROR_MEMORY,
                                    "out of memory; use a smaller model, or a smaller context (-c)"};

struct Failure : ochre_error {
  Failure(int32_t its_kind, const char* its_message) : ochre_error{.kind = its_kind}, text(its_message) {
    message = text.c_str();
  }

  std::string text;
};

std::shared_ptr<Failure> current_failure() {
  const auto as = [](int32_t kind, const std::exception& error) {
    return std::make_shared<Failure>(kind, error.what());
  };
  try {
    throw;
  } catch (const server::Refusal& error) {
    if (error.type == "exceed_context_size_error") return as(OCHRE_ERROR_TOO_LONG, error);
    return as(error.status < 500 ? OCHRE_ERROR_INVALID : OCHRE_ERROR_FAILED, error);
  } catch (const Cancelled& error) {
    return as(OCHRE_ERROR_CANCELLED, error);
  } catch (const Unavailable& error) {
    return as(OCHRE_ERROR_BUSY, error);
  } catch (const DeviceError& error) {
    return as(OCHRE_ERROR_FAILED, error);
  } catch (const Error& error) {
    return as(OCHRE_ERROR_INVALID, error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return as(OCHRE_ERROR_FAILED, error);
  }
}

}  // namespace

void keep(const void* address, std::any object) {
  const std::scoped_lock lock(registry().mutex);
  registry().objects[address] = std::move(object);
}

std::any find_kept(const void* address) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().objects.find(address);
  return found == registry().objects.end() ? std::any() : found->second;
}

const ochre_error* current_error() noexcept {
  try {
    return hand_out<ochre_error>(current_failure());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace ochre::capi

const char* ochre_version() {
  return ochre::cli::version;
}

void ochre_free(const void* object) {
  auto& [mutex, objects] = ochre::capi::registry();
  std::unique_lock lock(mutex);
  const auto node = objects.extract(object);
  lock.unlock();  // unloading a model takes a while
}

void ochre_set_logging(int is_on) {
  ochre::set_logging(is_on != 0);
}
