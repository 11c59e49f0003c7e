// An NVML that answers each call from the file $SIMULATED_GPU/scenario, which a test may replace at any time.
//
// Each line is "KEY VALUE", and a device's keys start with its index: "0.power_mw 60000". A value of "error N" makes
// the call return N, "hang" makes it block, and a missing key is NVML_ERROR_NOT_SUPPORTED.
// Processes that have loaded the simulated driver are on device 0, besides those in "0.processes PID:BYTES ...".

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nvml_abi.h"
#include "process_state.h"

#define MOST_PROCESSES 256
#define LONGEST_LINE 4096

static const char *in_directory(char *path, const char *name)
{
	snprintf(path, LONGEST_LINE, "%s/%s", getenv("SIMULATED_GPU") ?: "/nonexistent", name);
	return path;
}

// A device's handle is its index plus one. With none, the key is the system's.
static nvmlReturn_t text(nvmlDevice_t device, const char *name, char *value, unsigned size)
{
	char key[64], line[LONGEST_LINE];
	nvmlReturn_t status = NVML_ERROR_NOT_SUPPORTED;
	FILE *scenario = fopen(in_directory(line, "scenario"), "r");
	int length = device ? snprintf(key, sizeof(key), "%ld.%s ", (long)device - 1, name) : snprintf(key, sizeof(key), "%s ", name);

	while (scenario && fgets(line, sizeof(line), scenario)) {
		if (strncmp(line, key, length))
			continue;
		line[strcspn(line, "\n")] = 0;
		while (!strcmp(line + length, "hang"))
			pause();
		status = strncmp(line + length, "error ", 6) ? NVML_SUCCESS : (nvmlReturn_t)atoi(line + length + 6);
		snprintf(value, size, "%s", line + length);
	}
	if (scenario)
		fclose(scenario);
	return status;
}

static nvmlReturn_t wide_number(nvmlDevice_t device, const char *name, unsigned long long *value)
{
	char digits[32] = "0";
	nvmlReturn_t status = text(device, name, digits, sizeof(digits));

	*value = strtoull(digits, 0, 0);
	return status;
}

static nvmlReturn_t number(nvmlDevice_t device, const char *name, unsigned *value)
{
	unsigned long long wide;
	nvmlReturn_t status = wide_number(device, name, &wide);

	*value = wide;
	return status;
}

static unsigned find_processes(nvmlDevice_t device, nvmlProcessInfo_t *found)
{
	char line[LONGEST_LINE] = "", name[300];
	unsigned count = 0, pid;
	unsigned long long bytes;
	int used;

	text(device, "processes", line, sizeof(line));
	for (char *rest = line; count < MOST_PROCESSES && sscanf(rest, "%u:%llu%n", &pid, &bytes, &used) == 2; rest += used)
		found[count++] = (nvmlProcessInfo_t){ pid, bytes, ~0u, ~0u };

	DIR *directory = (long)device == 1 ? opendir(in_directory(line, "processes")) : 0;

	for (struct dirent *entry; directory && count < MOST_PROCESSES && (entry = readdir(directory));) {
		struct process_state state;

		pid = atoi(entry->d_name);
		snprintf(name, sizeof(name), "processes/%s", entry->d_name);

		FILE *file = pid && !kill(pid, 0) ? fopen(in_directory(line, name), "r") : 0;

		if (file && fread(&state, sizeof(state), 1, file))
			found[count++] = (nvmlProcessInfo_t){ pid, state.allocated_bytes, ~0u, ~0u };
		if (file)
			fclose(file);
	}
	if (directory)
		closedir(directory);
	return count;
}

nvmlReturn_t nvmlInit_v2(void) { unsigned unused; return number(0, "init", &unused); }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return text(0, "driver_version", version, size); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return number(0, "count", count); }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) { return text(device, "uuid", uuid, size); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) { return text(device, "name", name, size); }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) { return number(device, "minor", minor); }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) { return number(device, "power_mw", power); }
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy) { return wide_number(device, "energy_mj", energy); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees) { return number(device, "temperature_c", degrees); }
nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) { return number(device, "encoder_percent", percent); }
nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) { return number(device, "decoder_percent", percent); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	unsigned count;

	*device = (nvmlDevice_t)(index + 1L);
	return number(0, "count", &count) ?: index < count ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	nvmlReturn_t status = text(device, "pci_bus_id", pci->busId, sizeof(pci->busId));

	sscanf(pci->busId, "%x:%x:%x", &pci->domain, &pci->bus, &pci->device);
	return status;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
	return number(device, "gpu_percent", &rates->gpu) ?: number(device, "memory_percent", &rates->memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	nvmlProcessInfo_t processes[MOST_PROCESSES];
	nvmlReturn_t status = wide_number(device, "total_bytes", &memory->total) ?: wide_number(device, "reserved_bytes", &memory->reserved);

	memory->used = 0;
	for (unsigned count = find_processes(device, processes); count--;)
		memory->used += processes[count].usedGpuMemory == ~0ULL ? 0 : processes[count].usedGpuMemory;
	memory->free = memory->total - memory->reserved - memory->used;
	return status;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	nvmlProcessInfo_t found[MOST_PROCESSES];
	unsigned room = *count;

	*count = find_processes(device, found);
	if (*count > room)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	memcpy(processes, found, *count * sizeof(*found));
	return NVML_SUCCESS;
}
