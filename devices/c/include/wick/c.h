/* Wick for C99, and for any language that can call C. Link with -lwick.

   Handles are opaque and are checked: a null or closed one, or one of another kind, is an error.
   Any thread may call. Calls on one device, fabric or adapter take turns. A callback runs in the
   middle of an adapter's work, so a call from it on any of those, or on their objects, is an error.

   Options are text, as in "link=roce,seed=7", and may be null. A backslash makes the next character
   plain. A text that is given out lasts until the thread's next call that gives one.
   docs/reference-model.md lists the options, and the facts that each kind of handle has. */
#ifndef WICK_C_H
#define WICK_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum wick_status {
  WICK_OK = 0,
  WICK_FAILED = 1,
  WICK_BAD_HANDLE = 2,
  WICK_BAD_ARGUMENT = 3,
  WICK_REFUSED = 4, /* By the firmware: see wick_last_refusal. */
  WICK_TIMED_OUT = 5,
  WICK_EMPTY = 6,    /* There is nothing more to give. That is no failure. */
  WICK_FULL = 7,     /* A queue has no room. */
  WICK_DIFFERENT = 8 /* A scoreboard has found a difference. */
} wick_status;

typedef struct wick_adapter wick_adapter;
typedef struct wick_call wick_call;
typedef struct wick_cq wick_cq;
typedef struct wick_device wick_device;
typedef struct wick_extension wick_extension;
typedef struct wick_fabric wick_fabric;
typedef struct wick_fault wick_fault;
typedef struct wick_log wick_log;
typedef struct wick_mr wick_mr;
typedef struct wick_pd wick_pd;
typedef struct wick_qp wick_qp;
typedef struct wick_scoreboard wick_scoreboard;
typedef struct wick_trace wick_trace;

/* ---- Any handle ---- */

const char* wick_version(void);
/* The cause of the thread's last failure. */
const char* wick_last_error(void);
/* After WICK_REFUSED. The rule is the model's own, or else what the syndrome is known to mean. */
wick_status wick_last_refusal(uint32_t* status, uint32_t* syndrome, const char** rule);

/* An object lasts until its own handle and those of its users are closed, in any order. */
wick_status wick_close(void* handle);
/* The names of its facts, or WICK_EMPTY after the last. */
wick_status wick_fact_name(void* handle, size_t index, const char** name, int* is_text);
/* A fact by its name, such as a QP's "number". The error for an unknown one lists them all. */
wick_status wick_query(void* handle, const char* name, uint64_t* value);
wick_status wick_query_text(void* handle, const char* name, const char** text);
/* The oldest thing that the model has had to explain, on the handle's device, fabric or adapter.
   The kind is "refused_command", "failed_work", "violation" or "leak". */
wick_status wick_next_report(void* handle, const char** kind, const char** text);

/* ---- Layouts by name ---- */

/* A layout is a command ("ALLOC_PD"), its reply ("ALLOC_PD.reply"), a register ("PMTU") or another
   ("Cqe"). A field is a path such as "qpc.pd", or an end of one that no other path has. */
typedef enum wick_layout_kind {
  WICK_COMMAND_INPUT,
  WICK_COMMAND_REPLY,
  WICK_REGISTER,
  WICK_OTHER_LAYOUT
} wick_layout_kind;

/* Bits count from the most significant bit of byte 0. */
typedef struct wick_field {
  const char* name;
  uint32_t first_bit;
  uint32_t width;
} wick_field;

/* `number` is a command's opcode, or a register's id. */
wick_status wick_layout_find(const char* layout, uint32_t* kind, uint32_t* number, size_t* size);
/* Clears the bytes, and puts a command's opcode in. */
wick_status wick_layout_start(const char* layout, void* bytes, size_t size);
/* WICK_EMPTY after the last. */
wick_status wick_layout_field(const char* layout, size_t index, wick_field* field);
wick_status wick_layout_describe(const char* layout, const void* bytes, size_t size,
                                 const char** text);
/* The name of the command that these bytes are, or WICK_EMPTY. */
wick_status wick_command_name(const void* input, size_t size, const char** name);
/* The capability page or register that follows this command and its reply, or WICK_EMPTY. */
wick_status wick_layout_following(const void* input, size_t size, const char** layout);
wick_status wick_field_find(const char* layout, const char* name, wick_field* field);
/* For fields of up to 64 bits. A value that does not fit is an error. */
wick_status wick_field_get(const char* layout, const char* name, const void* bytes, size_t size,
                           uint64_t* value);
wick_status wick_field_set(const char* layout, const char* name, void* bytes, size_t size,
                           uint64_t value);

/* ---- Commands and registers of your own ---- */

/* Declarations hold for the whole process, as wick/fw/declare.h describes. */
wick_status wick_declare_command(const char* name, uint32_t opcode, size_t input_size,
                                 const wick_field* input_fields, size_t input_count,
                                 size_t reply_size, const wick_field* reply_fields,
                                 size_t reply_count);
wick_status wick_declare_register(const char* name, uint32_t id, size_t size,
                                  const wick_field* fields, size_t count);

/* It gets a whole command and its reply, or a register's bytes and a copy of them to turn into the
   answer. The call has the facts "node" and "is_write", and is closed when the handler returns. */
typedef void (*wick_handler)(void* context, wick_call* call, uint8_t* input, size_t input_size,
                             uint8_t* output, size_t output_size);

wick_status wick_extension_create(wick_extension** extension);
/* For a command or register that is Wick's or is declared. It must precede the extension's use. */
wick_status wick_extension_handle(wick_extension* extension, const char* name, wick_handler handler,
                                  void* context);
/* In a program that `wick --extension` has started: answers until that ends. */
wick_status wick_extension_serve(wick_extension* extension);
/* Lets the model serve the input as it is now. Its refusal becomes the call's. */
wick_status wick_call_run_model(wick_call* call);
/* A status of zero takes an earlier refusal back. */
wick_status wick_call_refuse(wick_call* call, uint32_t status, uint32_t syndrome, const char* rule);

/* ---- The bus as transactions ---- */

typedef enum wick_transaction_kind {
  WICK_READ,
  WICK_WRITE,
  WICK_INTERRUPT,
  WICK_PACKET_OUT,
  WICK_PACKET_IN
} wick_transaction_kind;
typedef enum wick_purpose {
  WICK_FOR_NONE,
  WICK_FOR_COMMAND,
  WICK_FOR_MAILBOX,
  WICK_FOR_FIRMWARE_PAGE,
  WICK_FOR_DOORBELL_RECORD,
  WICK_FOR_SEND_WQE,
  WICK_FOR_RECEIVE_WQE,
  WICK_FOR_PAYLOAD,
  WICK_FOR_CQE,
  WICK_FOR_MINI_CQES,
  WICK_FOR_EQE
} wick_purpose;

/* As in wick/emu/transaction.h. */
typedef struct wick_transaction {
  uint64_t address;
  const uint8_t* bytes;
  uint64_t size;
  uint64_t nanoseconds;
  uint32_t kind;
  uint32_t purpose;
  uint32_t queue;
  uint32_t node;
} wick_transaction;

/* A log keeps the transactions of the adapters that it is given to, until they are taken. */
wick_status wick_log_create(wick_log** log);
/* The oldest, or WICK_EMPTY. Its bytes last until the next is taken. */
wick_status wick_log_next(wick_log* log, wick_transaction* transaction);
/* Copies some of those bytes, for a language that has no pointers. */
wick_status wick_log_read(wick_log* log, size_t offset, void* bytes, size_t size);

/* As in wick/emu/scoreboard.h. */
wick_status wick_scoreboard_create(const char* options, wick_scoreboard** scoreboard);
wick_status wick_scoreboard_ignore(wick_scoreboard* scoreboard, const char* field);
wick_status wick_scoreboard_from_model(wick_scoreboard* scoreboard,
                                       const wick_transaction* transaction);
wick_status wick_scoreboard_from_design(wick_scoreboard* scoreboard, uint32_t kind,
                                        uint64_t address, const void* bytes, size_t size);
/* With WICK_DIFFERENT it gives the field, and wick_last_error has the rest. */
wick_status wick_scoreboard_compare(wick_scoreboard* scoreboard, const char** field);

/* ---- One adapter, with no driver ---- */

/* Any of the functions may be null. Without the first two, the adapter has a memory of its own. */
typedef struct wick_bus {
  void* context;
  /* Anything but zero is a DMA fault. No access crosses a 4 KiB page. */
  int (*dma_read)(void* context, uint64_t address, uint8_t* bytes, size_t size);
  void (*dma_write)(void* context, uint64_t address, const uint8_t* bytes, size_t size);
  void (*interrupt)(void* context, uint64_t address, uint32_t data);
  /* A frame as captures have it: InfiniBand's with its VCRC, and Ethernet's without its FCS. */
  void (*packet)(void* context, const uint8_t* frame, size_t size);
} wick_bus;

/* The bus, the extension and the log may be null. Each later call returns once the adapter has done
   all that it can without time passing. */
wick_status wick_adapter_create(const char* options, const wick_bus* bus, wick_extension* extension,
                                wick_log* log, wick_adapter** adapter);
/* The size is 1, 2 or 4. */
wick_status wick_adapter_config_read(wick_adapter* adapter, uint32_t offset, uint32_t size,
                                     uint32_t* value);
wick_status wick_adapter_config_write(wick_adapter* adapter, uint32_t offset, uint32_t size,
                                      uint32_t value);
wick_status wick_adapter_bar_read(wick_adapter* adapter, uint64_t offset, void* bytes, size_t size);
wick_status wick_adapter_bar_write(wick_adapter* adapter, uint64_t offset, const void* bytes,
                                   size_t size);
wick_status wick_adapter_receive(wick_adapter* adapter, const void* frame, size_t size);
/* Lets time pass, and fires each timer at its own time. */
wick_status wick_adapter_run_for(wick_adapter* adapter, uint64_t nanoseconds);
wick_status wick_adapter_reset(wick_adapter* adapter);
/* Of the adapter's own memory, which starts out zero. */
wick_status wick_adapter_memory_read(wick_adapter* adapter, uint64_t address, void* bytes,
                                     size_t size);
wick_status wick_adapter_memory_write(wick_adapter* adapter, uint64_t address, const void* bytes,
                                      size_t size);

/* ---- Devices ---- */

/* The name is as for --device. Null means $WICK_DEVICE, or else "emu". The extension and the log
   may be null, and must be unless the device is emulated in this process. */
wick_status wick_device_open(const char* name, const char* options, wick_extension* extension,
                             wick_log* log, wick_device** device);
wick_status wick_device_wait_for_port(wick_device* device, uint64_t nanoseconds);
/* Serves events and page faults, and checks the device's health. */
wick_status wick_device_progress(wick_device* device);
wick_status wick_device_execute(wick_device* device, const void* input, size_t input_size,
                                void* reply, size_t reply_size);
/* The answer takes the place of the bytes. */
wick_status wick_device_access_register(wick_device* device, uint32_t id, int is_write, void* bytes,
                                        size_t size);

/* ---- Test fabrics, as in wick/testing.h ---- */

wick_status wick_fabric_create(const char* options, wick_extension* extension, wick_log* log,
                               wick_fabric** fabric);
/* Boots the next node, and waits for its port. */
wick_status wick_fabric_add_device(wick_fabric* fabric, const char* options, wick_device** device);
/* Boots the second function of a node whose profile has two ports. */
wick_status wick_fabric_open_second_port(wick_fabric* fabric, uint32_t node, const char* options,
                                         wick_device** device);
/* Takes what --fault takes. The fault, which has the fact "times_fired", may be null. */
wick_status wick_fabric_inject(wick_fabric* fabric, const char* spec, wick_fault** fault);
wick_status wick_fabric_clear_faults(wick_fabric* fabric);
wick_status wick_fabric_run_for(wick_fabric* fabric, uint64_t nanoseconds);
wick_status wick_fabric_run_until_idle(wick_fabric* fabric, uint64_t nanoseconds);

/* ---- Memory and queues ---- */

typedef enum wick_access {
  WICK_LOCAL_WRITE = 1,
  WICK_REMOTE_WRITE = 2,
  WICK_REMOTE_READ = 4,
  WICK_REMOTE_ATOMIC = 8,
  WICK_ALL_ACCESS = 15,
  WICK_ON_DEMAND = 256
} wick_access;

wick_status wick_pd_create(wick_device* device, wick_pd** pd);
/* The memory must stay until the region is closed. With null, the region has memory of its own. */
wick_status wick_mr_register(wick_pd* pd, void* memory, size_t size, uint32_t access, wick_mr** mr);
wick_status wick_mr_read(wick_mr* mr, size_t offset, void* bytes, size_t size);
wick_status wick_mr_write(wick_mr* mr, size_t offset, const void* bytes, size_t size);

typedef enum wick_operation {
  WICK_OP_SEND,
  WICK_OP_WRITE,
  WICK_OP_READ,
  WICK_OP_COMPARE_SWAP,
  WICK_OP_FETCH_ADD,
  WICK_OP_RECEIVE = 7,
  WICK_OP_WRITE_RECEIVED /* Only of a completion: the peer's write with an immediate value. */
} wick_operation;
typedef enum wick_flag {
  WICK_IMMEDIATE = 1,
  WICK_UNSIGNALED = 2,
  WICK_FENCED = 4,
  WICK_SOLICITED = 8,
  WICK_INLINE_DATA = 16
} wick_flag;

typedef struct wick_request {
  uint64_t id; /* Comes back in the completion. */
  wick_mr* mr; /* It may be null if the length is zero. */
  uint64_t offset;
  uint64_t remote_address;
  uint64_t operand; /* What an atomic adds, or swaps in. */
  uint64_t compare;
  uint32_t operation;
  uint32_t flags;
  uint32_t length;
  uint32_t rkey;
  uint32_t immediate;
  uint32_t reserved; /* Zero. */
} wick_request;

typedef struct wick_completion {
  uint64_t id;
  uint64_t timestamp;
  uint32_t operation;
  uint32_t flags; /* WICK_IMMEDIATE, or none. */
  uint32_t length;
  uint32_t immediate;
  uint32_t qpn;
  uint32_t source_qpn;
  uint32_t syndrome; /* Unless it is zero, the work has failed, and wick_last_error says why. */
  uint32_t vendor_syndrome;
} wick_completion;

wick_status wick_cq_create(wick_device* device, const char* options, wick_cq** cq);
wick_status wick_cq_poll(wick_cq* cq, wick_completion* completion);
wick_status wick_cq_wait(wick_cq* cq, uint64_t nanoseconds, wick_completion* completion);

/* The bytes mean the same on every host, and in every release. */
typedef struct wick_qp_address {
  uint8_t bytes[48];
} wick_qp_address;

wick_status wick_qp_create(wick_pd* pd, wick_cq* send_cq, wick_cq* receive_cq, const char* options,
                           wick_qp** qp);
/* It waits for the port, which has no address before it is active. */
wick_status wick_qp_get_address(wick_qp* qp, wick_qp_address* address);
/* A UD QP sends to that peer from then on. */
wick_status wick_qp_connect(wick_qp* qp, const wick_qp_address* peer, const char* options);
wick_status wick_qp_post(wick_qp* qp, const wick_request* request);
/* The first flushes its work, and the second makes it as new. */
wick_status wick_qp_fail(wick_qp* qp);
wick_status wick_qp_reset(wick_qp* qp);

/* ---- Traces, as in wick/trace.h ---- */

typedef struct wick_record {
  const uint8_t* body;
  uint64_t size;
  uint64_t nanoseconds;
  uint32_t kind;
  uint32_t node;
  uint32_t queue;
  uint32_t index;
} wick_record;

wick_status wick_trace_open(const char* path, wick_trace** trace);
/* WICK_EMPTY at the end. The body lasts until the next is taken. */
wick_status wick_trace_next(wick_trace* trace, wick_record* record);

#ifdef __cplusplus
}
#endif

#endif
