// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Keys, values and constants that the agent shares with the programs. Its Rust types are generated from these.
#pragma once

#include "kernel.h"

enum limit {
	MAX_FUNCTIONS = 256,
	MAX_PROCESSES = 8192,
	MAX_THREADS = 16384,
	MAX_CELLS = 131072,
	MAX_ALLOCATIONS = 131072,
	// So that one process cannot fill a table that all share.
	MAX_CELLS_PER_PROCESS = 4096,
	MAX_ALLOCATIONS_PER_PROCESS = 32768,
	// Where a hot call is sampled, one in this many is timed.
	SAMPLE_ONE_IN = 32,
};

// What a probe site tells its program: a function's index, flags, and the epoch of the site's link.
enum cookie {
	COOKIE_FUNCTION = 0x3ff,
	COOKIE_TIMED = 1 << 10,
	COOKIE_SAMPLED = 1 << 11,
	// The file is not NVIDIA's, so it may pass the call on to the real function.
	COOKIE_SHIM = 1 << 12,
	// Sizes and device pointers have 32 bits, as they did before the function's _v2.
	COOKIE_NARROW = 1 << 13,
	COOKIE_EPOCH_SHIFT = 16,
	// Stands in for the cookie in a program that the agent copies and patches for each site.
	COOKIE_PLACEHOLDER = 0x7a5b0400,
};

// How a function's arguments are laid out.
enum shape {
	SHAPE_PLAIN,
	SHAPE_BYTES,
	SHAPE_COPY,
	SHAPE_ALLOCATE,
	SHAPE_FREE,
	SHAPE_LAUNCH_DIM3,
	SHAPE_LAUNCH_FLAT,
	SHAPE_LAUNCH_CONFIG,
};

// The first five are cudaMemcpyKind.
enum copy_kind {
	COPY_HOST_TO_HOST,
	COPY_HOST_TO_DEVICE,
	COPY_DEVICE_TO_HOST,
	COPY_DEVICE_TO_DEVICE,
	COPY_DEFAULT,
	COPY_KIND_FOLLOWS_SIZE,
};

struct function {
	u8 shape;
	// Equal for a runtime function and the driver functions that carry it out.
	u8 operation;
	u8 is_runtime;
	u8 size_argument;
	// The size argument counts elements of 1 << size_shift bytes.
	u8 size_shift;
	u8 copy_kind;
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
	s64 cells;
	s64 allocations;
	s64 live_bytes;
};

// Each call adds to exactly one cell of SERIES_CALLS, SERIES_GRID or SERIES_COPY.
enum series {
	SERIES_CALLS,
	SERIES_GRID,
	SERIES_COPY,
	SERIES_BLOCK,
	SERIES_DURATION,
	SERIES_ERROR,
	SERIES_ALLOCATED,
	SERIES_FREED,
};

enum bucket { BUCKET_OF_ZEROS = 0x7fffffff };

struct cell_key {
	struct process_key process;
	u16 function;
	u8 series;
	u8 copy_kind;
	// A histogram's bucket, or an error code.
	s32 index;
};

struct cell {
	u64 count;
	u64 sum;
};

struct allocation_key {
	struct process_key process;
	u64 address;
};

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
	LOSS_KINDS,
};
