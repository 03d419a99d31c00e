// Wick for SystemVerilog: the C interface through DPI-C. Link the simulation with -lwick.
// wick/c.h describes each function. Those that take C callbacks are left out: here an adapter has
// a memory of its own, and its interrupts and packets come through a log.
package wick_pkg;

  localparam int WICK_OK = 0, WICK_FAILED = 1, WICK_BAD_HANDLE = 2, WICK_BAD_ARGUMENT = 3;
  localparam int WICK_REFUSED = 4, WICK_TIMED_OUT = 5, WICK_EMPTY = 6, WICK_FULL = 7;
  localparam int WICK_DIFFERENT = 8;

  localparam int WICK_READ = 0, WICK_WRITE = 1, WICK_INTERRUPT = 2, WICK_PACKET_OUT = 3;
  localparam int WICK_PACKET_IN = 4;

  localparam int WICK_FOR_NONE = 0, WICK_FOR_COMMAND = 1, WICK_FOR_MAILBOX = 2;
  localparam int WICK_FOR_FIRMWARE_PAGE = 3, WICK_FOR_DOORBELL_RECORD = 4, WICK_FOR_SEND_WQE = 5;
  localparam int WICK_FOR_RECEIVE_WQE = 6, WICK_FOR_PAYLOAD = 7, WICK_FOR_CQE = 8;
  localparam int WICK_FOR_MINI_CQES = 9, WICK_FOR_EQE = 10;

  localparam int WICK_LOCAL_WRITE = 1, WICK_REMOTE_WRITE = 2, WICK_REMOTE_READ = 4;
  localparam int WICK_REMOTE_ATOMIC = 8, WICK_ALL_ACCESS = 15;

  localparam int WICK_OP_SEND = 0, WICK_OP_WRITE = 1, WICK_OP_READ = 2, WICK_OP_COMPARE_SWAP = 3;
  localparam int WICK_OP_FETCH_ADD = 4, WICK_OP_RECEIVE = 7, WICK_OP_WRITE_RECEIVED = 8;

  localparam int WICK_IMMEDIATE = 1, WICK_UNSIGNALED = 2, WICK_FENCED = 4, WICK_SOLICITED = 8;
  localparam int WICK_INLINE_DATA = 16;

  // Any buffer. It holds a page with a packet's headers, and its byte N is [N].
  localparam int WickBufferBytes = 4352;
  typedef bit [WickBufferBytes-1:0][7:0] wick_bytes_t;
  typedef longint unsigned wick_u64_t;
  typedef int unsigned wick_u32_t;
  // A handle as a number, which can stand in a packed struct. Zero is null.
  typedef wick_u64_t wick_handle_t;

  // The members of each struct are C's in reverse, since the last of a packed one comes first.
  typedef struct packed {
    wick_u32_t node, queue_number, purpose, kind;
    wick_u64_t nanoseconds, size, pointer, address;
  } wick_transaction_t;

  typedef struct packed {
    wick_u32_t reserved, immediate, rkey, length, flags, operation;
    wick_u64_t compare, operand, remote_address, offset;
    wick_handle_t mr;
    wick_u64_t id;
  } wick_request_t;

  typedef struct packed {
    wick_u32_t vendor_syndrome, syndrome, source_qpn, qpn, immediate, length, flags, operation;
    wick_u64_t timestamp, id;
  } wick_completion_t;

  typedef bit [47:0][7:0] wick_qp_address_t;

  import "DPI-C" function string wick_version();
  import "DPI-C" function string wick_last_error();
  import "DPI-C" function int wick_last_refusal(
    output wick_u32_t status, syndrome, output string rule);
  import "DPI-C" function int wick_close(wick_handle_t handle);
  import "DPI-C" function int wick_query(
    wick_handle_t handle, string name, output wick_u64_t value);
  import "DPI-C" function int wick_query_text(
    wick_handle_t handle, string name, output string text);
  import "DPI-C" function int wick_next_report(wick_handle_t handle, output string kind, text);

  import "DPI-C" function int wick_layout_find(
    string layout, output wick_u32_t kind, number, output wick_u64_t size);
  import "DPI-C" function int wick_layout_start(
    string layout, inout wick_bytes_t bytes, input wick_u64_t size);
  import "DPI-C" function int wick_layout_describe(
    string layout, wick_bytes_t bytes, wick_u64_t size, output string text);
  import "DPI-C" function int wick_field_get(
    string layout, name, wick_bytes_t bytes, wick_u64_t size, output wick_u64_t value);
  import "DPI-C" function int wick_field_set(
    string layout, name, inout wick_bytes_t bytes, input wick_u64_t size, value);

  import "DPI-C" function int wick_log_create(output wick_handle_t log);
  import "DPI-C" function int wick_log_next(
    wick_handle_t log, output wick_transaction_t transaction);
  import "DPI-C" function int wick_log_read(
    wick_handle_t log, wick_u64_t offset, output wick_bytes_t bytes, input wick_u64_t size);

  import "DPI-C" function int wick_scoreboard_create(
    string options, output wick_handle_t scoreboard);
  import "DPI-C" function int wick_scoreboard_ignore(wick_handle_t scoreboard, string field);
  import "DPI-C" function int wick_scoreboard_from_model(
    wick_handle_t scoreboard, wick_transaction_t transaction);
  import "DPI-C" function int wick_scoreboard_from_design(
    wick_handle_t scoreboard, wick_u32_t kind, wick_u64_t address, wick_bytes_t bytes,
    wick_u64_t size);
  import "DPI-C" function int wick_scoreboard_compare(
    wick_handle_t scoreboard, output string field);

  // `no_bus` must be zero.
  import "DPI-C" function int wick_adapter_create(
    string options, wick_handle_t no_bus, extension, log, output wick_handle_t adapter);
  import "DPI-C" function int wick_adapter_config_read(
    wick_handle_t adapter, wick_u32_t offset, size, output wick_u32_t value);
  import "DPI-C" function int wick_adapter_config_write(
    wick_handle_t adapter, wick_u32_t offset, size, value);
  import "DPI-C" function int wick_adapter_bar_read(
    wick_handle_t adapter, wick_u64_t offset, output wick_bytes_t bytes, input wick_u64_t size);
  import "DPI-C" function int wick_adapter_bar_write(
    wick_handle_t adapter, wick_u64_t offset, wick_bytes_t bytes, wick_u64_t size);
  import "DPI-C" function int wick_adapter_receive(
    wick_handle_t adapter, wick_bytes_t frame, wick_u64_t size);
  import "DPI-C" function int wick_adapter_run_for(wick_handle_t adapter, wick_u64_t nanoseconds);
  import "DPI-C" function int wick_adapter_reset(wick_handle_t adapter);
  import "DPI-C" function int wick_adapter_memory_read(
    wick_handle_t adapter, wick_u64_t address, output wick_bytes_t bytes, input wick_u64_t size);
  import "DPI-C" function int wick_adapter_memory_write(
    wick_handle_t adapter, wick_u64_t address, wick_bytes_t bytes, wick_u64_t size);

  import "DPI-C" function int wick_device_open(
    string name, options, wick_handle_t extension, log, output wick_handle_t device);
  import "DPI-C" function int wick_device_wait_for_port(
    wick_handle_t device, wick_u64_t nanoseconds);
  import "DPI-C" function int wick_device_progress(wick_handle_t device);
  import "DPI-C" function int wick_device_execute(
    wick_handle_t device, wick_bytes_t command, wick_u64_t size, output wick_bytes_t reply,
    input wick_u64_t reply_size);
  import "DPI-C" function int wick_device_access_register(
    wick_handle_t device, wick_u32_t id, int is_write, inout wick_bytes_t bytes,
    input wick_u64_t size);

  import "DPI-C" function int wick_fabric_create(
    string options, wick_handle_t extension, log, output wick_handle_t fabric);
  import "DPI-C" function int wick_fabric_add_device(
    wick_handle_t fabric, string options, output wick_handle_t device);
  import "DPI-C" function int wick_fabric_inject(
    wick_handle_t fabric, string spec, output wick_handle_t fault);
  import "DPI-C" function int wick_fabric_clear_faults(wick_handle_t fabric);
  import "DPI-C" function int wick_fabric_run_for(wick_handle_t fabric, wick_u64_t nanoseconds);
  import "DPI-C" function int wick_fabric_run_until_idle(
    wick_handle_t fabric, wick_u64_t nanoseconds);

  import "DPI-C" function int wick_pd_create(wick_handle_t device, output wick_handle_t pd);
  // `no_memory` must be zero, which gives the region a memory of its own.
  import "DPI-C" function int wick_mr_register(
    wick_handle_t pd, wick_u64_t no_memory, size, wick_u32_t access, output wick_handle_t mr);
  import "DPI-C" function int wick_mr_read(
    wick_handle_t mr, wick_u64_t offset, output wick_bytes_t bytes, input wick_u64_t size);
  import "DPI-C" function int wick_mr_write(
    wick_handle_t mr, wick_u64_t offset, wick_bytes_t bytes, wick_u64_t size);
  import "DPI-C" function int wick_cq_create(
    wick_handle_t device, string options, output wick_handle_t cq);
  import "DPI-C" function int wick_cq_poll(wick_handle_t cq, output wick_completion_t completion);
  import "DPI-C" function int wick_cq_wait(
    wick_handle_t cq, wick_u64_t nanoseconds, output wick_completion_t completion);
  import "DPI-C" function int wick_qp_create(
    wick_handle_t pd, send_cq, receive_cq, string options, output wick_handle_t qp);
  import "DPI-C" function int wick_qp_get_address(
    wick_handle_t qp, output wick_qp_address_t address);
  import "DPI-C" function int wick_qp_connect(
    wick_handle_t qp, wick_qp_address_t peer, string options);
  import "DPI-C" function int wick_qp_post(wick_handle_t qp, wick_request_t request);
  import "DPI-C" function int wick_qp_fail(wick_handle_t qp);
  import "DPI-C" function int wick_qp_reset(wick_handle_t qp);

  // Ends the simulation with the cause, unless a call has succeeded.
  function automatic void wick_check(int status);
    if (status != WICK_OK) $fatal(1, "%s", wick_last_error());
  endfunction

  function automatic wick_u64_t wick_fact(wick_handle_t handle, string name);
    wick_u64_t value;
    wick_check(wick_query(handle, name, value));
    return value;
  endfunction

endpackage
