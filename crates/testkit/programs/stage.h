// Lets a test decide when a program makes its calls and when it exits.
#pragma once

#include <stdio.h>

// Answers, and waits for the next line or the end of the input.
static inline void reply_and_wait(const char *reply)
{
	char line[64];

	puts(reply);
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin))
		clearerr(stdin);
}
