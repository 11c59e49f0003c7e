// What the simulated driver tells the simulated NVML about a process, in the file $SIMULATED_GPU/processes/PID.
#pragma once

struct process_state {
	unsigned long long allocated_bytes;
};
