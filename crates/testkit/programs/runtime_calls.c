// Calls each probed runtime function, whatever it returns. src/expected.rs has the totals. nvcc compiles it too.

#include "cuda_abi.h"
#include "stage.h"

#ifdef __CUDACC__
static __global__ void kernel(void) {}
#else
static void kernel(void) {}
#endif

int main(void)
{
	static char host[64];
	dim3 grid = { 4, 3, 2 }, block = { 32, 4, 2 }, widest = { 2147483647, 65535, 1 }, one = { 1, 1, 1 };
	cudaLaunchConfig_t config = { grid, block, 0, 0, 0, 0 };
	void *memory[4] = { 0 };
	cudaStream_t stream = 0;

	reply_and_wait("ready");
	for (int i = 0; i < 100; i++) {
#ifdef __CUDACC__
		kernel<<<grid, block>>>();
#else
		cudaLaunchKernel((void *)kernel, grid, block, 0, 0, 0);
#endif
	}
	cudaLaunchKernelExC(&config, (void *)kernel, 0);
	cudaLaunchCooperativeKernel((void *)kernel, widest, one, 0, 0, 0);
	cudaGraphLaunch(0, 0);

	cudaMalloc(&memory[0], 1000);
	cudaMallocAsync(&memory[1], 200, 0);
	cudaMallocFromPoolAsync(&memory[2], 30, 0, 0);
	cudaMallocManaged(&memory[3], 4, 1);
	cudaMemcpy(host, host, 1, cudaMemcpyHostToHost);
	cudaMemcpy(memory[0], host, 5ULL << 30, cudaMemcpyHostToDevice);
	cudaMemcpyAsync(memory[0], host, 0, cudaMemcpyHostToDevice, 0);
	cudaMemcpy(host, memory[0], 16, cudaMemcpyDeviceToHost);
	cudaMemcpyAsync(host, memory[0], 17, cudaMemcpyDeviceToHost, 0);
	cudaMemcpyAsync(memory[1], memory[0], 200, cudaMemcpyDeviceToDevice, 0);
	cudaMemcpy(memory[1], host, 64, cudaMemcpyDefault);
	cudaMemset(memory[0], 7, 700);
	cudaMemsetAsync(memory[0], 7, 77, 0);
	cudaHostRegister(host, 64, 0);
	cudaFree(memory[0]);
	cudaFreeAsync(memory[1], 0);

	cudaStreamCreate(&stream);
	cudaStreamCreateWithFlags(&stream, 1);
	cudaStreamCreateWithPriority(&stream, 1, 0);
	cudaEventRecord(0, stream);
	cudaEventRecordWithFlags(0, stream, 0);
	for (int i = 0; i < 4; i++)
		cudaEventSynchronize(0);
	for (int i = 0; i < 5; i++)
		cudaStreamSynchronize(stream);
	for (int i = 0; i < 6; i++)
		cudaDeviceSynchronize();
	cudaStreamDestroy(stream);
	reply_and_wait("done");
}
