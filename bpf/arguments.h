// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Reads sizes out of a call's arguments, by the System V x86-64 calling convention.
#pragma once

#include "tables.h"

struct dim3 {
	u32 x, y, z;
};

struct sizes {
	// Bytes, or the blocks in a grid.
	u64 size;
	u64 block;
	u8 copy_kind;
	bool unreadable;
};

static __always_inline u64 volume(struct dim3 extent)
{
	return (u64)extent.x * extent.y * extent.z;
}

static __always_inline void read_launch(struct sizes *sizes, u8 shape, const u64 *argument, u64 stack)
{
	// The way that both cudaLaunchConfig_t and CUlaunchConfig begin.
	struct {
		struct dim3 grid, block;
	} launch = {};

	if (shape == SHAPE_LAUNCH_DIM3) {
		// A dim3 passed by value takes two registers: x and y, then z.
		launch.grid = (struct dim3){ argument[1], argument[1] >> 32, argument[2] };
		launch.block = (struct dim3){ argument[3], argument[3] >> 32, argument[4] };
	} else if (shape == SHAPE_LAUNCH_FLAT) {
		launch.grid = (struct dim3){ argument[1], argument[2], argument[3] };
		launch.block = (struct dim3){ argument[4], argument[5], 0 };
		sizes->unreadable = bpf_probe_read_user(&launch.block.z, sizeof(u32), (void *)stack + 8);
	} else {
		sizes->unreadable = bpf_probe_read_user(&launch, sizeof(launch), (void *)argument[0]);
	}
	sizes->size = volume(launch.grid);
	sizes->block = volume(launch.block);
}

static __always_inline struct sizes read_sizes(struct pt_regs *regs, struct thread *thread,
					       const struct function *function, u32 cookie)
{
	u64 *argument = thread->arguments;
	struct sizes sizes = {};

	argument[0] = regs->di;
	argument[1] = regs->si;
	argument[2] = regs->dx;
	argument[3] = regs->cx;
	argument[4] = regs->r8;
	argument[5] = regs->r9;

	if (function->shape >= SHAPE_LAUNCH_DIM3) {
		read_launch(&sizes, function->shape, argument, regs->sp);
	} else if (function->shape != SHAPE_PLAIN && function->shape != SHAPE_FREE) {
		u64 elements = argument[function->size_argument & 7];
		u32 kind = argument[(function->size_argument + 1) & 7];

		sizes.size = (cookie & COOKIE_NARROW ? (u32)elements : elements) << function->size_shift;
		sizes.copy_kind = function->copy_kind;
		if (sizes.copy_kind == COPY_KIND_FOLLOWS_SIZE) {
			sizes.copy_kind = kind;
			sizes.unreadable = kind > COPY_DEFAULT;
		}
	}
	return sizes;
}
