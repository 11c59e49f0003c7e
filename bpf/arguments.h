// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Reads a call's frame and arguments, by the calling convention of x86-64 or of arm64.
#pragma once

#include "tables.h"

struct dim3 {
	u32 x, y, z;
};

// The way that both cudaLaunchConfig_t and CUlaunchConfig begin.
struct launch {
	struct dim3 grid, block;
	u32 shared_bytes;
	u64 stream;
};

static __always_inline u64 read_word(u64 address)
{
	u64 word = 0;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

#ifdef __TARGET_ARCH_x86

#define ARGUMENT_REGISTERS 6
#define RETURN_ADDRESS_BYTES 8

// One read takes the return address and the arguments above it.
static __always_inline void read_arguments(struct pt_regs *regs, struct thread *thread, struct frame *hit, u64 stack_words, void *scratch)
{
	u64 *argument = thread->arguments;

	if (scratch && stack_words < sizeof(struct launch) / 8) {
		// A hardened kernel checks a copy into a map at length, and one onto the stack hardly at all.
		thread->unreadable = bpf_probe_read_user(scratch, 8 + 8 * stack_words, (void *)hit->depth);
#pragma unroll
		for (u32 i = 0; i < sizeof(struct launch) / 8; i++)
			argument[5 + i] = ((u64 *)scratch)[i];
	} else {
		thread->unreadable = bpf_probe_read_user(&argument[5], 8 + 8 * stack_words, (void *)hit->depth);
	}
	hit->return_address = argument[5];
	argument[0] = regs->di;
	argument[1] = regs->si;
	argument[2] = regs->dx;
	argument[3] = regs->cx;
	argument[4] = regs->r8;
	argument[5] = regs->r9;
}

static __always_inline u64 depth_at_return(struct pt_regs *regs) { return regs->sp - 8; }
static __always_inline s32 status_at_return(struct pt_regs *regs) { return regs->ax; }

#else

#define ARGUMENT_REGISTERS 8
#define RETURN_ADDRESS_BYTES 0

static __always_inline void read_arguments(struct pt_regs *regs, struct thread *thread, struct frame *hit, u64 stack_words, void *scratch)
{
	(void)scratch;
	thread->unreadable = stack_words && bpf_probe_read_user(&thread->arguments[8], 8 * stack_words, (void *)hit->depth);
	hit->return_address = read_word(hit->slot);
#pragma unroll
	for (int i = 0; i < ARGUMENT_REGISTERS; i++)
		thread->arguments[i] = *(volatile u64 *)&regs->x[i];
}

static __always_inline u64 depth_at_return(struct pt_regs *regs) { return regs->sp; }
static __always_inline s32 status_at_return(struct pt_regs *regs) { return regs->x[0]; }

#endif

// `scratch` is null, or a struct launch that may be overwritten.
static __always_inline const struct frame *enter(struct pt_regs *regs, struct thread *thread, const struct function *function, u64 cookie, void *scratch)
{
	u64 stack_words = function->stack_words;
	struct frame *hit = &thread->hit;

	hit->depth = regs->sp + (u16)(cookie >> COOKIE_FRAME_SHIFT);
	hit->slot = regs->sp + (cookie >> COOKIE_SLOT_SHIFT);
	hit->ip = regs->ip;
	hit->cookie = cookie;
	hit->operation = function->operation;
	hit->is_runtime = function->is_runtime;
	if (stack_words > ARGUMENTS - ARGUMENT_REGISTERS)
		stack_words = ARGUMENTS - ARGUMENT_REGISTERS;
	read_arguments(regs, thread, hit, stack_words, scratch);
	return hit;
}

// Also one that lies further up the stack than `enter` has read.
static __always_inline u64 read_argument(const struct thread *thread, u64 number)
{
	if (number < ARGUMENT_REGISTERS)
		return thread->arguments[number];
	return read_word(thread->hit.depth + RETURN_ADDRESS_BYTES + 8 * (number - ARGUMENT_REGISTERS));
}

// Fills in the thread's operands. Those that the function does not have are 1 among the factors, and else 0.
static __always_inline void read_operands(struct thread *thread, const struct function *function, u32 cookie)
{
#pragma unroll
	for (int i = 0; i < OPERANDS; i++)
		thread->operands[i] = i < 3;
#pragma unroll
	for (int i = 0; i < OPERANDS; i++) {
		const struct operand *operand = &function->operands[i];
		u64 *value = &thread->operands[i], argument = operand->argument;

		if (i >= function->operand_count || argument >= ARGUMENTS)
			break;
		*value = operand->offset + (operand->access & ACCESS_CONSTANT ? 0 : thread->arguments[argument]);
		// Before its _v2, a function's structures had another layout.
		if (operand->access & ACCESS_INDIRECT &&
		    (cookie & COOKIE_NARROW || bpf_probe_read_user(value, sizeof(*value), (void *)*value)))
			thread->unreadable = true;
		if (operand->access & ACCESS_32_BITS || (i < 3 && cookie & COOKIE_NARROW))
			*value = (u32)*value;
	}
}

static __always_inline u64 volume(struct dim3 extent)
{
	return (u64)extent.x * extent.y * extent.z;
}

// Returns the kernel's handle.
static __always_inline u64 read_launch(struct thread *thread, u8 shape, struct launch *launch)
{
	const u64 *argument = thread->arguments;

	if (shape == SHAPE_LAUNCH_CONFIG) {
		thread->unreadable = bpf_probe_read_user(launch, sizeof(*launch), (void *)argument[0]);
		return argument[1];
	}
	// A dim3 passed by value takes two registers: x and y, then z.
	if (shape == SHAPE_LAUNCH_DIM3)
		*launch = (struct launch){ { argument[1], argument[1] >> 32, argument[2] }, { argument[3], argument[3] >> 32, argument[4] }, argument[6], argument[7] };
	else
		*launch = (struct launch){ { argument[1], argument[2], argument[3] }, { argument[4], argument[5], argument[6] }, argument[7], argument[8] };
	return argument[0];
}
