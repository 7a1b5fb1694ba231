#pragma once

#include <any>
#include <memory>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "ochre.h"

// Ownership and errors, as they cross the C interface.
namespace ochre::capi {

class Cancelled : public Error {
 public:
  Cancelled() : Error("the stream was cancelled") {}
};

// What has been handed out and not yet freed, by the address that the caller has.
void keep(const void* address, std::any object);
std::any find_kept(const void* address);

// `Object` derives from the C struct `View`, and owns what that points to.
template <class View, class Object>
const View* hand_out(std::shared_ptr<Object> object) {
  View* const view = object.get();
  view->size = sizeof(View);
  keep(view, std::move(object));
  return view;
}

// Null if there is none. The object outlives the call that asks, even if another thread frees it meanwhile.
template <class Object>
std::shared_ptr<Object> find(const void* address) {
  const std::any kept = find_kept(address);
  const auto* object = std::any_cast<std::shared_ptr<Object>>(&kept);
  return object != nullptr ? *object : nullptr;
}

// The same for an argument that must be there.
template <class Object>
std::shared_ptr<Object> take_back(const void* address, std::string_view name) {
  if (auto object = find<Object>(address)) return object;
  throw Error("{}: is NULL, or has been freed", name);
}

// Within a handler of any exception.
const ochre_error* current_error() noexcept;

// The body of a function that can fail: no exception leaves it.
template <class View, class Work>
const ochre_error* attempt(const View** result, Work work) noexcept {
  try {
    if (result == nullptr) throw Error("the last argument is NULL; give the address of a pointer for the result");
    *result = nullptr;
    *result = work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

}  // namespace ochre::capi
