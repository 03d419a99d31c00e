// Prints the mean microseconds of an MPI_Allreduce of 8 bytes.
#include <mpi.h>

#include <iostream>

namespace {

// Gives the mean seconds, or aborts on a wrong sum.
double TimeRounds(long rounds, long ranks) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (long round = 0; round < rounds; ++round) {
    long sum = 0;
    MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (sum != round * ranks) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return (MPI_Wtime() - start) / static_cast<double>(rounds);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const long rounds = 80'000 / (long{ranks} * ranks);
  TimeRounds(rounds / 4, ranks);
  const double seconds = TimeRounds(rounds, ranks);
  if (rank == 0) std::cout << seconds * 1e6 << "\n";
  return MPI_Finalize();
}
