// SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0
// Finds the inode that really backs one of the agent's own mappings, which overlayfs hides from stat.

#include "kernel.h"

u64 backing_inode;

static long read_inode(struct task_struct *task __attribute__((unused)), struct vm_area_struct *area,
		       void *context __attribute__((unused)))
{
	backing_inode = (u64)BPF_CORE_READ(area, vm_file, f_inode);
	return 0;
}

// Not attached to anything: the agent runs it, with the mapping's address as the argument.
SEC("raw_tp")
int find_backing_inode(struct bpf_raw_tracepoint_args *context)
{
	return bpf_find_vma(bpf_get_current_task_btf(), context->args[0], read_inode, 0, 0);
}
