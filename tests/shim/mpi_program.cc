// Checks four kinds of MPI traffic, and prints how many bytes each put on rank 0's port.
#include <mpi.h>

#include <algorithm>
#include <fstream>
#include <iostream>

namespace {

constexpr int kCount = 50000, kMostRanks = 8;
int rank, ranks;
long out[kMostRanks * kCount], in[kMostRanks * kCount];

long Word(int from, int index) { return from * 1000003L + index; }

void Expect(long actual, long wanted) {
  if (actual == wanted) return;
  std::cerr << "rank " << rank << " got " << actual << ", not " << wanted << '\n';
  MPI_Abort(MPI_COMM_WORLD, 1);
}

long BytesSent() {
  long dwords = 0;
  std::ifstream("/sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data") >> dwords;
  return dwords * 4;
}

void PingPong() {
  const int peer = rank ^ 1;
  for (int count = 1; count <= kCount; count *= 6) {
    if (rank < peer) MPI_Send(out, count, MPI_LONG, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(in, count, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank > peer) MPI_Send(out, count, MPI_LONG, peer, 0, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) Expect(in[i], Word(peer, i));
  }
}

void AllReduce() {
  MPI_Allreduce(out, in, kCount, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < kCount; ++i) Expect(in[i], Word(ranks * (ranks - 1) / 2, ranks * i));
}

void AllToAll() {
  MPI_Alltoall(out, kCount, MPI_LONG, in, kCount, MPI_LONG, MPI_COMM_WORLD);
  for (int i = 0; i < ranks * kCount; ++i) {
    Expect(in[i], Word(i / kCount, rank * kCount + i % kCount));
  }
}

void Put() {
  MPI_Win window = nullptr;
  MPI_Win_create(in, sizeof(in), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, kCount, MPI_LONG, (rank + 1) % ranks, 1, kCount, MPI_LONG, window);
  MPI_Win_fence(0, window);
  for (int i = 0; i < kCount; ++i) Expect(in[1 + i], Word((rank + ranks - 1) % ranks, i));
  MPI_Win_free(&window);
}

void Run(const char* name, void (*traffic)()) {
  std::ranges::fill(in, -1);
  const long before = BytesSent();
  MPI_Barrier(MPI_COMM_WORLD);
  traffic();
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) std::cout << name << ": " << BytesSent() - before << " bytes" << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Expect(ranks % 2 == 0 && ranks <= kMostRanks, 1);
  for (int i = 0; i < ranks * kCount; ++i) out[i] = Word(rank, i);
  Run("ping-pong", PingPong);
  Run("all-reduce", AllReduce);
  Run("all-to-all", AllToAll);
  Run("put", Put);
  return MPI_Finalize();
}
