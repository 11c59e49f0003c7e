// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Pids as the agent sees them, which differ from the kernel's where the node itself is a container.
#pragma once

#include "kernel.h"

// The inode number of the agent's PID namespace.
const volatile u32 agent_pid_namespace;

// Zero for a process outside the agent's namespace.
static __always_inline u32 visible_pid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	u32 deepest = BPF_CORE_READ(pid, level);
	void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);

	for (u32 level = 0; level <= deepest && level < 8; level++) {
		struct upid *number = numbers + level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(number, ns, ns.inum) == agent_pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}
