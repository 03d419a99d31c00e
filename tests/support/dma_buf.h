// A dma-buf for tests, with nothing of Wick's: a udmabuf where the host has them, and else the
// memfd that stands in for one.
#pragma once

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <system_error>
#include <utility>

namespace wick::testing {

class TestDmaBuf {
 public:
  explicit TestDmaBuf(size_t size) : size_(size), fd_(memfd_create("test", MFD_ALLOW_SEALING)) {
    Check(ftruncate(fd_, static_cast<off_t>(size)) == 0, "ftruncate");
    bytes_ = static_cast<uint8_t*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0));
    Check(bytes_ != MAP_FAILED, "mmap");
    const int exporter = open("/dev/udmabuf", O_RDWR);
    std::cout << (exporter >= 0 ? "on a udmabuf\n" : "on a memfd\n");
    if (exporter < 0) return;
    Check(fcntl(fd_, F_ADD_SEALS, F_SEAL_SHRINK) == 0, "F_ADD_SEALS");
    udmabuf_create request = {static_cast<uint32_t>(fd_), 0, 0, size};
    close(std::exchange(fd_, ioctl(exporter, UDMABUF_CREATE, &request)));
    Check(fd_ >= 0, "UDMABUF_CREATE");
    close(exporter);
  }
  TestDmaBuf(const TestDmaBuf&) = delete;
  ~TestDmaBuf() {
    Close();
    Unmap();
  }

  int fd() const { return fd_; }
  // The pages behind it, which the test reaches without the exporter.
  uint8_t* at(size_t offset = 0) const { return bytes_ + offset; }
  void Close() {
    if (fd_ >= 0) close(std::exchange(fd_, -1));
  }
  void Unmap() {
    if (bytes_ != nullptr) munmap(std::exchange(bytes_, nullptr), size_);
  }

 private:
  static void Check(bool ok, const char* what) {
    if (!ok) throw std::system_error(errno, std::generic_category(), what);
  }

  size_t size_;
  int fd_;
  uint8_t* bytes_ = nullptr;
};

}  // namespace wick::testing
