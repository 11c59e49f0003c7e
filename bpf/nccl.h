// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Counts NCCL's calls, each with what is known of its communicator.
#pragma once

#include "nesting.h"
#include "objects.h"
#include "spans.h"

#define UNIQUE_ID_WORDS 16
// The logarithm of each ncclDataType_t's size, two bits each.
#define TYPE_SHIFTS 0x79fa0
#define TYPES 12
#define NO_COLOUR -1

static __always_inline u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

// The id holds an address and a secret, so only a hash of it leaves the kernel. Zero if it cannot be read.
SUBPROGRAM u64 hash_of_unique_id(u64 address)
{
	u64 id[UNIQUE_ID_WORDS], hash = 1;

	if (bpf_probe_read_user(id, sizeof(id), (void *)address))
		return 0;
#pragma unroll
	for (int i = 0; i < UNIQUE_ID_WORDS; i++)
		hash = mix(hash, id[i]);
	return hash;
}

// Every rank makes a parent's children in the same order, so all come to the same hash.
static __always_inline struct object child_of(const struct thread *thread, u64 communicator, u32 colour)
{
	struct object child = { .rank = -1, .device = thread->device };
	struct object *parent = find_object(thread, KIND_COMMUNICATOR, communicator);

	if (parent && parent->value) {
		child.value = mix(mix(parent->value, ++parent->serial), colour);
		child.device = parent->device;
	}
	return child;
}

// Whether a wrapper library has just passed this very call on.
static __always_inline bool is_passed_on(struct thread *thread, const struct frame *hit)
{
	const struct frame *outer = &thread->collective;
	u64 arguments = mix(thread->operands[0], thread->operands[1]);
	bool passed_on = outer->cookie & COOKIE_SHIM && arguments == thread->collective_arguments && continues_shim(outer, hit);

	thread->collective = *hit;
	thread->collective_arguments = arguments;
	// The next call may come through the same wrapper, with the very same stack.
	if (passed_on && !(hit->cookie & COOKIE_SHIM))
		thread->collective.depth = 0;
	return passed_on;
}

static __always_inline void count_collective(struct thread *thread, const struct frame *hit)
{
	struct object *communicator = find_object(thread, KIND_COMMUNICATOR, thread->operands[0]);
	struct cell_key key = key_for(thread, hit->cookie & COOKIE_FUNCTION);
	u64 type = thread->operands[2], bytes = UNKNOWN_SIZE, identity = 0;
	s32 rank = -1;

	if (is_passed_on(thread, hit))
		return;
	if (type < TYPES && !thread->unreadable)
		bytes = thread->operands[1] << (TYPE_SHIFTS >> 2 * type & 3);
	else
		lose(LOSS_UNREADABLE_ARGUMENTS);
	// One thread can drive several communicators without changing its device.
	key.device = DEVICE_UNKNOWN;
	if (communicator) {
		identity = communicator->value >> RANKS_BITS << RANKS_BITS | (communicator->ranks >> RANKS_BITS ? 0 : communicator->ranks);
		rank = communicator->rank;
		key.device = communicator->device;
	}
	thread->unawaited_operation = key.function;
	add_to_cell(&key, SERIES_NCCL, rank, identity, bytes == UNKNOWN_SIZE ? 0 : bytes);
	if (thread->window)
		trace_collective(identity, rank, bytes, key.device);
}
