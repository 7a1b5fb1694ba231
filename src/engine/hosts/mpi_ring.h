#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/shared_library.h"
#include "engine/hosts/ring.h"

namespace ochre::hosts {

// The ring of a job that mpirun started, through the library of ochre_mpi.c.
class MpiRing : public Ring {
 public:
  // Null if this process is alone.
  static std::unique_ptr<MpiRing> join();
  explicit MpiRing(int launched);

  // The first thing to do. A difference between the ranks is an Error.
  void compare_builds(const std::string& build);
  void send(Message message) override;
  Message receive() override;
  // Ends the job in good order.
  void leave();
  // Ends every rank now, this one included. MPICH would leave those on other hosts waiting if it only exited.
  void abort();

 private:
  int previous() const { return (rank_ + size_ - 1) % size_; }
  void check(const char* problem);
  template <class Test>
  void wait_until(const Test& is_over);

  SharedLibrary library_;
  const char* (*start_)(int* rank, int* size) = nullptr;
  const char* (*send_)(int to, const void* data, int bytes) = nullptr;
  const char* (*peek_)(int from, int* bytes) = nullptr;
  const char* (*receive_)(int from, void* data, int bytes) = nullptr;
  const char* (*advance_)(int* is_sent, int* is_received) = nullptr;
  const char* (*finish_)() = nullptr;
  const char* (*abort_)() = nullptr;

  // MPI holds on to these two until they are complete.
  std::optional<Message> outgoing_;
  std::optional<std::string> incoming_;
  std::deque<Message> inbox_;
  std::string fault_;
  bool is_timed_ = false;  // the leader has a batch out; a load may take any time
  bool has_passed_farewell_ = false;
};

}  // namespace ochre::hosts
