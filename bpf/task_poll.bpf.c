// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Lists each process with a fingerprint of the code that it maps, for nodes that refuse perf events.

#include "pid_namespace.h"

struct fingerprint {
	u64 pid;
	u64 executable_pages;
	// Tells one program image from the next, thanks to address randomization.
	u64 stack;
} *exported_types;

SEC("iter/task")
int list_processes(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->pid != task->tgid || !task->mm)
		return 0;

	struct fingerprint fingerprint = {
		.pid = visible_pid(task),
		.executable_pages = task->mm->exec_vm,
		.stack = task->mm->start_stack,
	};

	bpf_seq_write(context->meta->seq, &fingerprint, sizeof(fingerprint));
	return 0;
}
