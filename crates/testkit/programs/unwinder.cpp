// Leaves a CUDA call by other means than returning, and exits with 42 if it lives to tell.

#include <csetjmp>
#include <stdexcept>
#include <string>
#include <ucontext.h>

#include "stage.h"

extern "C" {
int cuMemAlloc_v2(unsigned long long *, size_t);
int cuCtxSynchronize(void);
int cuStreamSynchronize(void *);
void simulated_call_while_waiting(void (*)(void));
}

static jmp_buf landing;
static ucontext_t main_context, fiber;
static char fiber_stack[1 << 16];

// The fiber stops inside a call while the main stack makes another, and then goes on.
static void switch_contexts()
{
	getcontext(&fiber);
	fiber.uc_stack = { fiber_stack, 0, sizeof(fiber_stack) };
	fiber.uc_link = &main_context;
	makecontext(&fiber, [] { cuCtxSynchronize(); }, 0);
	simulated_call_while_waiting([] { swapcontext(&fiber, &main_context); });
	swapcontext(&main_context, &fiber);
	simulated_call_while_waiting(nullptr);
	cuStreamSynchronize(nullptr);
	swapcontext(&main_context, &fiber);
}

static void leave(const std::string &how)
{
	unsigned long long address;

	if (how == "throw-in-shim") {
		cuMemAlloc_v2(&address, 13);
	} else if (how == "throw-in-callback") {
		simulated_call_while_waiting([] { throw std::runtime_error("cancelled"); });
		cuCtxSynchronize();
	} else if (how == "longjmp") {
		simulated_call_while_waiting([] { longjmp(landing, 1); });
		if (!setjmp(landing))
			cuCtxSynchronize();
	} else {
		switch_contexts();
	}
}

int main(int, char **arguments)
{
	reply_and_wait("ready");
	try {
		leave(arguments[1]);
	} catch (const std::runtime_error &) {
	}
	simulated_call_while_waiting(nullptr);
	for (int i = 0; i < 10; i++)
		cuStreamSynchronize(nullptr);
	return 42;
}
