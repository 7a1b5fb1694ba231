// All that ochre asks of MPI. Implementations differ in their binary interface, so this is compiled with yours:
//
//   mpicc -shared -fPIC -O2 ochre_mpi.c -o libochre_mpi.so
//
// No call waits for a message, since MPI's own waits spin. Each returns null, or the text of an error.
#include <mpi.h>
#include <stddef.h>

// At most one message is on its way out, and one on its way in.
static MPI_Request outgoing = MPI_REQUEST_NULL;
static MPI_Request incoming = MPI_REQUEST_NULL;

static const char* describe(int code) {
  static char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (code == MPI_SUCCESS) return NULL;
  return MPI_Error_string(code, text, &length) == MPI_SUCCESS ? text : "an unknown error";
}

const char* ochre_mpi_start(int* rank, int* size) {
  int level = 0;
  const int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
  if (code != MPI_SUCCESS) return describe(code);
  if (level < MPI_THREAD_SERIALIZED) return "it was built without threads";
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
  return describe(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
}

const char* ochre_mpi_send(int to, const void* data, int bytes) {
  return describe(MPI_Isend(data, bytes, MPI_BYTE, to, 0, MPI_COMM_WORLD, &outgoing));
}

// `bytes` is negative if no message is waiting.
const char* ochre_mpi_peek(int from, int* bytes) {
  int is_waiting = 0;
  MPI_Status status;
  const int code = MPI_Iprobe(from, 0, MPI_COMM_WORLD, &is_waiting, &status);
  *bytes = -1;
  return describe(code == MPI_SUCCESS && is_waiting ? MPI_Get_count(&status, MPI_BYTE, bytes) : code);
}

const char* ochre_mpi_receive(int from, void* data, int bytes) {
  return describe(MPI_Irecv(data, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD, &incoming));
}

// Moves both messages on, and says which are complete.
const char* ochre_mpi_advance(int* is_sent, int* is_received) {
  const int code = MPI_Test(&outgoing, is_sent, MPI_STATUS_IGNORE);
  return describe(code == MPI_SUCCESS ? MPI_Test(&incoming, is_received, MPI_STATUS_IGNORE) : code);
}

const char* ochre_mpi_abort(void) {
  return describe(MPI_Abort(MPI_COMM_WORLD, 1));
}

const char* ochre_mpi_finish(void) {
  return describe(MPI_Finalize());
}
