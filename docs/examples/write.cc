// Connects two QPs and writes from one to the other. It runs on $WICK_DEVICE, or on the emulator.
#include <iostream>

#include "wick/devices.h"

absl::Status Run() {
  WICK_ASSIGN_OR_RETURN(wick::Device device, wick::OpenDevice());
  WICK_RETURN_IF_ERROR(device.WaitForPort().status());

  char inbox[64] = {};
  WICK_ASSIGN_OR_RETURN(wick::Pd pd, wick::Pd::Create(device));
  WICK_ASSIGN_OR_RETURN(wick::Mr mr,
                        wick::Mr::Register(pd, inbox, sizeof(inbox), wick::Access::kRemoteWrite));
  WICK_ASSIGN_OR_RETURN(wick::Cq cq, wick::Cq::Create(device));
  WICK_ASSIGN_OR_RETURN(wick::Qp alice, wick::Qp::Create(pd, cq, cq));
  WICK_ASSIGN_OR_RETURN(wick::Qp bob, wick::Qp::Create(pd, cq, cq));

  // Between two machines, send address.ToBytes() and use QpAddress::FromBytes.
  WICK_ASSIGN_OR_RETURN(wick::QpAddress of_alice, alice.Address());
  WICK_ASSIGN_OR_RETURN(wick::QpAddress of_bob, bob.Address());
  WICK_RETURN_IF_ERROR(alice.Connect(of_bob));
  WICK_RETURN_IF_ERROR(bob.Connect(of_alice));

  WICK_RETURN_IF_ERROR(ToStatus(alice.Write(wick::Inline("hello over RC"), mr.Remote())));
  WICK_ASSIGN_OR_RETURN(wick::Completion completion, cq.Wait(absl::Seconds(10)));
  WICK_RETURN_IF_ERROR(completion.status());
  std::cout << inbox << '\n';
  return absl::OkStatus();
}

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
