// The demo's workload: "sample STEPS KERNELS_PER_STEP MEBIBYTES". It makes the same calls on a real GPU.

#include <stdlib.h>
#include <unistd.h>

#include "cuda_abi.h"
#include "stage.h"

#define BATCH_BYTES (4 << 20)
#define CHECK(call)                                                             \
	do {                                                                    \
		int status = call;                                              \
		if (status)                                                     \
			return printf("error: %s returned %d\n", #call, status), 1; \
	} while (0)

// The driver compiles this, so the demo needs no nvcc.
static const char kernel_source[] = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry step()\n{\nret;\n}\n";

int main(int count, char **arguments)
{
	static char batch[BATCH_BYTES];
	void *weights, *input;
	cudaStream_t stream;
	CUmodule module;
	CUfunction kernel;

	if (count != 4)
		return 2;
	reply_and_wait("ready");
	CHECK(cudaMalloc(&weights, atol(arguments[3]) << 20));
	CHECK(cudaStreamCreate(&stream));
	CHECK(cuModuleLoadData(&module, kernel_source));
	CHECK(cuModuleGetFunction(&kernel, module, "step"));
	for (int step = 0; step < atoi(arguments[1]); step++) {
		CHECK(cudaMalloc(&input, BATCH_BYTES));
		CHECK(cudaMemcpyAsync(input, batch, BATCH_BYTES, cudaMemcpyHostToDevice, stream));
		for (int i = 0; i < atoi(arguments[2]); i++)
			CHECK(cuLaunchKernel(kernel, 128, 1, 1, 256, 1, 1, 0, stream, 0, 0));
		CHECK(cudaStreamSynchronize(stream));
		CHECK(cudaMemcpy(batch, input, 1024, cudaMemcpyDeviceToHost));
		CHECK(cudaFree(input));
		usleep(2000);
	}
	reply_and_wait("done");
}
