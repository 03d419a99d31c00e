// Boots the hosts of a fat tree as a test would, and leaves them idle. Its caller takes the time
// and the memory.
#include <sys/resource.h>

#include <iostream>

#include "wick/testing.h"

int main(int argc, char** argv) try {
  const std::string hosts = argc > 1 ? argv[1] : "1024";
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  wick::testing::Fabric fabric({.topology = "fat-tree:" + hosts});
  for (int left = std::stoi(hosts); left > 0; --left) fabric.AddDevice();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
