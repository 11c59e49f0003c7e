// An NVML that answers each call from a scenario. With DRIVER_470 it has only that driver's functions.

#include "nvml/counters.h"
#include "nvml/events.h"
#include "nvml/processes.h"

// Stands for the device node that the real library holds open.
static int control = -1;

nvmlReturn_t nvmlInit_v2(void)
{
	char path[LONGEST_LINE];
	unsigned unused;
	nvmlReturn_t status = number(0, "init", &unused);

	note("init %d\n", status);
	if (!status && control < 0)
		control = open(in_directory(path, "nvidiactl"), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
	return status;
}

nvmlReturn_t nvmlShutdown(void)
{
	note("shutdown\n");
	close(control);
	control = -1;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) { return text(0, "driver_version", version, size); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned size) { return text(0, "nvml_version", version, size); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return number(0, "count", count); }
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) { return text(device, "uuid", uuid, size); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) { return text(device, "name", name, size); }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) { return number(device, "minor", minor); }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	unsigned count;

	*device = (nvmlDevice_t)(index + 1L);
	return number(0, "count", &count) ?: index < count ? number(*device, "minor", &count) : NVML_ERROR_INVALID_ARGUMENT;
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

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) { return number(device, "encoder_percent", percent); }
nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) { return number(device, "decoder_percent", percent); }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) { return number(device, "power_mw", power); }
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) { return number(device, "power_limit_mw", limit); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *degrees) { return number(device, "temperature_c", degrees); }
nvmlReturn_t nvmlDeviceGetFanSpeed_v2(nvmlDevice_t device, unsigned fan, unsigned *percent) { return number(device, INDEXED("fan_percent", fan), percent); }
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *bits) { return wide_number(device, "throttle", bits); }
nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *count) { return number(device, "pcie_replays", count); }

// With "energy_runs", the meter also gains the present power for each second of the machine's uptime.
nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy)
{
	nvmlReturn_t status = wide_number(device, "energy_mj", energy);
	unsigned milliwatts;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (!number(device, "energy_runs", &milliwatts) && !number(device, "power_mw", &milliwatts))
		*energy += milliwatts * (now.tv_sec + now.tv_nsec / 1e9);
	return status;
}

nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t kind, unsigned *degrees)
{
	return number(device, kind == NVML_TEMPERATURE_THRESHOLD_SHUTDOWN ? "shutdown_c" : kind == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? "slowdown_c" :
			      kind == NVML_TEMPERATURE_THRESHOLD_MEM_MAX ? "memory_slowdown_c" : "unknown", degrees);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t kind, unsigned *megahertz)
{
	return number(device, kind == NVML_CLOCK_SM ? "sm_mhz" : kind == NVML_CLOCK_MEM ? "memory_mhz" : "unknown", megahertz);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t kind, unsigned *rate)
{
	return number(device, kind == NVML_PCIE_UTIL_TX_BYTES ? "pcie_tx_kb_s" : kind == NVML_PCIE_UTIL_RX_BYTES ? "pcie_rx_kb_s" : "unknown", rate);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t span, unsigned long long *count)
{
	return wide_number(device, span != NVML_VOLATILE_ECC ? "unknown" : kind == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected" : "ecc_uncorrected", count);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active)
{
	return link < NVML_NVLINK_MAX_LINKS ? number(device, INDEXED("nvlink", link), (unsigned *)active) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t kind, unsigned long long *count)
{
	const char *name = kind == NVML_NVLINK_ERROR_DL_REPLAY ? "nvlink_replays" : kind == NVML_NVLINK_ERROR_DL_CRC_FLIT ? "nvlink_crc" : "unknown";

	return wide_number(device, INDEXED(name, link), count);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) { return number(device, "mig", current) ?: number(device, "mig", pending); }
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) { *count = 7; return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t slice, unsigned *instance) { return number(slice, "instance", instance); }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned place, nvmlDevice_t *slice)
{
	unsigned unused;

	*slice = (nvmlDevice_t)((long)device | (place + 1) << 8);

	nvmlReturn_t status = number(*slice, "instance", &unused);

	return status == NVML_ERROR_NOT_SUPPORTED ? NVML_ERROR_NOT_FOUND : status;
}

// Only a GPU with the key "licensed" is a virtual one.
nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device, nvmlGridLicensableFeatures_t *found)
{
	found->licensableFeaturesCount = found->isGridLicenseSupported = !number(device, "licensed", &found->gridLicensableFeatures[0].featureState);
	return NVML_SUCCESS;
}

#ifndef DRIVER_470
nvmlReturn_t nvmlDeviceGetNumFans(nvmlDevice_t device, unsigned *count) { return number(device, "fans", count); }
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *bits) { return wide_number(device, "throttle", bits); }

nvmlReturn_t nvmlDeviceGetFanSpeedRPM(nvmlDevice_t device, nvmlFanSpeedInfo_t *fan)
{
	return fan->version == NVML_STRUCT_VERSION(FanSpeedInfo, 1) ? number(device, INDEXED("fan_rpm", fan->fan), &fan->speed) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}
#endif
