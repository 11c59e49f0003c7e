// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// The maps in which calls are summed.
#pragma once

#include "shared.h"

// The verifier checks such a function once, and not again for each path that leads to it. Before Linux 5.12 it can take
// only numbers.
#define SUBPROGRAM __attribute__((noinline))

// For its own builtin the compiler may choose an instruction that kernels before 5.12 refuse.
static __always_inline void atomic_add(void *total, u64 amount)
{
	asm volatile("lock *(u64 *)(%0 + 0) += %1" : : "r"(total), "r"(amount) : "memory");
}

#define TABLE(name, kind, key_type, value_type, entries) \
	struct {                                         \
		__uint(type, kind);                      \
		__uint(max_entries, entries);            \
		__type(key, key_type);                   \
		__type(value, value_type);               \
	} name SEC(".maps")

TABLE(threads, BPF_MAP_TYPE_HASH, u32, struct thread, MAX_THREADS);
TABLE(processes, BPF_MAP_TYPE_HASH, u32, struct process, MAX_PROCESSES);
TABLE(cells, BPF_MAP_TYPE_HASH, struct cell_key, struct cell, MAX_CELLS);
TABLE(objects, BPF_MAP_TYPE_HASH, struct object_key, struct object, MAX_OBJECTS);
TABLE(losses, BPF_MAP_TYPE_ARRAY, u32, u64, LOSS_KINDS);
// Processes that are not to be recorded.
TABLE(muted, BPF_MAP_TYPE_HASH, struct process_key, u8, MAX_PROCESSES);
// By the pid that the agent sees, so that a window can open before the process's first call.
TABLE(windows, BPF_MAP_TYPE_HASH, u32, struct window, MAX_WINDOWS);

// Numbers that change with what is rare, so that calls need not look it up. The agent writes the first,
// after each change to the two tables above.
enum version { VERSION_OF_ORDERS, VERSION_OF_CAPTURES, VERSIONS };
TABLE(versions, BPF_MAP_TYPE_ARRAY, u32, u64, VERSIONS);

const volatile struct function functions[MAX_FUNCTIONS];

static __always_inline const struct function *function_of(u32 cookie)
{
	return (const struct function *)&functions[cookie & COOKIE_FUNCTION];
}

static __always_inline struct thread *known_thread(void)
{
	u32 tid = bpf_get_current_pid_tgid();

	return bpf_map_lookup_elem(&threads, &tid);
}

static __always_inline struct process *process_of(const struct thread *thread)
{
	u32 tgid = thread->process.tgid;

	return bpf_map_lookup_elem(&processes, &tgid);
}

static __always_inline bool has_changed(u32 kind, u32 *seen)
{
	u64 *version = bpf_map_lookup_elem(&versions, &kind);

	if (!version || (u32)*version == *seen)
		return false;
	*seen = *version;
	return true;
}

SUBPROGRAM int take_orders(void)
{
	struct thread *thread = known_thread();
	struct process *process = thread ? process_of(thread) : 0;

	if (!process)
		return 0;

	struct process_key key = thread->process;
	u32 pid = process->visible_pid;
	struct window *window = bpf_map_lookup_elem(&windows, &pid);

	thread->window = window ? window->id : 0;
	thread->window_pid = pid;
	thread->muted = 0;
	if (bpf_map_lookup_elem(&muted, &key))
		thread->muted = 1;
	return 0;
}

// Also brings the thread's window up to date.
static __always_inline bool is_muted(struct thread *thread)
{
	if (has_changed(VERSION_OF_ORDERS, &thread->orders_version))
		take_orders();
	return thread->muted;
}

SUBPROGRAM int lose(u32 kind)
{
	u64 *count = bpf_map_lookup_elem(&losses, &kind);

	if (count)
		atomic_add(count, 1);
	return 0;
}

const volatile struct cell blank_cell = {};

// Takes the key as its three words.
SUBPROGRAM int create_cell(u64 first, u64 second, u64 third)
{
	union {
		u64 words[3];
		struct cell_key key;
	} new = { { first, second, third } };
	struct process *process = bpf_map_lookup_elem(&processes, &new.key.process.tgid);
	bool is_kernel = new.key.series == SERIES_KERNEL;
	bool is_bucket = new.key.series == SERIES_LAUNCH || new.key.series == SERIES_COPY || new.key.series == SERIES_DURATION;
	s64 room = is_bucket ? MAX_CELLS_PER_PROCESS - RESERVE_PER_PROCESS : MAX_CELLS_PER_PROCESS;

	if (!process)
		return 0;
	// Plain counts are few, and what remains when there is no room for more.
	if (is_kernel ? third && process->kernels >= MAX_KERNELS_PER_PROCESS :
			new.key.series != SERIES_CALLS && process->cells >= room)
		return 0;
	if (bpf_map_update_elem(&cells, &new.key, (const void *)&blank_cell, BPF_NOEXIST))
		return 0;
	if (is_kernel)
		atomic_add(&process->kernels, 1);
	else
		atomic_add(&process->cells, 1);
	return 0;
}

static __always_inline struct cell *find_cell(struct cell_key *key, u8 series, s32 index, u64 subject)
{
	key->series = series;
	key->index = index;
	key->subject = subject;

	struct cell *cell = bpf_map_lookup_elem(&cells, key);
	u64 words[3];

	if (cell)
		return cell;
	__builtin_memcpy(words, key, sizeof(words));
	create_cell(words[0], words[1], words[2]);
	return bpf_map_lookup_elem(&cells, key);
}

static __always_inline struct cell *add_to_cell(struct cell_key *key, u8 series, s32 index, u64 subject, u64 amount)
{
	struct cell *cell = find_cell(key, series, index, subject);

	if (!cell) {
		lose(LOSS_COUNTER_TABLE);
		return 0;
	}
	atomic_add(&cell->count, 1);
	atomic_add(&cell->sum, amount);
	return cell;
}

static __always_inline struct cell_key key_for(const struct thread *thread, u8 function)
{
	return (struct cell_key){ .process = thread->process, .function = function, .device = thread->device, .shard = thread->shard };
}
