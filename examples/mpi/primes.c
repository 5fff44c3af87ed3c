/* Counts the primes below a limit. Each rank tests its share, and a collective adds up the counts. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int is_prime(long number) {
  for (long divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return 0;
  }
  return number >= 2;
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  long limit = 0;
  if (rank == 0) limit = argc > 1 ? atol(argv[1]) : 1000000;
  MPI_Bcast(&limit, 1, MPI_LONG, 0, MPI_COMM_WORLD);

  long mine = 0, all = 0;
  for (long number = limit * rank / size; number < limit * (rank + 1) / size; ++number) mine += is_prime(number);
  MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);

  const char* container = getenv("HEDDLE_CONTAINER_ID");
  printf("rank %d of %d in %s found %ld of the %ld primes below %ld\n", rank, size,
         container ? container : "no container", mine, all, limit);
  MPI_Finalize();
  return 0;
}
