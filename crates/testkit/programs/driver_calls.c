// Calls each probed driver function, whatever it returns, to the same totals as runtime_calls.c but for the copies.

#include "cuda_abi.h"
#include "stage.h"

int main(void)
{
	static char host[64];
	CUlaunchConfig config = { 4, 3, 2, 32, 4, 2, 0, 0, 0, 0 };
	CUdeviceptr memory[4] = { 0 };
	CUstream stream = 0;

	reply_and_wait("ready");
	for (int i = 0; i < 100; i++)
		cuLaunchKernel(0, 4, 3, 2, 32, 4, 2, 0, 0, 0, 0);
	cuLaunchKernelEx(&config, 0, 0, 0);
	cuLaunchCooperativeKernel(0, 2147483647, 65535, 1, 1, 1, 1, 0, 0, 0);
	cuGraphLaunch(0, 0);

	cuMemAlloc_v2(&memory[0], 1000);
	cuMemAllocAsync(&memory[1], 200, 0);
	cuMemAllocFromPoolAsync(&memory[2], 30, 0, 0);
	cuMemAllocManaged(&memory[3], 4, 1);
	cuMemcpyHtoD_v2(memory[0], host, 5ULL << 30);
	cuMemcpyHtoDAsync_v2(memory[0], host, 0, 0);
	cuMemcpyDtoH_v2(host, memory[0], 16);
	cuMemcpyDtoHAsync_v2(host, memory[0], 17, 0);
	cuMemcpyDtoD_v2(memory[1], memory[0], 150);
	cuMemcpyDtoDAsync_v2(memory[1], memory[0], 50, 0);
	cuMemcpy(memory[1], memory[0], 60);
	cuMemcpyAsync(memory[1], memory[0], 4, 0);
	cuMemsetD8_v2(memory[0], 7, 100);
	cuMemsetD16_v2(memory[0], 7, 100);
	cuMemsetD32_v2(memory[0], 7, 100);
	cuMemsetD8Async(memory[0], 7, 11, 0);
	cuMemsetD16Async(memory[0], 7, 11, 0);
	cuMemsetD32Async(memory[0], 7, 11, 0);
	cuMemHostRegister_v2(host, 64, 0);
	cuMemFree_v2(memory[0]);
	cuMemFreeAsync(memory[1], 0);

	cuStreamCreate(&stream, 0);
	cuStreamCreate(&stream, 1);
	cuStreamCreateWithPriority(&stream, 1, 0);
	cuEventRecord(0, stream);
	cuEventRecordWithFlags(0, stream, 0);
	for (int i = 0; i < 4; i++)
		cuEventSynchronize(0);
	for (int i = 0; i < 5; i++)
		cuStreamSynchronize(stream);
	for (int i = 0; i < 6; i++)
		cuCtxSynchronize();
	cuStreamDestroy_v2(stream);
	reply_and_wait("done");
}
