#include "engine/hosts/mpi_ring.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <thread>

#include "base/program.h"

namespace ochre::hosts {
namespace {

// A wait naps for this share of the time that it has taken, so it ends about that late, and an idle rank looks 50
// times a second.
constexpr double nap_share = 1.0 / 128;
constexpr double shortest_nap_seconds = 20e-6;
constexpr double longest_nap_seconds = 0.02;
// A host that loses power closes no connection, so mpirun may not notice. This is beyond any batch.
constexpr int default_patience_seconds = 600;

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : static_cast<int>(std::strtol(text, nullptr, 10));
}

int patience_seconds() {
  const int given = number_in("OCHRE_MPI_TIMEOUT");
  return given > 0 ? given : default_patience_seconds;
}

SharedLibrary open_library() {
  const Path beside = program_folder() / "libochre_mpi.so";
  std::vector<std::string> names = {beside.string(), (program_folder() / "../lib/libochre_mpi.so").string()};
  if (const char* given = std::getenv("OCHRE_MPI_LIBRARY")) names = {given};
  return {names, std::format("mpirun started ochre, but its link to MPI does not load; make it with `mpicc -shared "
                             "-fPIC -O2 ochre_mpi.c -o {}`, as docs/hosts.md says",
                             names[0])};
}

}  // namespace

std::unique_ptr<MpiRing> MpiRing::join() {
  const int launched = std::max(number_in("OMPI_COMM_WORLD_SIZE"), number_in("PMI_SIZE"));
  return launched > 1 ? std::make_unique<MpiRing>(launched) : nullptr;
}

MpiRing::MpiRing(int launched) : library_(open_library()) {
  library_.bind(start_, "ochre_mpi_start");
  library_.bind(send_, "ochre_mpi_send");
  library_.bind(peek_, "ochre_mpi_peek");
  library_.bind(receive_, "ochre_mpi_receive");
  library_.bind(advance_, "ochre_mpi_advance");
  library_.bind(finish_, "ochre_mpi_finish");
  library_.bind(abort_, "ochre_mpi_abort");
  if (const char* problem = start_(&rank_, &size_)) throw Error("MPI does not start: {}; check its install", problem);
  if (size_ == launched) return;
  throw Error("mpirun started {} processes, but MPI sees {}; make {} with the mpicc that came with that mpirun",
              launched, size_, library_.name());
}

// Every version must be able to read a greeting, so its form never changes.
void MpiRing::compare_builds(const std::string& build) {
  if (leads()) send(Message(Subject::greeting).put(build));
  Message greeting = receive();
  std::string leaders;
  greeting.take(leaders);
  if (leaders != build)
    throw Error("runs ochre {}, and rank 0 runs {}; install one version on every host", build, leaders);
  if (!leads()) send(std::move(greeting));
}

void MpiRing::check(const char* problem) {
  if (problem != nullptr && fault_.empty()) fault_ = problem;
  if (!fault_.empty()) throw LinkError("the link to the other hosts has failed: {}; start the job again", fault_);
}

// It takes in messages meanwhile, so ranks that all wait to send do not block one another.
template <class Test>
void MpiRing::wait_until(const Test& is_over) try {
  for (const Stopwatch waited; !is_over();) {
    int bytes = -1, is_sent = 0, is_received = 0;
    if (!incoming_) check(peek_(previous(), &bytes));
    if (bytes >= 0) check(receive_(previous(), incoming_.emplace(bytes, '\0').data(), bytes));
    check(advance_(&is_sent, &is_received));
    if (is_sent != 0) outgoing_.reset();
    if (is_received != 0 && incoming_) inbox_.emplace_back(*std::exchange(incoming_, std::nullopt));
    if (is_over()) return;
    if (is_timed_ && waited.seconds() > patience_seconds())
      check(std::format("a batch has not come back in {} s (OCHRE_MPI_TIMEOUT)", patience_seconds()).c_str());
    const double nap = incoming_ ? 0 : waited.seconds() * nap_share;
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::clamp(nap, shortest_nap_seconds, longest_nap_seconds)));
  }
} catch (const std::bad_alloc&) {
  check("out of memory");  // a message may have been lost, so the ranks can no longer be kept in step
}

void MpiRing::send(Message message) {
  check(nullptr);
  if (message.bytes().size() > INT_MAX) throw LinkError("a batch is too large for one message; lower -ub");
  has_passed_farewell_ = message.subject() == Subject::farewell;
  is_timed_ = leads() && message.subject() == Subject::parcel;
  const std::string& bytes = outgoing_.emplace(std::move(message)).bytes();
  check(send_((rank_ + 1) % size_, bytes.data(), static_cast<int>(bytes.size())));
  wait_until([&] { return !outgoing_; });
}

Message MpiRing::receive() {
  check(nullptr);
  wait_until([&] { return !inbox_.empty(); });
  Message message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void MpiRing::leave() {
  if (leads()) send(Message(Subject::farewell));
  if (leads() || !has_passed_farewell_) {
    Message last = receive();
    if (last.subject() != Subject::farewell) throw Error("rank 0 has more work; give every rank the same command");
    if (!leads()) send(std::move(last));
  }
  check(finish_());
}

void MpiRing::abort() {
  std::this_thread::sleep_for(std::chrono::milliseconds(300));  // for the launcher to pass on the last message
  abort_();
}

}  // namespace ochre::hosts
