// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Which streams are being captured into a graph, so that what is launched on them does not run.
//
// A capture spreads from its first stream to each stream that waits for an event of a captured one. All of those point
// to the first, and count only while its serial number is still theirs.
#pragma once

#include "objects.h"

#define PER_THREAD_STREAM 2

// Zero for the legacy stream, which cannot be captured.
static __always_inline u64 stream_handle(u64 stream, u32 cookie)
{
	if (stream > PER_THREAD_STREAM)
		return stream;
	if (stream == PER_THREAD_STREAM || (!stream && cookie & COOKIE_PER_THREAD))
		return 1ULL << PER_THREAD_BIT | (u32)bpf_get_current_pid_tgid();
	return 0;
}

static __always_inline bool process_captures(struct thread *thread)
{
	if (has_changed(VERSION_OF_CAPTURES, &thread->capture_version)) {
		struct process *process = process_of(thread);

		thread->process_captures = 0;
		if (process && process->captures > 0)
			thread->process_captures = 1;
	}
	return thread->process_captures;
}

static __always_inline struct object *in_capture(const struct thread *thread, u64 kind, u64 handle)
{
	struct object *member = find_object(thread, kind, handle);

	if (!member)
		return 0;

	struct object *first = find_object(thread, KIND_STREAM, member->value);

	return first && first->value == member->value && first->serial == member->serial ? member : 0;
}

SUBPROGRAM int is_captured(u64 stream)
{
	struct thread *thread = known_thread();

	if (thread && stream && in_capture(thread, KIND_STREAM, stream))
		return true;
	return false;
}

static __always_inline void count_capture(const struct thread *thread, s64 change)
{
	u32 kind = VERSION_OF_CAPTURES;
	u64 *version = bpf_map_lookup_elem(&versions, &kind);
	struct process *process = process_of(thread);

	if (process && version) {
		atomic_add(&process->captures, change);
		atomic_add(version, 1);
	}
}

// Returns whether a capture has begun.
SUBPROGRAM int follow_capture(u32 shape, u64 stream, u64 event)
{
	struct thread *thread = known_thread();

	if (!thread || !stream)
		return false;

	struct object *own = in_capture(thread, KIND_STREAM, stream), *from = own, *to = 0;

	if (shape == SHAPE_BEGIN_CAPTURE && !own && (own = ensure_handle(thread, KIND_STREAM, stream))) {
		own->value = stream;
		own->serial = bpf_get_prandom_u32();
		count_capture(thread, 1);
		return true;
	}
	if (shape == SHAPE_END_CAPTURE && own && own->value == stream) {
		forget_handle(thread, KIND_STREAM, stream);
		count_capture(thread, -1);
	} else if (shape == SHAPE_RECORD_EVENT && !own) {
		forget_handle(thread, KIND_EVENT, event);
	} else if (shape == SHAPE_RECORD_EVENT) {
		to = ensure_handle(thread, KIND_EVENT, event);
	} else if (shape == SHAPE_WAIT_FOR_EVENT && !own && (from = in_capture(thread, KIND_EVENT, event))) {
		to = ensure_handle(thread, KIND_STREAM, stream);
	}
	if (to && from) {
		to->value = from->value;
		to->serial = from->serial;
	}
	return false;
}
