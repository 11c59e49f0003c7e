// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Adds a CUDA call and its sizes to the process's cells.
#pragma once

#include "arguments.h"
#include "buckets.h"
#include "graphs.h"

#define SIZES_AT_ONCE 16

// CUmemorytype, CUmemLocationType and the operand type of a batched 3D copy.
enum { MEMORY_OF_HOST = 1, MEMORY_UNIFIED = 4, LOCATION_ON_DEVICE = 1, OPERAND_IS_POINTER = 1 };

const volatile bool names_kernels;

static __always_inline void count_launch(struct thread *thread, struct cell_key *key, const struct launch *launch, u64 kernel, u32 cookie)
{
	u64 grid = volume(launch->grid), block = volume(launch->block), shared_bytes = launch->shared_bytes;
	s32 captured = process_captures(thread) && is_captured(stream_handle(launch->stream, cookie)) ? IN_CAPTURE : 0;
	s32 buckets = packed_size_bucket(grid) | packed_size_bucket(block) << 8 | packed_size_bucket(shared_bytes) << 16;
	struct cell *cell = 0;

	if (thread->unreadable)
		lose(LOSS_UNREADABLE_ARGUMENTS);
	else
		cell = add_to_cell(key, SERIES_LAUNCH, buckets | captured, 0, grid);
	if (!cell) {
		add_to_cell(key, SERIES_CALLS, captured, 0, 0);
		return;
	}
	atomic_add(&cell->block_sum, block);
	if (shared_bytes)
		atomic_add(&cell->shared_sum, shared_bytes);
	if (!names_kernels || captured)
		return;
	key->function = 0;
	cell = find_cell(key, SERIES_KERNEL, 0, kernel);
	if (cell)
		atomic_add(&cell->count, 1);
	else
		add_to_cell(key, SERIES_KERNEL, 0, 0, 0);
}

SUBPROGRAM u64 sum_of_sizes(u64 address, u64 count)
{
	u64 sizes[SIZES_AT_ONCE] = {}, sum = 0;

	if (count > SIZES_AT_ONCE)
		count = SIZES_AT_ONCE;
	if (bpf_probe_read_user(sizes, count * sizeof(*sizes), (void *)address))
		return UNKNOWN_SIZE;
#pragma unroll
	for (int i = 0; i < SIZES_AT_ONCE; i++)
		sum += sizes[i];
	return sum;
}

// Of a cudaMemcpy3DBatchOp or a CUDA_MEMCPY3D_BATCH_OP. With an array on either side, the extent is not in bytes.
SUBPROGRAM u64 size_of_3d_copy(u64 list, u64 index)
{
	struct {
		struct {
			u32 type;
			u64 rest[4];
		} source, destination;
		u64 width, height, depth, attributes;
	} copy;

	if (bpf_probe_read_user(&copy, sizeof(copy), (void *)list + index * sizeof(copy)) ||
	    copy.source.type != OPERAND_IS_POINTER || copy.destination.type != OPERAND_IS_POINTER)
		return UNKNOWN_SIZE;
	return copy.width * copy.height * copy.depth;
}

SUBPROGRAM u64 size_of_batch(u64 count, u64 sizes)
{
	u64 sum = 0;

	for (u64 done = 0; done < MAX_COPIES_IN_BATCH; done += SIZES_AT_ONCE) {
		u64 left = count - done;

		// Keeps the verifier from learning about the count, which would make each turn a new state.
		barrier_var(left);

		u64 part = sum_of_sizes(sizes + done * sizeof(u64), left);

		if (part == UNKNOWN_SIZE)
			break;
		sum += part;
		if (left <= SIZES_AT_ONCE)
			return sum;
	}
	return UNKNOWN_SIZE;
}

SUBPROGRAM u64 size_of_3d_batch(u64 count, u64 list)
{
	u64 sum = 0;

	for (u64 done = 0; done <= MAX_3D_COPIES_IN_BATCH; done++) {
		if (done == count)
			return sum;

		u64 part = size_of_3d_copy(list, done);

		if (part == UNKNOWN_SIZE)
			break;
		sum += part;
	}
	return UNKNOWN_SIZE;
}

// Above COPY_DEFAULT if the copy's kind or size is not known.
static __always_inline u32 kind_of_copy(const struct function *function, const u64 *operand)
{
	if (function->copy_kind == COPY_KIND_IS_OPERAND)
		return operand[4] || operand[5] ? COPY_KIND_IS_OPERAND : operand[3];
	if (function->copy_kind != COPY_KIND_FROM_TYPES)
		return function->copy_kind;
	if (operand[3] == MEMORY_UNIFIED || operand[4] == MEMORY_UNIFIED)
		return COPY_DEFAULT;
	if (operand[3] == MEMORY_OF_HOST)
		return operand[4] == MEMORY_OF_HOST ? COPY_HOST_TO_HOST : COPY_HOST_TO_DEVICE;
	return operand[4] == MEMORY_OF_HOST ? COPY_DEVICE_TO_HOST : COPY_DEVICE_TO_DEVICE;
}

// Any call but a kernel's launch. Fills in the thread's call, and if it is new counts it.
SUBPROGRAM int begin_call(u32 cookie, u32 is_new)
{
	const struct function *function = function_of(cookie);
	struct thread *thread = known_thread();

	if (!thread)
		return 0;
	read_operands(thread, function, cookie);

	const u64 *operand = thread->operands;
	struct call *call = &thread->call;
	struct cell_key key = key_for(thread, call->function);
	u64 size = operand[0] * operand[1] * operand[2], stream = stream_handle(operand[0], cookie);
	u8 shape = function->shape;
	s32 captured = 0;

	if (shape == SHAPE_ALLOCATE && !thread->unreadable) {
		bool on_host = operand[4] > LOCATION_ON_DEVICE;

		if (operand[4] == LOCATION_ON_DEVICE)
			key.device = call->device = operand[5] < DEVICE_UNSET ? operand[5] : DEVICE_UNKNOWN;
		if (on_host && is_new)
			add_to_cell(&key, SERIES_ALLOCATED_ON_HOST, 0, 0, size);
		call->size = on_host ? 0 : size;
		call->pitch_pointer = operand[3];
		call->bytes = operand[3] ? UNKNOWN_SIZE : size;
	}
	if (shape >= SHAPE_COPY && shape <= SHAPE_COPY_3D_BATCH && !thread->unreadable) {
		u32 kind = kind_of_copy(function, operand);

		call->copy_kind = kind > COPY_DEFAULT ? 0 : kind + 1;
	}
	if (!is_new)
		return 0;
	if (shape == SHAPE_STREAM_SYNCHRONIZE && thread->unawaited_operation) {
		key.function = thread->unawaited_operation;
		add_to_cell(&key, SERIES_NCCL_WAIT, 0, 0, 0);
		key.function = call->function;
		thread->unawaited_operation = 0;
	}
	if (shape == SHAPE_COPY_BATCH)
		size = size_of_batch(operand[0], operand[1]);
	else if (shape == SHAPE_COPY_3D_BATCH)
		size = size_of_3d_batch(operand[0], operand[1]);
	if (call->copy_kind || (shape == SHAPE_BYTES && !thread->unreadable))
		call->bytes = size;

	if (thread->unreadable) {
		lose(LOSS_UNREADABLE_ARGUMENTS);
		size = 0;
	} else if (shape >= SHAPE_COPY && shape <= SHAPE_COPY_3D_BATCH) {
		if (!call->copy_kind || size == UNKNOWN_SIZE)
			lose(LOSS_UNREADABLE_ARGUMENTS);
		else if (add_to_cell(&key, SERIES_COPY, size_bucket(size), call->copy_kind - 1, size))
			return 0;
	} else if (shape == SHAPE_BEGIN_CAPTURE) {
		call->pointer = stream;
		call->size = follow_capture(shape, stream, 0);
	} else if (shape >= SHAPE_GRAPH_LAUNCH && process_captures(thread)) {
		if (shape != SHAPE_GRAPH_LAUNCH)
			follow_capture(shape, stream, operand[1]);
		else if (is_captured(stream))
			captured = IN_CAPTURE;
	}
	add_to_cell(&key, SERIES_CALLS, captured, 0, shape == SHAPE_BYTES ? size : 0);
	return 0;
}

static __always_inline bool read_result(u64 *result, u64 address, u32 cookie)
{
	*result = 0;
	return !bpf_probe_read_user(result, cookie & COOKIE_NARROW ? sizeof(u32) : sizeof(u64), (void *)address);
}

SUBPROGRAM int end_call(s32 status, u64 now)
{
	struct thread *thread = known_thread();

	if (!thread)
		return 0;

	struct call *call = &thread->call;
	struct cell_key key = key_for(thread, call->function);
	u64 elapsed = now - call->started_ns, address, pitch = 1;

	key.device = call->device;
	// Durations have many buckets, and timed calls are slow or few.
	key.shard = 0;
	call->started_ns = 0;
	if (thread->shim.depth <= call->frame.depth)
		thread->shim.depth = 0;
	call->frame.depth = 0;
	if (call->timed_only_for_span)
		return 0;
	add_to_cell(&key, SERIES_DURATION, duration_bucket(elapsed), call->copy_kind, elapsed);
	if (status)
		add_to_cell(&key, SERIES_ERROR, status, 0, 0);
	if (!call->size)
		return 0;

	if (call->shape == SHAPE_BEGIN_CAPTURE && status) {
		follow_capture(SHAPE_END_CAPTURE, call->pointer, 0);
	} else if (call->shape == SHAPE_FREE && status) {
		keep_allocation(call->pointer, call->size >> 8, (u8)call->size);
	} else if (call->shape == SHAPE_FREE) {
		key.device = call->size;
		call->bytes = call->size >> 8;
		add_to_cell(&key, SERIES_FREED, 0, 0, call->size >> 8);
	} else if (call->shape == SHAPE_ALLOCATE && !status) {
		if (call->pitch_pointer && !read_result(&pitch, call->pitch_pointer, call->frame.cookie))
			return lose(LOSS_UNREADABLE_ARGUMENTS);
		call->bytes = call->size * pitch;
		add_to_cell(&key, SERIES_ALLOCATED, 0, 0, call->size * pitch);
		if (!read_result(&address, call->pointer, call->frame.cookie))
			return lose(LOSS_UNREADABLE_ARGUMENTS);
		// Whatever was known at this address went unseen, with its context or in a device reset.
		take_allocation(address);
		keep_allocation(address, call->size * pitch, call->device);
	}
	return 0;
}
