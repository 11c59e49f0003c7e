// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Decides whether a probe hit is a new call, or one that was already counted further out. Needs no return probe.
#pragma once

#include "arguments.h"

enum relation {
	NEW_CALL,
	// A shim handed the call to the real function, where it can be timed.
	FORWARDED_CALL,
	NESTED_CALL,
};

// While links are being replaced, both fire on each hit, and the kernel runs the newer one first.
static __always_inline bool newer_link_saw_this_hit(struct thread *thread, u64 ip, u32 cookie)
{
	u16 epoch = cookie >> COOKIE_EPOCH_SHIFT;
	bool seen = thread->last_ip == ip && (s16)(thread->last_epoch - epoch) > 0;

	thread->last_ip = ip;
	thread->last_epoch = epoch;
	return seen;
}

// What the kernel puts in place of a return address for a return probe, ours or another tool's.
static __always_inline u64 return_trampoline(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

static __always_inline enum relation relate(struct call *outer, struct pt_regs *regs, const struct function *function,
					    u32 cookie, u64 size)
{
	u32 innermost = outer->innermost_cookie;
	bool passed_on = (innermost & COOKIE_SHIM) && !((innermost ^ cookie) & COOKIE_FUNCTION) &&
			 outer->innermost_ip != regs->ip;
	bool same_operation = outer->operation == function->operation;
	// A runtime call that failed early leaves its slot behind, and the stack may never overwrite it.
	// So it claims one driver call of its own kind at most, and a launch only one with its own grid.
	bool claimed = outer->is_runtime && !function->is_runtime && !outer->reached_driver && regs->sp < outer->slot &&
		       !(same_operation && function->shape >= SHAPE_LAUNCH_DIM3 && size != outer->size);
	u64 in_slot = 0;

	if (regs->sp > outer->slot || !(passed_on || claimed || outer->started_ns))
		return NEW_CALL;

	// The outer call is still running while its stack slot holds its return address.
	bpf_probe_read_user(&in_slot, sizeof(in_slot), (void *)outer->slot);

	bool diverted = in_slot && in_slot != outer->return_address && in_slot == return_trampoline();

	if (!diverted && (in_slot != outer->return_address || !(passed_on || claimed)))
		return NEW_CALL;
	if (passed_on && !outer->started_ns && !((outer->cookie ^ cookie) & COOKIE_FUNCTION))
		return FORWARDED_CALL;
	outer->reached_driver |= same_operation;
	outer->innermost_ip = regs->ip;
	outer->innermost_cookie = cookie;
	return NESTED_CALL;
}
