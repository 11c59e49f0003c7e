// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Keys, values and constants that the agent shares with the programs. Its Rust types are generated from these.
#pragma once

#include "kernel.h"

enum limit {
	MAX_FUNCTIONS = 256,
	MAX_PROCESSES = 8192,
	MAX_THREADS = 16384,
	MAX_CELLS = 131072,
	MAX_OBJECTS = 131072,
	// So that one process cannot fill a table that all share.
	MAX_CELLS_PER_PROCESS = 4096,
	MAX_KERNELS_PER_PROCESS = 8192,
	MAX_ALLOCATIONS_PER_PROCESS = 32768,
	MAX_HANDLES_PER_PROCESS = 4096,
	// So many of its cells are not for histograms, and of its handles not for events, which can grow without end.
	RESERVE_PER_PROCESS = 1024,
	MAX_COPIES_IN_BATCH = 8192,
	MAX_3D_COPIES_IN_BATCH = 256,
	// Where a hot call is sampled, one in this many is timed.
	SAMPLE_ONE_IN = 32,
	// A process's threads take turns at these many sets of cells, so that two seldom write to one cache line.
	SHARDS = 8,
	// Registers first, then words of the stack.
	ARGUMENTS = 14,
	OPERANDS = 6,
	MAX_WINDOWS = 128,
	MAX_TRACED_THREADS = 2048,
	// Operators that lie deeper inside others get no span.
	MAX_SCOPES = 16,
};

// What a probe site tells its program.
enum cookie {
	COOKIE_FUNCTION = 0xff,
	COOKIE_TIMED = 1 << 8,
	COOKIE_SAMPLED = 1 << 9,
	// The file is not NVIDIA's, so it may pass the call on to the real function.
	COOKIE_SHIM = 1 << 10,
	// Sizes and device pointers have 32 bits, as they did before the function's _v2.
	COOKIE_NARROW = 1 << 11,
	// The null stream is the thread's own.
	COOKIE_PER_THREAD = 1 << 12,
	// The site is one of the function's return instructions.
	COOKIE_EXIT = 1 << 13,
	// Of an operator's site, which has the agent's number for it in place of an epoch.
	COOKIE_BACKWARD_NODE = 1 << 14,
	// Sixteen bits each: the epoch of the site's link; how many bytes the function has taken from the stack by then;
	// and how far above the stack pointer its return address lies.
	COOKIE_EPOCH_SHIFT = 16,
	COOKIE_FRAME_SHIFT = 32,
	COOKIE_SLOT_SHIFT = 48,
	// Stands in for both halves of the cookie in a program that the agent copies and patches for each site.
	COOKIE_PLACEHOLDER = 0x7a5b0400,
};

// What a function's arguments mean. The numbers are its operands, of which the first three multiply to a size.
enum shape {
	SHAPE_LAUNCH_DIM3,
	SHAPE_LAUNCH_FLAT,
	SHAPE_LAUNCH_CONFIG,
	SHAPE_PLAIN,
	SHAPE_STREAM_SYNCHRONIZE,
	SHAPE_BYTES,
	// 3 and 4: see copy_kind. 4 and 5, with COPY_KIND_IS_OPERAND: arrays, whose elements have an unknown size.
	SHAPE_COPY,
	// 0: how many. 1: their sizes, or their descriptions.
	SHAPE_COPY_BATCH,
	SHAPE_COPY_3D_BATCH,
	// The result goes to the first argument. 3: where the pitch will be. 4 and 5: a location's type and id.
	SHAPE_ALLOCATE,
	SHAPE_FREE,
	// These have their stream in 0, and their event in 1.
	SHAPE_GRAPH_LAUNCH,
	SHAPE_BEGIN_CAPTURE,
	SHAPE_END_CAPTURE,
	SHAPE_RECORD_EVENT,
	SHAPE_WAIT_FOR_EVENT,

	// The rest are no CUDA calls to count. Where they have a result, 0 is where it goes.
	// 0: the device or the context.
	SHAPE_SET_DEVICE,
	SHAPE_SET_CONTEXT,
	SHAPE_PUSH_CONTEXT,
	SHAPE_POP_CONTEXT,
	SHAPE_END_CONTEXT,
	// 1: the device, or the green context.
	SHAPE_RETAIN_CONTEXT,
	SHAPE_CREATE_CONTEXT,
	SHAPE_CONVERT_CONTEXT,
	// 1: the name, or another handle of the same kernel.
	SHAPE_NAME_KERNEL,
	SHAPE_ALIAS_KERNEL,
	// 0: the communicator. 1: the count. 2: the type.
	SHAPE_COLLECTIVE,
	// 1: the number of ranks. 2: the rank. 3: the unique id's address, unless it is passed on the stack.
	SHAPE_NEW_COMMUNICATOR,
	// 1: the parent. 2: the colour.
	SHAPE_CHILD_COMMUNICATOR,
	// 1: the communicator.
	SHAPE_ASK_RANK,
	SHAPE_ASK_RANKS,
	SHAPE_END_COMMUNICATOR,
};

// The first five are cudaMemcpyKind.
enum copy_kind {
	COPY_HOST_TO_HOST,
	COPY_HOST_TO_DEVICE,
	COPY_DEVICE_TO_HOST,
	COPY_DEVICE_TO_DEVICE,
	COPY_DEFAULT,
	// Operand 3 is a cudaMemcpyKind.
	COPY_KIND_IS_OPERAND,
	// Operands 3 and 4 are the CUmemorytype of the source and of the destination.
	COPY_KIND_FROM_TYPES,
};

enum access {
	// The operand is its own offset.
	ACCESS_CONSTANT = 1,
	// It is read from the address that the argument and the offset give, and is not their sum.
	ACCESS_INDIRECT = 2,
	ACCESS_32_BITS = 4,
};

struct operand {
	u8 argument;
	u8 access;
	u8 offset;
};

struct function {
	u8 shape;
	// Equal for a runtime function and the driver functions that carry it out.
	u8 operation;
	u8 is_runtime;
	u8 stack_words;
	u8 copy_kind;
	u8 operand_count;
	// One more than the number of the argument that is its stream, or zero.
	u8 stream;
	struct operand operands[OPERANDS];
};

// One program image of one process: neither exec nor a reused pid repeats it.
struct process_key {
	u32 tgid;
	u32 generation;
};

struct process {
	struct process_key key;
	// In the agent's PID namespace.
	u64 visible_pid;
	s64 threads;
	s64 cells;
	s64 kernels;
	s64 allocations;
	s64 handles;
	// Graph captures under way.
	s64 captures;
};

// Each CUDA call adds to exactly one cell of SERIES_CALLS, SERIES_LAUNCH or SERIES_COPY.
enum series {
	// The index is IN_CAPTURE or zero.
	SERIES_CALLS,
	// The index holds a byte for each of the grid's, the block's and the shared memory's bucket, and IN_CAPTURE.
	SERIES_LAUNCH,
	// The subject is the copy's kind.
	SERIES_COPY,
	// The subject is the kernel's handle.
	SERIES_KERNEL,
	// The subject is the call's copy_kind.
	SERIES_DURATION,
	SERIES_ERROR,
	SERIES_ALLOCATED,
	SERIES_ALLOCATED_ON_HOST,
	SERIES_FREED,
	// Its sum is signed. A process has objects to clear up only if it has one of these or of the next.
	SERIES_LIVE,
	SERIES_HAS_HANDLES,
	// The index is the rank. The subject is the communicator's hash, above RANKS_BITS for the number of ranks.
	SERIES_NCCL,
	// The function is the operation that a stream synchronization followed.
	SERIES_NCCL_WAIT,
};

enum packing {
	BUCKET_OF_ZEROS = 0x7fffffff,
	IN_CAPTURE = 1 << 24,
	RANKS_BITS = 24,
	// This bit of a stream says that it is a thread's own.
	PER_THREAD_BIT = 59,
};

// Any other value is the ordinal that the process uses.
enum device {
	// The thread was not seen to choose one.
	DEVICE_UNSET = 254,
	DEVICE_UNKNOWN = 255,
};

struct cell_key {
	struct process_key process;
	u8 function;
	u8 series;
	u8 device;
	u8 shard;
	// A histogram's bucket or an error code, unless the series says otherwise.
	s32 index;
	u64 subject;
};

struct cell {
	u64 count;
	u64 sum;
	u64 block_sum;
	u64 shared_sum;
};

// An allocation, or what is known about a handle.
struct object_key {
	struct process_key process;
	// With the object's kind in the top bits, which no address uses.
	u64 handle;
};

struct object {
	// An allocation's size, a communicator's hash, or the stream that began a capture.
	u64 value;
	s32 rank;
	u32 ranks;
	// A communicator's children so far, or which capture of its stream this is.
	u32 serial;
	u32 device;
};

// The entry to a probed function.
struct frame {
	// The stack pointer at the entry. Zero once the frame is known to be over.
	u64 depth;
	// Where its return address lies.
	u64 slot;
	u64 return_address;
	u64 ip;
	u32 cookie;
	u8 operation;
	u8 is_runtime;
	u16 unused;
};

// The outermost probed CUDA call that a thread is in, or was last in.
struct call {
	struct frame frame;
	// Zero if it is not timed.
	u64 started_ns;
	u64 size;
	u64 pointer;
	u64 pitch_pointer;
	// For its span: what it copies, sets, allocates or frees, or UNKNOWN_SIZE.
	u64 bytes;
	// The function under whose name it was counted.
	u8 function;
	u8 shape;
	u8 device;
	u8 reached_driver;
	// One more than a copy's kind, or zero.
	u16 copy_kind;
	// It was not sampled, so the metrics do not count its duration or its error.
	u16 timed_only_for_span;
};

// A call whose result is read when it returns or, with no return probe, at the thread's next probe.
struct pending {
	struct frame frame;
	u64 result;
	u64 shape;
	struct object object;
};

struct thread {
	struct process_key process;
	u64 last_ip;
	u32 orders_version;
	u32 capture_version;
	u32 random;
	u16 last_epoch;
	u8 muted;
	u8 process_captures;
	u8 device;
	u8 shard;
	u8 shim_function;
	u8 shim_is_nested;
	u8 device_before_selection;
	u8 unreadable;
	u8 has_pending;
	// Its latest NCCL operation since it last waited for a stream, or zero, which is no NCCL function's index.
	u8 unawaited_operation;
	// The window in which its process is traced, or zero.
	u32 window;
	u32 window_pid;
	// Whether its latest call has a span.
	u64 in_span;
	// Here and not on the stack, where kernels before 5.12 refuse a variable index.
	u64 arguments[ARGUMENTS];
	// Here to spare the stack, of which a whole chain of calls may use 512 bytes.
	struct frame hit;
	struct call call;
	// A wrapper library's function that has not yet passed its call on.
	struct frame shim;
	u64 operands[OPERANDS];
	// A byte for each context below the current one.
	u64 pushed_devices;
	struct frame selection;
	struct frame collective;
	u64 collective_arguments;
	// Apart, because NCCL calls CUDA.
	struct pending of_cuda;
	struct pending of_nccl;
};

// Sent with a name when a kernel is looked up, and with the same token and a handle once that is known.
struct kernel_news {
	struct process_key process;
	u64 token;
	u64 handle;
	u64 alias;
};

#define KERNEL_NAME_BYTES 1024

// The agent's order to trace one process.
struct window {
	u64 id;
	// For how many more spans.
	s64 room;
	u64 dropped_calls;
};

enum span_kind {
	// The subject is the agent's number for it.
	SPAN_OPERATOR,
	// The name of its C++ type follows the record.
	SPAN_BACKWARD_NODE,
	// The subject is as in SERIES_NCCL, and the number is the rank.
	SPAN_COLLECTIVE,
	// The number is one more than a copy's kind, or zero.
	SPAN_CALL,
	// The subject is the kernel's handle, and the bytes are its shared memory.
	SPAN_LAUNCH,
	// Ends the thread's latest call or launch. The number is its status.
	SPAN_END,
	// A wrapper has passed the thread's latest call on, to where it is timed.
	SPAN_FORWARDED,
};

enum span_flag {
	SPAN_IS_TIMED = 1,
	SPAN_HAS_STREAM = 2,
	SPAN_IS_CAPTURED = 4,
};

struct span_news {
	struct process_key process;
	u32 window;
	u32 tid;
	u64 time_ns;
	u8 kind;
	// How many of the thread's operators and collectives it lies inside.
	u8 level;
	u8 function;
	u8 device;
	u32 flags;
	u64 subject;
	u64 stream;
	u64 bytes;
	s64 number;
	u32 grid[3];
	u32 block[3];
};

#define TYPE_NAME_BYTES 128
#define UNKNOWN_SIZE (~0ULL)

#define CGROUP_PATH_BYTES 768

// Sent once, at a process's first call, so that it can be attributed however soon it exits.
struct announcement {
	struct process_key key;
	u32 visible_pid;
	u8 executable[256];
	u8 cgroup_v2[CGROUP_PATH_BYTES];
	u8 cgroup_v1[CGROUP_PATH_BYTES];
};

enum loss {
	LOSS_PROCESS_TABLE,
	LOSS_COUNTER_TABLE,
	LOSS_ALLOCATION_TABLE,
	LOSS_UNREADABLE_ARGUMENTS,
	LOSS_HANDLE_TABLE,
	LOSS_KINDS,
};
