// An NCCL whose communicators exist and whose operations each launch one kernel through the simulated driver.

#include <stdlib.h>

#include "cuda_abi.h"
#include "nccl_abi.h"

struct ncclComm {
	int rank, ranks;
};

static ncclResult_t create(ncclComm_t *communicator, int ranks, int rank)
{
	*communicator = malloc(sizeof(struct ncclComm));
	**communicator = (struct ncclComm){ rank, ranks };
	return 0;
}

static ncclResult_t enqueue(cudaStream_t stream) { return (ncclResult_t)cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, stream, 0, 0); }

ncclResult_t ncclCommInitRank(ncclComm_t *made, int ranks, ncclUniqueId id, int rank) { return create(made, ranks, rank); }
ncclResult_t ncclCommInitRankScalable(ncclComm_t *made, int ranks, int rank, int count, ncclUniqueId *ids, ncclConfig_t *config) { return create(made, ranks, rank); }
// As if neighbours always chose the same colour.
ncclResult_t ncclCommSplit(ncclComm_t parent, int colour, int key, ncclComm_t *made, ncclConfig_t *config) { *made = 0; return colour < 0 ? 0 : create(made, 2, parent->rank % 2); }
ncclResult_t ncclCommUserRank(const ncclComm_t communicator, int *rank) { *rank = communicator->rank; return 0; }
ncclResult_t ncclCommCount(const ncclComm_t communicator, int *ranks) { *ranks = communicator->ranks; return 0; }
ncclResult_t ncclCommDestroy(ncclComm_t communicator) { free(communicator); return 0; }

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, int root, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t communicator, cudaStream_t stream) { return ncclBroadcast(buffer, buffer, count, type, root, communicator, stream); }
ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }
ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator, cudaStream_t stream) { return enqueue(stream); }

const char version[] = "NCCL version 2.99.1+cuda13.2";
