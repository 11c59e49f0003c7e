// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Counts and times CUDA and NCCL calls. The same two handlers serve every function and every way of attaching.

#include "counting.h"
#include "handles.h"
#include "identity.h"
#include "spans.h"

// Only types that something refers to reach the BTF from which the agent's are generated.
struct {
	enum limit limit;
	enum cookie cookie;
	enum shape shape;
	enum copy_kind copy_kind;
	enum access access;
	enum series series;
	enum packing packing;
	enum device device;
	enum loss loss;
	struct announcement announcement;
	struct kernel_news news;
	enum span_kind span_kind;
	enum span_flag span_flag;
	struct span_news span;
} *exported_types;

static const struct function no_function;

static __always_inline bool is_sampled(struct thread *thread)
{
	thread->random = thread->random * 1664525 + 1013904223;
	return thread->random < (1ULL << 32) / SAMPLE_ONE_IN;
}

static __always_inline void on_return(struct pt_regs *regs)
{
	u64 now = bpf_ktime_get_ns(), depth = depth_at_return(regs);
	struct thread *thread = known_thread();

	if (!thread)
		return;
	note_return(thread, depth, status_at_return(regs));
	// Nested calls return through here too, deeper in the stack.
	if (!thread->call.started_ns || depth != thread->call.frame.depth)
		return;
	end_call(status_at_return(regs), now);
	if (thread->in_span)
		trace_sequel(SPAN_END, status_at_return(regs), now);
}

// Returns whether the call's return needs to be handled.
static __always_inline bool on_entry(struct pt_regs *regs, u64 cookie)
{
#ifdef __TARGET_ARCH_arm64
	if (cookie & COOKIE_EXIT) {
		on_return(regs);
		return false;
	}
#endif
	const struct function *function = function_of(cookie);
	struct thread *thread = current_thread();

	if (!thread || is_muted(thread) || newer_link_saw_this_hit(thread, regs->ip, cookie))
		return false;

	bool is_launch = function->shape <= SHAPE_LAUNCH_CONFIG;
	struct launch launch = {};
	const struct frame *hit = enter(regs, thread, function, cookie, is_launch ? &launch : 0);
	u64 kernel = 0;

	if (thread->has_pending & PENDING_OF_CUDA)
		settle_if_over(PENDING_OF_CUDA, hit->depth, false, 0);
	if (function->shape >= SHAPE_SET_DEVICE)
		return note_call(cookie) && cookie & COOKIE_TIMED;
	if (is_launch)
		kernel = read_launch(thread, function->shape, &launch);

	enum relation relation = relate(thread, hit, is_launch, volume(launch.grid));
	u8 counted_as = relation == FORWARDED_CALL ? thread->shim_function : cookie & COOKIE_FUNCTION;
	struct call *call = &thread->call;

	if (cookie & COOKIE_SHIM) {
		thread->shim = *hit;
		thread->shim_function = counted_as;
		thread->shim_is_nested = relation == NESTED_CALL;
	}
	if (relation == NESTED_CALL)
		return false;
	*call = (struct call){
		.frame = *hit,
		.size = volume(launch.grid),
		.pointer = thread->arguments[0],
		.bytes = UNKNOWN_SIZE,
		.function = counted_as,
		.shape = function->shape,
		.device = thread->device,
	};
	if (!is_launch) {
		begin_call(cookie, relation == NEW_CALL);
	} else if (relation == NEW_CALL) {
		struct cell_key key = key_for(thread, counted_as);

		count_launch(thread, &key, &launch, kernel, cookie);
	}
	if (relation == NEW_CALL) {
		thread->in_span = false;
		if (thread->window) {
			keep_launch(thread, &launch, kernel);
			trace_call();
		}
	}
	if (!(cookie & COOKIE_TIMED))
		return false;
	if (cookie & COOKIE_SAMPLED && !is_sampled(thread)) {
		if (!thread->in_span)
			return false;
		call->timed_only_for_span = true;
	}
	if (relation == FORWARDED_CALL && thread->in_span)
		trace_sequel(SPAN_FORWARDED, 0, 0);
	if (call->shape == SHAPE_FREE) {
		if (cookie & COOKIE_NARROW)
			call->pointer = (u32)call->pointer;
		// Now and not on return, when another thread may already have been given the address.
		call->size = take_allocation(call->pointer);
	}
	call->started_ns = bpf_ktime_get_ns();
	return true;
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

	asm volatile("%0 = %1 ll" : "=r"(cookie) : "i"(COOKIE_PLACEHOLDER * 0x100000001ULL));
	on_entry(regs, cookie);
	return 0;
}

SEC("uretprobe")
int single_return(struct pt_regs *regs)
{
	on_return(regs);
	return 0;
}

// On PyTorch's operators in one process, for as long as its window lasts. Never with a return probe, which would turn
// an exception into an abort.
SEC("uprobe.multi")
int operator_entry(struct pt_regs *regs)
{
	u64 cookie = bpf_get_attach_cookie(regs);
	struct thread *thread = current_thread();

	if (!thread || is_muted(thread) || !thread->window)
		return 0;
	enter(regs, thread, &no_function, cookie, 0);
	trace_operator();
	return 0;
}

// Deleting takes a lock, so look first: nearly every task on the node is in no table.
static __always_inline bool forget(void *table, u32 id)
{
	if (!bpf_map_lookup_elem(table, &id))
		return false;
	bpf_map_delete_elem(table, &id);
	return true;
}

static __always_inline void forget_thread(u32 tid)
{
	if (forget(&threads, tid))
		forget(&scopes, tid);
}

// The agent reads a process's cells a last time once it has left the table, and then deletes them.
SEC("raw_tp/sched_process_exit")
int task_exit(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	u64 ids = bpf_get_current_pid_tgid();

	forget_thread(ids);
	if (!BPF_CORE_READ(task, signal, live.counter))
		forget(&processes, ids >> 32);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int task_exec(struct bpf_raw_tracepoint_args *context)
{
	u32 tid_before_exec = context->args[1];

	forget_thread(tid_before_exec);
	forget(&processes, bpf_get_current_pid_tgid() >> 32);
	return 0;
}
