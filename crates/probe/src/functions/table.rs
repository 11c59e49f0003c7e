//! One line for each probed function. Calls that programs poll are left out: the trap is the cost.

use super::Arguments::{self, Allocation, LaunchConfig, LaunchDim3, LaunchFlat, Release};
use super::Function;
use super::Operation::{self, *};
use crate::kernel::types::copy_kind;

const KIND_FOLLOWS: copy_kind = copy_kind::COPY_KIND_FOLLOWS_SIZE;
const TO_DEVICE: copy_kind = copy_kind::COPY_HOST_TO_DEVICE;
const TO_HOST: copy_kind = copy_kind::COPY_DEVICE_TO_HOST;
const ON_DEVICE: copy_kind = copy_kind::COPY_DEVICE_TO_DEVICE;
const INFERRED: copy_kind = copy_kind::COPY_DEFAULT;

pub static FUNCTIONS: &[Function] = &[
    call("cudaLaunchKernel", KernelLaunch, LaunchDim3).hot(),
    call("cudaLaunchKernelExC", KernelLaunch, LaunchConfig).hot(),
    call("cudaLaunchCooperativeKernel", KernelLaunch, LaunchDim3).hot(),
    plain("cudaGraphLaunch", GraphLaunch).hot(),
    copy("cudaMemcpy", 2, KIND_FOLLOWS),
    copy("cudaMemcpyAsync", 2, KIND_FOLLOWS).hot(),
    memset("cudaMemset", 1),
    memset("cudaMemsetAsync", 1).hot(),
    call("cudaMalloc", Allocate, Allocation),
    call("cudaMallocAsync", Allocate, Allocation),
    call("cudaMallocFromPoolAsync", Allocate, Allocation),
    call("cudaMallocManaged", Allocate, Allocation),
    call("cudaFree", Free, Release),
    call("cudaFreeAsync", Free, Release),
    call("cudaHostRegister", HostRegister, Arguments::Elements { at: 1, width: 1 }),
    plain("cudaStreamCreate", StreamCreate),
    plain("cudaStreamCreateWithFlags", StreamCreate),
    plain("cudaStreamCreateWithPriority", StreamCreate),
    plain("cudaStreamDestroy", StreamDestroy),
    plain("cudaStreamSynchronize", StreamSynchronize),
    plain("cudaEventRecord", EventRecord).hot(),
    plain("cudaEventRecordWithFlags", EventRecord).hot(),
    plain("cudaEventSynchronize", EventSynchronize),
    plain("cudaDeviceSynchronize", DeviceSynchronize),
    call("cuLaunchKernel", KernelLaunch, LaunchFlat).hot(),
    call("cuLaunchKernelEx", KernelLaunch, LaunchConfig).hot(),
    call("cuLaunchCooperativeKernel", KernelLaunch, LaunchFlat).hot(),
    plain("cuGraphLaunch", GraphLaunch).hot(),
    copy("cuMemcpy", 2, INFERRED),
    copy("cuMemcpyAsync", 2, INFERRED).hot(),
    copy("cuMemcpyHtoD", 2, TO_DEVICE).widened_in_v2(),
    copy("cuMemcpyHtoDAsync", 2, TO_DEVICE).widened_in_v2().hot(),
    copy("cuMemcpyDtoH", 2, TO_HOST).widened_in_v2(),
    copy("cuMemcpyDtoHAsync", 2, TO_HOST).widened_in_v2().hot(),
    copy("cuMemcpyDtoD", 2, ON_DEVICE).widened_in_v2(),
    copy("cuMemcpyDtoDAsync", 2, ON_DEVICE).widened_in_v2().hot(),
    memset("cuMemsetD8", 1).widened_in_v2(),
    memset("cuMemsetD8Async", 1).hot(),
    memset("cuMemsetD16", 2).widened_in_v2(),
    memset("cuMemsetD16Async", 2).hot(),
    memset("cuMemsetD32", 4).widened_in_v2(),
    memset("cuMemsetD32Async", 4).hot(),
    call("cuMemAlloc", Allocate, Allocation).widened_in_v2(),
    call("cuMemAllocAsync", Allocate, Allocation),
    call("cuMemAllocFromPoolAsync", Allocate, Allocation),
    call("cuMemAllocManaged", Allocate, Allocation),
    call("cuMemFree", Free, Release).widened_in_v2(),
    call("cuMemFreeAsync", Free, Release),
    call("cuMemHostRegister", HostRegister, Arguments::Elements { at: 1, width: 1 }),
    plain("cuStreamCreate", StreamCreate),
    plain("cuStreamCreateWithPriority", StreamCreate),
    plain("cuStreamDestroy", StreamDestroy),
    plain("cuStreamSynchronize", StreamSynchronize),
    plain("cuEventRecord", EventRecord).hot(),
    plain("cuEventRecordWithFlags", EventRecord).hot(),
    plain("cuEventSynchronize", EventSynchronize),
    plain("cuCtxSynchronize", DeviceSynchronize),
];

const fn call(name: &'static str, operation: Operation, arguments: Arguments) -> Function {
    Function { name, operation, arguments, hot: false, widened_in_v2: false }
}

const fn plain(name: &'static str, operation: Operation) -> Function {
    call(name, operation, Arguments::None)
}

const fn copy(name: &'static str, bytes_at: u8, kind: copy_kind) -> Function {
    call(name, Copy, Arguments::Copy { bytes_at, kind })
}

const fn memset(name: &'static str, width: u8) -> Function {
    call(name, Memset, Arguments::Elements { at: 2, width })
}

impl Function {
    const fn hot(self) -> Self {
        Self { hot: true, ..self }
    }

    const fn widened_in_v2(self) -> Self {
        Self { widened_in_v2: true, ..self }
    }
}
