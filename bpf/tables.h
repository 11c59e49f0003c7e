// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// The maps in which calls are summed.
#pragma once

#include "shared.h"

// For its own builtin the compiler may choose an instruction that kernels before 5.12 refuse.
static __always_inline void atomic_add(void *total, u64 amount)
{
	asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(total), "r"(amount) : "memory");
}

// The entry to a probed function.
struct frame {
	// Where its return address lies on the stack. Zero once the frame is known to be over.
	u64 slot;
	u64 return_address;
	u64 ip;
	u32 cookie;
	u8 operation;
	u8 is_runtime;
};

// The outermost probed call that a thread is in, or was last in.
struct call {
	struct frame frame;
	// Zero if it is not timed.
	u64 started_ns;
	u64 size;
	u64 pointer;
	// The function under whose name it was counted.
	u16 function;
	u8 shape;
	bool reached_driver;
};

struct thread {
	struct process_key process;
	struct call call;
	// A wrapper library's function that has not yet passed its call on.
	struct frame shim;
	// Here and not on the stack, where kernels before 5.12 refuse a variable index.
	u64 arguments[8];
	u64 last_ip;
	u16 last_epoch;
	u16 shim_function;
	bool shim_is_nested;
	bool muted;
	u32 muted_version;
};

#define TABLE(name, kind, key_type, value_type, entries) \
	struct {                                         \
		__uint(type, kind);                      \
		__uint(max_entries, entries);            \
		__type(key, key_type);                   \
		__type(value, value_type);               \
	} name SEC(".maps")

// All are preallocated: allocating in a probe can fail, and makes kernels before 6.1 warn.
TABLE(threads, BPF_MAP_TYPE_HASH, u32, struct thread, MAX_THREADS);
TABLE(processes, BPF_MAP_TYPE_HASH, u32, struct process, MAX_PROCESSES);
TABLE(cells, BPF_MAP_TYPE_HASH, struct cell_key, struct cell, MAX_CELLS);
TABLE(allocations, BPF_MAP_TYPE_HASH, struct allocation_key, u64, MAX_ALLOCATIONS);
TABLE(losses, BPF_MAP_TYPE_ARRAY, u32, u64, LOSS_KINDS);

// Processes that are not to be recorded, and a number that the agent changes with them, so that calls need not look.
TABLE(muted, BPF_MAP_TYPE_HASH, struct process_key, u8, MAX_PROCESSES);
TABLE(muted_version, BPF_MAP_TYPE_ARRAY, u32, u32, 1);

static __always_inline bool is_muted(struct thread *thread)
{
	u32 first = 0;
	u32 *version = bpf_map_lookup_elem(&muted_version, &first);

	if (version && *version != thread->muted_version) {
		struct process_key key = thread->process;

		thread->muted_version = *version;
		thread->muted = bpf_map_lookup_elem(&muted, &key);
	}
	return thread->muted;
}

static __always_inline void lose(u32 kind)
{
	u64 *count = bpf_map_lookup_elem(&losses, &kind);

	if (count)
		atomic_add(count, 1);
}

static __always_inline struct cell *create_cell(struct cell_key *key)
{
	struct process *process = bpf_map_lookup_elem(&processes, &key->process.tgid);
	struct cell empty = {};

	// Plain call counts are few, and what remains when there is no room for a histogram.
	if (!process || (process->cells >= MAX_CELLS_PER_PROCESS && key->series != SERIES_CALLS))
		return 0;
	if (!bpf_map_update_elem(&cells, key, &empty, BPF_NOEXIST))
		atomic_add(&process->cells, 1);
	return bpf_map_lookup_elem(&cells, key);
}

static __always_inline bool add_to_cell(struct cell_key *key, u8 series, s32 index, u64 amount)
{
	key->series = series;
	key->index = index;

	struct cell *cell = bpf_map_lookup_elem(&cells, key);

	if (!cell)
		cell = create_cell(key);
	if (!cell) {
		lose(LOSS_COUNTER_TABLE);
		return false;
	}
	atomic_add(&cell->count, 1);
	atomic_add(&cell->sum, amount);
	return true;
}

// Forgets the allocation at an address. Returns its size, or zero if none is known there.
static __always_inline u64 take_allocation(struct process_key *owner, u64 address)
{
	struct allocation_key key = { .process = *owner, .address = address };
	struct process *process = bpf_map_lookup_elem(&processes, &key.process.tgid);
	u64 *stored = bpf_map_lookup_elem(&allocations, &key);

	if (!process || !stored)
		return 0;

	u64 size = *stored;

	if (bpf_map_delete_elem(&allocations, &key))
		return 0;
	atomic_add(&process->allocations, -1);
	atomic_add(&process->live_bytes, -size);
	return size;
}

static __always_inline void keep_allocation(struct process_key *owner, u64 address, u64 size)
{
	struct allocation_key key = { .process = *owner, .address = address };
	struct process *process = bpf_map_lookup_elem(&processes, &key.process.tgid);

	if (!process || process->allocations >= MAX_ALLOCATIONS_PER_PROCESS ||
	    bpf_map_update_elem(&allocations, &key, &size, BPF_NOEXIST)) {
		lose(LOSS_ALLOCATION_TABLE);
		return;
	}
	atomic_add(&process->allocations, 1);
	atomic_add(&process->live_bytes, size);
}
