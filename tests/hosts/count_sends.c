// Linked into the link to MPI: adds a byte to the file SENDS.RANK for each message that this rank sends.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int counted_send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm group,
                 MPI_Request* request) {
  int rank = 0;
  char path[4096];
  MPI_Comm_rank(group, &rank);
  snprintf(path, sizeof path, "%s.%d", getenv("SENDS"), rank);
  FILE* log = fopen(path, "a");
  fputc('.', log);
  fclose(log);
  return PMPI_Isend(data, count, type, to, tag, group, request);
}
