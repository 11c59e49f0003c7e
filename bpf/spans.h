// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Sends a record for each call of a process that is in a window, and before it those of the operators that it lies in.
#pragma once

#include "arguments.h"
#include "graphs.h"

// The Node in Engine::evaluate_function(graph_task, node, ...), after `this`.
#define NODE_ARGUMENT 2
#define NO_LEVEL -1
// Kept free in the ring, so that each call that has a span can also have its end.
#define BYTES_FOR_ENDS (MAX_TRACED_THREADS * (sizeof(struct span_news) + 8))

// An operator or a collective. It has no return probe, and runs for as long as its slot holds its return address.
struct scope {
	u64 depth;
	u64 slot;
	u64 return_address;
	u64 started_ns;
	// An operator's number, or the address of a node's type name.
	u64 subject;
	u64 kind;
};

struct scopes {
	u64 window;
	u64 open;
	// Most operators make no call, so each is sent only with its first.
	u64 sent;
	// The outermost first.
	struct scope at[MAX_SCOPES];
};

TABLE(scopes, BPF_MAP_TYPE_HASH, u32, struct scopes, MAX_TRACED_THREADS);

// The agent makes it larger when it can trace.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} span_ring SEC(".maps");

const volatile struct scopes blank_scopes = {};

static __always_inline struct scopes *known_scopes(void)
{
	u32 tid = bpf_get_current_pid_tgid();

	return bpf_map_lookup_elem(&scopes, &tid);
}

static __always_inline struct window *window_of(const struct thread *thread)
{
	u32 pid = thread->window_pid;
	struct window *window = bpf_map_lookup_elem(&windows, &pid);

	return window && window->id == thread->window ? window : 0;
}

// Keeps the scopes that the thread's latest hit lies inside.
SUBPROGRAM int leave_ended_scopes(void)
{
	struct thread *thread = known_thread();
	struct scopes *own = known_scopes();
	u32 tid = bpf_get_current_pid_tgid();
	u64 level;

	if (!own) {
		bpf_map_update_elem(&scopes, &tid, (const void *)&blank_scopes, BPF_NOEXIST);
		own = known_scopes();
	}
	if (!thread || !own)
		return 0;
	if (own->window != thread->window)
		own->open = 0;
	own->window = thread->window;
#pragma unroll
	for (level = 0; level < MAX_SCOPES; level++) {
		const struct scope *scope = &own->at[level];

		if (level >= own->open || thread->hit.depth >= scope->depth || read_word(scope->slot) != scope->return_address)
			break;
	}
	own->open = level;
	if (own->sent > level)
		own->sent = level;
	return 0;
}

static __always_inline void enter_scope(const struct thread *thread, u64 kind, u64 subject)
{
	struct scopes *own = known_scopes();
	const struct frame *hit = &thread->hit;

	if (!own)
		return;

	u64 level = own->open;

	if (level >= MAX_SCOPES)
		return;
	own->at[level] = (struct scope){ hit->depth, hit->slot, hit->return_address, bpf_ktime_get_ns(), subject, kind };
	own->open = level + 1;
	if (kind == SPAN_COLLECTIVE)
		own->sent = level + 1;
}

static __always_inline struct span_news *reserve_news(const struct thread *thread, u8 kind, u64 more_bytes)
{
	struct span_news *news = bpf_ringbuf_reserve(&span_ring, sizeof(*news) + more_bytes, 0);

	if (!news)
		return 0;
	__builtin_memset(news, 0, sizeof(*news));
	news->process = thread->process;
	news->window = thread->window;
	news->tid = bpf_get_current_pid_tgid();
	news->kind = kind;
	return news;
}

static __always_inline struct span_news *reserve_span(const struct thread *thread, u8 kind, u8 level, u64 more_bytes)
{
	struct window *window = window_of(thread);
	u64 free = bpf_ringbuf_query(&span_ring, BPF_RB_RING_SIZE) - bpf_ringbuf_query(&span_ring, BPF_RB_AVAIL_DATA);
	struct span_news *news = window && window->room > 0 && free > BYTES_FOR_ENDS ? reserve_news(thread, kind, more_bytes) : 0;

	if (news) {
		atomic_add(&window->room, -1);
		news->level = level;
	}
	return news;
}

// Returns whether the next scope was sent.
SUBPROGRAM int send_scope(void)
{
	struct thread *thread = known_thread();
	struct scopes *own = known_scopes();

	if (!thread || !own)
		return false;

	u64 level = own->sent;

	if (level >= MAX_SCOPES || level >= own->open)
		return false;

	const struct scope *scope = &own->at[level];
	struct span_news *news = reserve_span(thread, scope->kind, level, TYPE_NAME_BYTES);

	if (!news)
		return false;
	news->time_ns = scope->started_ns;
	news->subject = scope->subject;
	if (scope->kind == SPAN_BACKWARD_NODE)
		bpf_probe_read_user_str(news + 1, TYPE_NAME_BYTES, (void *)scope->subject);
	bpf_ringbuf_submit(news, BPF_RB_NO_WAKEUP);
	own->sent = level + 1;
	return true;
}

// Returns how many the thread's latest hit lies inside, or NO_LEVEL if not all could be sent.
SUBPROGRAM int send_scopes(void)
{
	leave_ended_scopes();

	struct scopes *own = known_scopes();

	if (!own)
		return NO_LEVEL;
	for (int i = 0; i < MAX_SCOPES && own->sent < own->open; i++)
		if (!send_scope())
			return NO_LEVEL;
	return own->open;
}

static __always_inline struct span_news *begin_span(const struct thread *thread, u8 kind)
{
	struct window *window = window_of(thread);

	if (!window)
		return 0;

	s32 level = window->room > 0 ? send_scopes() : NO_LEVEL;
	struct span_news *news = level == NO_LEVEL ? 0 : reserve_span(thread, kind, level, 0);

	if (news)
		news->time_ns = bpf_ktime_get_ns();
	else
		atomic_add(&window->dropped_calls, 1);
	return news;
}

static __always_inline void set_stream(struct span_news *news, struct thread *thread, u64 stream)
{
	news->stream = stream_handle(stream, thread->hit.cookie);
	news->flags |= SPAN_HAS_STREAM;
	if (process_captures(thread) && is_captured(news->stream))
		news->flags |= SPAN_IS_CAPTURED;
}

static __always_inline void read_stream(struct span_news *news, struct thread *thread)
{
	u64 stream = function_of(thread->hit.cookie)->stream;

	if (stream)
		set_stream(news, thread, read_argument(thread, stream - 1));
}

SUBPROGRAM int trace_operator(void)
{
	struct thread *thread = known_thread();

	if (!thread)
		return 0;
	leave_ended_scopes();
	if (thread->hit.cookie & COOKIE_BACKWARD_NODE) {
		// By the Itanium C++ ABI: the object's table of virtual functions, the type_info before it, and that one's name.
		u64 name = read_word(read_word(read_word(thread->arguments[NODE_ARGUMENT]) - 8) + 8);

		enter_scope(thread, SPAN_BACKWARD_NODE, name);
	} else {
		enter_scope(thread, SPAN_OPERATOR, thread->hit.cookie >> COOKIE_EPOCH_SHIFT);
	}
	return 0;
}

SUBPROGRAM int trace_collective(u64 identity, s32 rank, u64 bytes, u32 device)
{
	struct thread *thread = known_thread();
	struct span_news *news = thread ? begin_span(thread, SPAN_COLLECTIVE) : 0;

	if (!news)
		return 0;
	news->function = thread->hit.cookie & COOKIE_FUNCTION;
	news->device = device;
	news->subject = identity;
	news->number = rank;
	news->bytes = bytes;
	read_stream(news, thread);
	bpf_ringbuf_submit(news, BPF_RB_NO_WAKEUP);
	enter_scope(thread, SPAN_COLLECTIVE, 0);
	return 0;
}

struct kept_launch {
	struct launch launch;
	u64 kernel;
};

// For trace_call, which can take no pointer. The operands have been used by now.
static __always_inline void keep_launch(struct thread *thread, const struct launch *launch, u64 kernel)
{
	_Static_assert(sizeof(struct kept_launch) <= sizeof(thread->operands), "a launch must fit");
	*(struct kept_launch *)thread->operands = (struct kept_launch){ *launch, kernel };
}

SUBPROGRAM int trace_call(void)
{
	struct thread *thread = known_thread();
	struct span_news *news = thread ? begin_span(thread, SPAN_CALL) : 0;

	if (!news)
		return 0;

	const struct call *call = &thread->call;
	const struct kept_launch *kept = (const struct kept_launch *)thread->operands;

	news->function = call->function;
	news->device = call->device;
	news->bytes = call->bytes;
	news->number = call->copy_kind;
	if (thread->hit.cookie & COOKIE_TIMED)
		news->flags = SPAN_IS_TIMED;
	if (call->shape <= SHAPE_LAUNCH_CONFIG && !thread->unreadable) {
		news->kind = SPAN_LAUNCH;
		news->subject = kept->kernel;
		news->bytes = kept->launch.shared_bytes;
		__builtin_memcpy(news->grid, &kept->launch.grid, sizeof(news->grid));
		__builtin_memcpy(news->block, &kept->launch.block, sizeof(news->block));
		set_stream(news, thread, kept->launch.stream);
	} else {
		read_stream(news, thread);
	}
	bpf_ringbuf_submit(news, BPF_RB_NO_WAKEUP);
	thread->in_span = true;
	return 0;
}

// More about the thread's latest call.
SUBPROGRAM int trace_sequel(u32 kind, s32 status, u64 now)
{
	struct thread *thread = known_thread();
	struct span_news *news = thread ? reserve_news(thread, kind, 0) : 0;

	if (!news)
		return 0;
	news->time_ns = now;
	news->number = status;
	news->bytes = thread->call.bytes;
	bpf_ringbuf_submit(news, BPF_RB_NO_WAKEUP);
	return 0;
}
