// A CUDA driver for eight simulated GPUs. Calls succeed and compute nothing.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda_abi.h"
#include "process_state.h"

static const CUresult SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101;

// An address is a serial number above the allocation's size, so that freeing it needs no table.
#define SIZE_BITS 37
#define SIZE_MASK ((1ULL << SIZE_BITS) - 1)

static struct process_state unlisted, *state = &unlisted;
static unsigned long long allocations;
static CUresult forced_status;
static int wait_microseconds;
static void (*wait_callback)(void);

// What a test can make the GPU do.
int simulated_fail_with(int status) { return forced_status = status; }
int simulated_wait_for(int microseconds) { return wait_microseconds = microseconds; }
void simulated_call_while_waiting(void (*callback)(void)) { wait_callback = callback; }

__attribute__((constructor)) static void list_process(void)
{
	char path[4096];

	if (!getenv("SIMULATED_GPU"))
		return;
	snprintf(path, sizeof(path), "%s/processes/%d", getenv("SIMULATED_GPU"), getpid());

	int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);

	if (file < 0 || ftruncate(file, sizeof(*state)))
		abort();
	state = mmap(0, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
}

static CUresult allocate(CUdeviceptr *address, size_t size)
{
	if (forced_status || size > SIZE_MASK)
		return forced_status ?: OUT_OF_MEMORY;
	*address = __sync_add_and_fetch(&allocations, 1) << SIZE_BITS | size;
	__sync_fetch_and_add(&state->allocated_bytes, size);
	return SUCCESS;
}

static CUresult release(CUdeviceptr address)
{
	if (forced_status || (address && address <= SIZE_MASK))
		return forced_status ?: INVALID_VALUE;
	__sync_fetch_and_sub(&state->allocated_bytes, address & SIZE_MASK);
	return SUCCESS;
}

static CUresult wait_for_gpu(void)
{
	if (wait_callback)
		wait_callback();
	if (wait_microseconds)
		usleep(wait_microseconds);
	return forced_status;
}

// By this the agent knows NVIDIA's driver from a library that wraps it.
int cudbgGetAPIVersion(void) { return 0; }

CUresult cuModuleLoadData(CUmodule *module, const void *image) { *module = (CUmodule)image; return forced_status; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { *function = malloc(1); return forced_status; }
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) { *kernel = malloc(1); return forced_status; }
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) { *function = malloc(1); return forced_status; }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	static char primary[8];

	if ((unsigned)device >= sizeof(primary))
		return INVALID_DEVICE;
	*context = (CUcontext)&primary[device];
	return SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, CUdevice device) { *context = malloc(1); return forced_status; }
CUresult cuCtxDestroy_v2(CUcontext context) { return SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return SUCCESS; }
CUresult cuCtxPushCurrent_v2(CUcontext context) { return SUCCESS; }
CUresult cuCtxPopCurrent_v2(CUcontext *context) { return SUCCESS; }

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) { return forced_status; }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { return forced_status; }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { return forced_status; }

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
			unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) { return forced_status; }
CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
				   unsigned block_z, unsigned shared, CUstream stream, void **arguments) { return forced_status; }
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) { return config ? forced_status : INVALID_VALUE; }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) { return forced_status; }

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) { return forced_status; }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) { return forced_status; }
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) { return wait_for_gpu(); }
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) { return forced_status; }
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) { return wait_for_gpu(); }
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) { return forced_status; }
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) { return forced_status; }
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) { return forced_status; }

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) { return forced_status; }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) { return forced_status; }
CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) { return forced_status; }
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) { return forced_status; }
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) { return forced_status; }
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) { return forced_status; }

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) { return allocate(address, size); }
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) { return allocate(address, size); }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) { return allocate(address, size); }
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) { return allocate(address, size); }
CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element) { return allocate(address, (*pitch = (width + 511) / 512 * 512) * height); }
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties, unsigned long long flags) { return allocate(handle, size); }
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return release(handle); }
CUresult cuMemFree_v2(CUdeviceptr address) { return release(address); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { return release(address); }
CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags) { return forced_status; }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { *stream = (CUstream)state; return forced_status; }
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) { *stream = (CUstream)state; return forced_status; }
CUresult cuStreamDestroy_v2(CUstream stream) { return forced_status; }
CUresult cuStreamSynchronize(CUstream stream) { return wait_for_gpu(); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return forced_status; }
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) { return forced_status; }
CUresult cuEventSynchronize(CUevent event) { return wait_for_gpu(); }
CUresult cuCtxSynchronize(void) { return wait_for_gpu(); }

// The 32-bit forms, whose names NVIDIA's header turns into the _v2 ones.
#undef cuMemAlloc
#undef cuMemFree
CUresult cuMemAlloc(unsigned *address, unsigned size) { *address = __sync_add_and_fetch(&allocations, 1); return forced_status; }
CUresult cuMemFree(unsigned address) { return forced_status; }
