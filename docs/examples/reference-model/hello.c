/* Sends a message from one adapter to another, and checks it. */
#include <stdio.h>
#include <string.h>
#include <wick/c.h>
#define TRY(call) if ((call) != WICK_OK) return fprintf(stderr, "%s\n", wick_last_error()), 1

int main(void) {
  static char memory[2][64] = {"hello from C"};
  wick_fabric* fabric;
  struct { wick_device* device; wick_pd* pd; wick_mr* mr; wick_cq* cq; wick_qp* qp; } end[2];
  wick_qp_address address[2];
  wick_completion done;
  TRY(wick_fabric_create("seed=7", NULL, NULL, &fabric));
  for (int i = 0; i < 2; ++i) {
    TRY(wick_fabric_add_device(fabric, NULL, &end[i].device));
    TRY(wick_pd_create(end[i].device, &end[i].pd));
    TRY(wick_mr_register(end[i].pd, memory[i], 64, WICK_ALL_ACCESS, &end[i].mr));
    TRY(wick_cq_create(end[i].device, NULL, &end[i].cq));
    TRY(wick_qp_create(end[i].pd, end[i].cq, end[i].cq, NULL, &end[i].qp));
    TRY(wick_qp_get_address(end[i].qp, &address[i]));
  }
  for (int i = 0; i < 2; ++i) TRY(wick_qp_connect(end[i].qp, &address[1 - i], NULL));
  const wick_request receive = {.operation = WICK_OP_RECEIVE, .mr = end[1].mr, .length = 64};
  const wick_request send = {.operation = WICK_OP_SEND, .mr = end[0].mr, .length = 64};
  TRY(wick_qp_post(end[1].qp, &receive));
  TRY(wick_qp_post(end[0].qp, &send));
  TRY(wick_cq_wait(end[1].cq, 1000000000, &done));
  return done.length != 64 || memcmp(memory[0], memory[1], 64) != 0 || puts(memory[1]) < 0;
}
