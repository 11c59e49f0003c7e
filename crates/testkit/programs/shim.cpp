// A library that wraps CUDA functions, as quota enforcers and tracers do. Unlike NVIDIA's, it can throw.

#include <dlfcn.h>
#include <stdexcept>

template <typename Function> static Function real(Function, const char *name)
{
	return reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
}

extern "C" int cuMemAlloc_v2(unsigned long long *address, size_t size)
{
	if (size == 13)
		throw std::runtime_error("over quota");
	return real(cuMemAlloc_v2, "cuMemAlloc_v2")(address, size);
}

extern "C" int cuEventRecord(void *event, void *stream);
extern "C" int cuMemAllocManaged(unsigned long long *address, size_t size, unsigned flags);

extern "C" int cuMemAllocAsync(unsigned long long *address, size_t size, void *)
{
	return cuMemAllocManaged(address, size, 1);
}

extern "C" int cuGraphLaunch(void *graph, void *stream)
{
	cuEventRecord(nullptr, stream);
	return real(cuGraphLaunch, "cuGraphLaunch")(graph, stream);
}
