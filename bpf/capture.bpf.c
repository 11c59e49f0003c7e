// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Counts and times CUDA calls. The same two handlers serve every function and every way of attaching.

#include "buckets.h"
#include "identity.h"
#include "nesting.h"

const volatile struct function functions[MAX_FUNCTIONS];

// Only types that something refers to reach the BTF from which the agent's are generated.
struct {
	enum limit limit;
	enum cookie cookie;
	enum shape shape;
	enum copy_kind copy_kind;
	enum series series;
	enum bucket bucket;
	enum loss loss;
	struct announcement announcement;
} *exported_types;

static __always_inline void count_call(struct cell_key *key, u8 shape, const struct sizes *sizes)
{
	if (sizes->unreadable) {
		lose(LOSS_UNREADABLE_ARGUMENTS);
	} else if (shape >= SHAPE_LAUNCH_DIM3) {
		add_to_cell(key, SERIES_BLOCK, size_bucket(sizes->block), sizes->block);
		if (add_to_cell(key, SERIES_GRID, size_bucket(sizes->size), sizes->size))
			return;
	} else if (shape == SHAPE_COPY) {
		key->copy_kind = sizes->copy_kind;
		if (add_to_cell(key, SERIES_COPY, size_bucket(sizes->size), sizes->size))
			return;
		key->copy_kind = 0;
	}
	add_to_cell(key, SERIES_CALLS, 0, shape == SHAPE_BYTES ? sizes->size : 0);
}

// Returns whether the call is timed, and so needs its return handled.
static __always_inline bool on_entry(struct pt_regs *regs, u32 cookie)
{
	u32 index = cookie & COOKIE_FUNCTION & (MAX_FUNCTIONS - 1);
	const struct function *function = (const struct function *)&functions[index];
	struct thread *thread = current_thread();

	if (!thread || is_muted(thread) || newer_link_saw_this_hit(thread, regs->ip, cookie))
		return false;

	struct sizes sizes = read_sizes(regs, thread, function, cookie);
	struct frame hit = frame_at(regs, function, cookie);
	enum relation relation = relate(thread, &hit, function->shape >= SHAPE_LAUNCH_DIM3, sizes.size);
	struct cell_key key = { .process = thread->process, .function = relation == FORWARDED_CALL ? thread->shim_function : index };
	struct call *call = &thread->call;

	if (cookie & COOKIE_SHIM) {
		thread->shim = hit;
		thread->shim_function = key.function;
		thread->shim_is_nested = relation == NESTED_CALL;
	}
	if (relation == NESTED_CALL)
		return false;
	if (relation == NEW_CALL)
		count_call(&key, function->shape, &sizes);

	*call = (struct call){
		.frame = hit,
		.size = sizes.size,
		.pointer = regs->di,
		.function = key.function,
		.shape = function->shape,
	};
	if (!(cookie & COOKIE_TIMED) || ((cookie & COOKIE_SAMPLED) && bpf_get_prandom_u32() % SAMPLE_ONE_IN))
		return false;
	if (call->shape == SHAPE_FREE) {
		if (cookie & COOKIE_NARROW)
			call->pointer = (u32)call->pointer;
		// Now and not on return, when another thread may already have been given the address.
		call->size = take_allocation(&thread->process, call->pointer);
	}
	call->started_ns = bpf_ktime_get_ns();
	return true;
}

static __always_inline void record_allocation(struct cell_key *key, const struct call *call)
{
	u64 address = 0;

	// The agent clears up only after a process that has this cell.
	if (!add_to_cell(key, SERIES_ALLOCATED, 0, call->size))
		return;
	if (bpf_probe_read_user(&address, sizeof(u32), (void *)call->pointer) ||
	    (!(call->frame.cookie & COOKIE_NARROW) && bpf_probe_read_user(&address, sizeof(u64), (void *)call->pointer))) {
		lose(LOSS_UNREADABLE_ARGUMENTS);
		return;
	}
	// Whatever was known at this address went unseen, with its context or in a device reset.
	take_allocation(&key->process, address);
	keep_allocation(&key->process, address, call->size);
}

static __always_inline void on_return(struct pt_regs *regs)
{
	u64 now = bpf_ktime_get_ns();
	u32 tid = bpf_get_current_pid_tgid();
	struct thread *thread = bpf_map_lookup_elem(&threads, &tid);

	// Nested calls return through here too, deeper in the stack.
	if (!thread || !thread->call.started_ns || regs->sp != thread->call.frame.slot + 8)
		return;

	struct call *call = &thread->call;
	struct cell_key key = { .process = thread->process, .function = call->function };
	u64 elapsed = now - call->started_ns;
	s32 status = regs->ax;

	call->started_ns = 0;
	call->frame.slot = 0;
	if (thread->shim.slot < regs->sp)
		thread->shim.slot = 0;
	add_to_cell(&key, SERIES_DURATION, duration_bucket(elapsed), elapsed);
	if (status)
		add_to_cell(&key, SERIES_ERROR, status, 0);
	if (!call->size)
		return;
	if (call->shape == SHAPE_ALLOCATE && !status)
		record_allocation(&key, call);
	else if (call->shape == SHAPE_FREE && !status)
		add_to_cell(&key, SERIES_FREED, 0, call->size);
	else if (call->shape == SHAPE_FREE)
		keep_allocation(&key.process, call->pointer, call->size);
}

// Linux 7.0 gave this function a parameter.
extern bool bpf_session_is_return___with_context(void *context) __ksym __weak;
extern bool bpf_session_is_return___bare(void) __ksym __weak;

SEC("uprobe.session")
int session(struct pt_regs *regs)
{
	bool returning = bpf_ksym_exists(bpf_session_is_return___with_context) ?
				 bpf_session_is_return___with_context(regs) :
				 bpf_session_is_return___bare();

	if (returning) {
		on_return(regs);
		return 0;
	}
	// Anything but zero spares the call its return trap.
	return on_entry(regs, bpf_get_attach_cookie(regs)) ? 0 : 1;
}

SEC("uprobe.multi")
int multi_entry(struct pt_regs *regs)
{
	on_entry(regs, bpf_get_attach_cookie(regs));
	return 0;
}

SEC("uretprobe.multi")
int multi_return(struct pt_regs *regs)
{
	on_return(regs);
	return 0;
}

SEC("uprobe")
int single_entry(struct pt_regs *regs)
{
	on_entry(regs, bpf_get_attach_cookie(regs));
	return 0;
}

// Never attached itself. Kernels before 5.15 have no cookies, so each site gets a copy with its own patched in.
SEC("uprobe")
int entry_template(struct pt_regs *regs)
{
	u64 cookie;

	asm volatile("%0 = %1" : "=r"(cookie) : "i"(COOKIE_PLACEHOLDER));
	on_entry(regs, cookie);
	return 0;
}

SEC("uretprobe")
int single_return(struct pt_regs *regs)
{
	on_return(regs);
	return 0;
}

// Deleting takes a lock, so look first: nearly every task on the node is in neither table.
static __always_inline void forget(void *table, u32 id)
{
	if (bpf_map_lookup_elem(table, &id))
		bpf_map_delete_elem(table, &id);
}

// The agent reads a process's cells a last time once it has left the table, and then deletes them.
SEC("raw_tp/sched_process_exit")
int task_exit(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	u64 ids = bpf_get_current_pid_tgid();

	forget(&threads, ids);
	if (!BPF_CORE_READ(task, signal, live.counter))
		forget(&processes, ids >> 32);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int task_exec(struct bpf_raw_tracepoint_args *context)
{
	u32 tid_before_exec = context->args[1];

	forget(&threads, tid_before_exec);
	forget(&processes, bpf_get_current_pid_tgid() >> 32);
	return 0;
}
