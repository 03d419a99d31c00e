/* Sends a message from one adapter to another, and checks it. */
#include <stdio.h>
#include <string.h>
#include <wick/c.h>
#define TRY(call) \
  if ((call) != WICK_OK) return fprintf(stderr, "%s\n", wick_last_error()), 1

int main(void) {
  static char memory[2][64] = {"hello from C"};
  wick_fabric* fabric;
  wick_device* device;
  wick_pd* pd;
  wick_completion done;
  wick_mr* mr[2];
  wick_cq* cq[2];
  wick_qp* qp[2];
  wick_qp_address address[2];
  TRY(wick_fabric_create("seed=7", NULL, NULL, &fabric));
  for (int i = 0; i < 2; ++i) {
    TRY(wick_fabric_add_device(fabric, NULL, &device));
    TRY(wick_pd_create(device, &pd));
    TRY(wick_mr_register(pd, memory[i], 64, WICK_ALL_ACCESS, &mr[i]));
    TRY(wick_cq_create(device, NULL, &cq[i]));
    TRY(wick_qp_create(pd, cq[i], cq[i], NULL, &qp[i]));
    TRY(wick_qp_get_address(qp[i], &address[i]));
  }
  for (int i = 0; i < 2; ++i) TRY(wick_qp_connect(qp[i], &address[1 - i], NULL));
  TRY(wick_qp_post(qp[1],
                   &(wick_request){.operation = WICK_OP_RECEIVE, .mr = mr[1], .length = 64}));
  TRY(wick_qp_post(qp[0], &(wick_request){.operation = WICK_OP_SEND, .mr = mr[0], .length = 64}));
  TRY(wick_cq_wait(cq[1], 1000000000, &done));
  return done.length != 64 || memcmp(memory[0], memory[1], 64) != 0 || puts(memory[1]) < 0;
}
