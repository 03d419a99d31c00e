// The end of an adapter's receive path, for one RC QP on InfiniBand. It watches the packets that
// arrive, and writes a CQE for each message that uses up a receive.
module cqe_writer #(
    parameter int LogRingSize = 6
) (
    input logic clock,
    input logic reset,

    // From the contexts of the QP and the CQ.
    input logic [63:0] ring_address,
    input logic [23:0] qpn,
    input logic [23:0] first_psn,
    input logic [23:0] user_index,

    // Whole packets from the LRH on, four bytes at a time.
    input  logic        in_valid,
    input  logic        in_last,
    input  logic [31:0] in_word,
    output logic        in_ready,

    // DMA writes of 16 bytes, with the lowest address at the top.
    output logic         out_valid,
    output logic [ 63:0] out_address,
    output logic [127:0] out_data,
    input  logic         out_ready
);
  localparam logic [7:0] SendFirst = 8'h00, SendLast = 8'h02, SendLastImmediate = 8'h03;
  localparam logic [7:0] SendOnly = 8'h04, SendOnlyImmediate = 8'h05, WriteFirst = 8'h06;
  localparam logic [7:0] WriteLastImmediate = 8'h09, WriteOnly = 8'h0a, WriteOnlyImmediate = 8'h0b;

  // Of the packet that is coming in.
  logic [10:0] word_index, packet_words;
  logic [7:0] opcode;
  logic [1:0] pad;
  logic [23:0] destination, psn;
  logic solicited;
  logic [31:0] immediate;

  logic [23:0] expected_psn;
  logic [31:0] message_bytes;
  logic [15:0] receives;
  logic [LogRingSize:0] produced;
  logic [1:0] beat;

  wire is_send = opcode < WriteFirst;
  wire has_reth = opcode inside {WriteFirst, WriteOnly, WriteOnlyImmediate};
  wire has_immediate = opcode inside {
    SendLastImmediate, SendOnlyImmediate, WriteLastImmediate, WriteOnlyImmediate
  };
  wire starts = has_reth || opcode inside {SendFirst, SendOnly, SendOnlyImmediate};
  wire completes = has_immediate || opcode inside {SendLast, SendOnly};
  // The LRH and the BTH take five words. The packet's length counts the ICRC, but not the VCRC.
  wire [10:0] immediate_index = has_reth ? 11'd9 : 11'd5;
  wire [10:0] payload_words = packet_words - immediate_index - 11'(has_immediate) - 11'd1;
  wire [31:0] payload_bytes = 32'({payload_words, 2'b00}) - 32'(pad);
  // A duplicate, or a packet after a gap, is passed over.
  wire is_next = destination == qpn && psn == expected_psn && opcode <= WriteOnlyImmediate;

  wire [3:0] cqe_opcode = !is_send ? 4'h1 : has_immediate ? 4'h3 : 4'h2;
  wire owner = produced[LogRingSize];
  wire [511:0] cqe = {
    256'b0,
    {8'b0, user_index},
    has_immediate ? immediate : 32'b0,
    32'b0,
    message_bytes,
    64'b0,  // This block has no clock to stamp with.
    {8'b0, qpn},
    {receives, 8'b0, cqe_opcode, 2'b00, solicited, owner}
  };

  assign in_ready = !out_valid;
  assign out_address = ring_address + 64'({produced[LogRingSize-1:0], beat, 4'b0});
  assign out_data = cqe[{~beat, 7'b0}+:128];

  always_ff @(posedge clock) begin
    if (reset) begin
      {word_index, receives, produced, beat, out_valid} <= '0;
      expected_psn <= first_psn;
    end else if (in_valid && in_ready) begin
      word_index <= in_last ? '0 : word_index + 1;
      if (word_index == 1) packet_words <= in_word[26:16];
      if (word_index == 2) {opcode, solicited, pad} <= {in_word[31:23], in_word[21:20]};
      if (word_index == 3) destination <= in_word[23:0];
      if (word_index == 4) psn <= in_word[23:0];
      if (word_index == immediate_index) immediate <= in_word;
      if (in_last && is_next) begin
        expected_psn <= expected_psn + 1;
        message_bytes <= (starts ? '0 : message_bytes) + payload_bytes;
        out_valid <= completes;
      end
    end else if (out_valid && out_ready) begin
      beat <= beat + 1;
      if (beat == 3) begin
        out_valid <= 0;
        receives <= receives + 1;
        produced <= produced + 1;
      end
    end
  end
endmodule
