// Checks cqe_writer against the model. Wick's driver sends random messages between two emulated
// adapters, over a lossy link. The design gets the packets that the second adapter gets, and a
// scoreboard compares its writes with that adapter's CQEs.
//   +operations=N  +seed=N  +model=PROFILE
module cqe_writer_tb;
  import wick_pkg::*;

  localparam int Receiver = 2, LongestMessage = 1200, FirstPsn = 'hffff00;
  localparam wick_u64_t Patience = 64'd60_000_000_000;

  logic clock = 0, reset = 1, in_valid = 0, in_last, in_ready, out_valid, out_ready = 0;
  logic [63:0] ring_address = 0, out_address;
  logic [23:0] qpn, user_index, first_psn = 24'(FirstPsn);
  logic [31:0] in_word;
  logic [127:0] out_data;
  cqe_writer #(.LogRingSize(6)) design_under_test (.*);

  wick_handle_t log, scoreboard, fabric, fault, device[2], pd[2], mr[2], cq[2], qp[2];
  wick_bytes_t packet, written;
  int completions = 0;

  // One cycle. The bus takes the design's writes only now and then.
  task automatic tick(output logic was_taken);
    out_ready = $urandom_range(3) != 0;
    #1 was_taken = in_valid && in_ready;
    if (out_valid && out_ready) begin
      for (int i = 0; i < 16; i++) written[i] = out_data[127-8*i-:8];
      wick_check(wick_scoreboard_from_design(scoreboard, WICK_WRITE, out_address, written, 16));
    end
    clock = 1;
    #1 clock = 0;
  endtask

  task automatic drive_packet(int size);
    logic was_taken;
    for (int at = 0; at < size; at += 4) begin
      {in_valid, in_last} = {1'b1, at + 4 >= size};
      in_word = {packet[at], packet[at+1], packet[at+2], packet[at+3]};
      do tick(was_taken); while (!was_taken);
    end
    in_valid = 0;
  endtask

  function automatic void connect();
    wick_qp_address_t address[2];
    for (int i = 0; i < 2; i++) begin
      wick_check(wick_fabric_add_device(fabric, "", device[i]));
      wick_check(wick_pd_create(device[i], pd[i]));
      wick_check(wick_mr_register(pd[i], 0, 4096, WICK_ALL_ACCESS, mr[i]));
      wick_check(wick_cq_create(device[i], "depth=63", cq[i]));
      wick_check(wick_qp_create(pd[i], cq[i], cq[i], $sformatf("psn=%0d", FirstPsn), qp[i]));
      wick_check(wick_qp_get_address(qp[i], address[i]));
    end
    for (int i = 0; i < 2; i++) wick_check(wick_qp_connect(qp[i], address[1-i], "mtu=256"));
  endfunction

  // Reads the receiving QP's context, as the design's firmware would have it.
  function automatic void configure();
    wick_bytes_t command, reply;
    wick_u64_t value;
    qpn = 24'(wick_fact(qp[1], "number"));
    wick_check(wick_layout_start("QUERY_QP", command, 16));
    wick_check(wick_field_set("QUERY_QP", "qpn", command, 16, 64'(qpn)));
    wick_check(wick_device_execute(device[1], command, 16, reply, 1024));
    wick_check(wick_field_get("QUERY_QP.reply", "user_index", reply, 1024, value));
    user_index = 24'(value);
  endfunction

  // A send or a write, with or without an immediate value.
  function automatic void run_random_operation();
    wick_request_t request = '0, receive = '0;
    wick_completion_t done;
    logic takes_receive;
    request.operation = $urandom_range(1) == 0 ? WICK_OP_SEND : WICK_OP_WRITE;
    request.flags = $urandom & (WICK_IMMEDIATE | WICK_SOLICITED);
    request.length = $urandom_range($urandom_range(1) == 0 ? 8 : LongestMessage);
    request.immediate = $urandom;
    request.mr = mr[0];
    request.remote_address = wick_fact(mr[1], "address");
    request.rkey = 32'(wick_fact(mr[1], "rkey"));
    takes_receive = request.operation == WICK_OP_SEND || (request.flags & WICK_IMMEDIATE) != 0;
    receive.operation = WICK_OP_RECEIVE;
    receive.mr = mr[1];
    receive.length = LongestMessage;
    if (takes_receive) wick_check(wick_qp_post(qp[1], receive));
    wick_check(wick_qp_post(qp[0], request));
    for (int i = 0; i <= int'(takes_receive); i++) begin
      wick_check(wick_cq_wait(cq[i], Patience, done));
      if (done.syndrome != 0) $fatal(1, "%s", wick_last_error());
    end
  endfunction

  // Gives the receiver's packets to the design, and its CQEs to the scoreboard.
  task automatic follow_the_model();
    wick_transaction_t each;
    logic unused;
    int status;
    forever begin
      status = wick_log_next(log, each);
      if (status == WICK_EMPTY) break;
      wick_check(status);
      if (each.node == Receiver && each.kind == WICK_PACKET_IN) begin
        wick_check(wick_log_read(log, 0, packet, each.size));
        drive_packet(int'(each.size));
      end else if (each.node == Receiver && each.purpose == WICK_FOR_CQE &&
                   64'(each.queue_number) == wick_fact(cq[1], "number")) begin
        // No query gives a ring's address, so the design is told that of the first CQE.
        if (completions == 0) ring_address = each.address;
        completions++;
        wick_check(wick_scoreboard_from_model(scoreboard, each));
      end
    end
    while (out_valid) tick(unused);
  endtask

  initial begin
    int operations = 10000, seed = 1;
    string model = "cx6", field;
    logic unused;
    void'($value$plusargs("operations=%d", operations));
    void'($value$plusargs("seed=%d", seed));
    void'($value$plusargs("model=%s", model));
    void'($urandom(seed));

    wick_check(wick_log_create(log));
    wick_check(wick_scoreboard_create("", scoreboard));
    wick_check(wick_fabric_create(
               $sformatf("link=ib,seed=%0d,model=%s", seed, model), 0, log, fabric));
    connect();
    configure();
    tick(unused);
    reset = 0;
    wick_check(wick_fabric_inject(fabric, "drop=0.01,duplicate=0.01", fault));

    for (int i = 1; i <= operations; i++) begin
      run_random_operation();
      follow_the_model();
      if (wick_scoreboard_compare(scoreboard, field) != WICK_OK) begin
        $fatal(1, "operation %0d differs in %s: %s", i, field, wick_last_error());
      end
    end
    $display("PASSED: %0d operations, %0d CQEs, %0d faults", operations, completions,
             wick_fact(fault, "times_fired"));
    $finish;
  end
endmodule
