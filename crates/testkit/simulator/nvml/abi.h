// The NVML constants and types that the simulator uses. With NVIDIA_HEADERS they come from NVIDIA, and must be the same.
#pragma once

#include <stddef.h>

#define CONSTANTS(X) \
	X(NVML_SUCCESS, 0) X(NVML_ERROR_UNINITIALIZED, 1) X(NVML_ERROR_INVALID_ARGUMENT, 2) \
	X(NVML_ERROR_NOT_SUPPORTED, 3) X(NVML_ERROR_NO_PERMISSION, 4) X(NVML_ERROR_NOT_FOUND, 6) \
	X(NVML_ERROR_INSUFFICIENT_SIZE, 7) X(NVML_ERROR_DRIVER_NOT_LOADED, 9) X(NVML_ERROR_TIMEOUT, 10) \
	X(NVML_ERROR_GPU_IS_LOST, 15) X(NVML_ERROR_LIB_RM_VERSION_MISMATCH, 18) \
	X(NVML_ERROR_ARGUMENT_VERSION_MISMATCH, 25) X(NVML_ERROR_UNKNOWN, 999) X(NVML_VALUE_TYPE_UNSIGNED_INT, 1) \
	X(NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, 3) X(NVML_CLOCK_SM, 1) X(NVML_CLOCK_MEM, 2) \
	X(NVML_TEMPERATURE_THRESHOLD_SHUTDOWN, 0) X(NVML_TEMPERATURE_THRESHOLD_SLOWDOWN, 1) \
	X(NVML_TEMPERATURE_THRESHOLD_MEM_MAX, 2) X(NVML_PCIE_UTIL_TX_BYTES, 0) X(NVML_PCIE_UTIL_RX_BYTES, 1) \
	X(NVML_MEMORY_ERROR_TYPE_CORRECTED, 0) X(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, 1) X(NVML_VOLATILE_ECC, 0) \
	X(NVML_GPU_UTILIZATION_SAMPLES, 1) X(NVML_MEMORY_UTILIZATION_SAMPLES, 2) X(NVML_NVLINK_ERROR_DL_REPLAY, 0) \
	X(NVML_NVLINK_ERROR_DL_RECOVERY, 1) X(NVML_NVLINK_ERROR_DL_CRC_FLIT, 2) X(NVML_NVLINK_MAX_LINKS, 18) \
	X(NVML_GPU_RECOVERY_ACTION_GPU_RESET, 1) X(NVML_GPU_RECOVERY_ACTION_DRAIN_P2P, 3) \
	X(nvmlEventTypeXidCriticalError, 8) X(nvmlClocksEventReasonGpuIdle, 1) \
	X(nvmlClocksEventReasonSwPowerCap, 4) X(nvmlClocksEventReasonSwThermalSlowdown, 32) \
	X(nvmlClocksThrottleReasonHwThermalSlowdown, 64)

#define FIELDS(X) \
	X(NVML_FI_DEV_ECC_SBE_AGG_TOTAL, 5) X(NVML_FI_DEV_ECC_DBE_AGG_TOTAL, 6) \
	X(NVML_FI_DEV_RETIRED_PENDING, 31) X(NVML_FI_DEV_PERF_POLICY_POWER, 74) \
	X(NVML_FI_DEV_PERF_POLICY_THERMAL, 75) X(NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, 76) \
	X(NVML_FI_DEV_MEMORY_TEMP, 82) X(NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, 138) \
	X(NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, 139) X(NVML_FI_DEV_REMAPPED_COR, 142) \
	X(NVML_FI_DEV_REMAPPED_UNC, 143) X(NVML_FI_DEV_REMAPPED_PENDING, 144) X(NVML_FI_DEV_REMAPPED_FAILURE, 145) \
	X(NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, 161) X(NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, 162) \
	X(NVML_FI_DEV_NVLINK_ERROR_DL_CRC, 163) X(NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, 202) \
	X(NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, 204) X(NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, 208) \
	X(NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, 215) X(NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS, 221) \
	X(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 230) X(NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN, 269) \
	X(NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN, 270) \
	X(NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN, 271)

#define GPM_METRICS(X) \
	X(NVML_GPM_METRIC_GRAPHICS_UTIL, 1) X(NVML_GPM_METRIC_SM_UTIL, 2) X(NVML_GPM_METRIC_SM_OCCUPANCY, 3) \
	X(NVML_GPM_METRIC_ANY_TENSOR_UTIL, 5) X(NVML_GPM_METRIC_DRAM_BW_UTIL, 10) X(NVML_GPM_METRIC_FP64_UTIL, 11) \
	X(NVML_GPM_METRIC_FP32_UTIL, 12) X(NVML_GPM_METRIC_FP16_UTIL, 13) X(NVML_GPM_METRIC_PCIE_TX_PER_SEC, 20) \
	X(NVML_GPM_METRIC_PCIE_RX_PER_SEC, 21)

#ifdef NVIDIA_HEADERS
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#define DECLARE(name, value) _Static_assert((name) == (value), #name);
#else
#define DECLARE(name, value) enum { name = value };
#define NVML_STRUCT_VERSION(type, version) (sizeof(nvml##type##_v##version##_t) | version << 24)
typedef int nvmlReturn_t, nvmlTemperatureSensors_t, nvmlTemperatureThresholds_t, nvmlClockType_t, nvmlPcieUtilCounter_t,
	nvmlMemoryErrorType_t, nvmlEccCounterType_t, nvmlSamplingType_t, nvmlValueType_t, nvmlEnableState_t, nvmlNvLinkErrorCounter_t;
typedef void *nvmlDevice_t, *nvmlEventSet_t, *nvmlGpmSample_t;
typedef union { unsigned uiVal; unsigned long long ullVal; } nvmlValue_t;
typedef struct { unsigned gpu, memory; } nvmlUtilization_t;
typedef struct { unsigned long long timeStamp; nvmlValue_t sampleValue; } nvmlSample_t;
typedef struct { unsigned long long total, free, used; } nvmlMemory_t;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } nvmlMemory_v2_t;
typedef struct { unsigned version, fan, speed; } nvmlFanSpeedInfo_t, nvmlFanSpeedInfo_v1_t;
typedef struct { unsigned pid; unsigned long long usedGpuMemory; unsigned gpuInstanceId, computeInstanceId; } nvmlProcessInfo_t;
typedef struct { unsigned pid; unsigned long long timeStamp; unsigned smUtil, memUtil, encUtil, decUtil; } nvmlProcessUtilizationSample_t;
typedef struct { char busIdLegacy[16]; unsigned domain, bus, device, pciDeviceId, pciSubSystemId; char busId[32]; } nvmlPciInfo_t;
typedef struct { unsigned fieldId, scopeId; long long timestamp, latencyUsec; int valueType, nvmlReturn; nvmlValue_t value; } nvmlFieldValue_t;
typedef struct { nvmlDevice_t device; unsigned long long eventType, eventData; unsigned gpuInstanceId, computeInstanceId; } nvmlEventData_t;
typedef struct { unsigned featureCode, featureState; char licenseInfo[128], productName[128]; unsigned featureEnabled, licenseExpiry[4]; } nvmlGridLicensableFeature_t;
typedef struct { int isGridLicenseSupported; unsigned licensableFeaturesCount; nvmlGridLicensableFeature_t gridLicensableFeatures[3]; } nvmlGridLicensableFeatures_t;
typedef struct { unsigned version, isSupportedDevice; } nvmlGpmSupport_t;
typedef struct { unsigned metricId; int nvmlReturn; double value; struct { char *shortName, *longName, *unit; } metricInfo; } nvmlGpmMetric_t;
typedef struct { unsigned version, numMetrics; nvmlGpmSample_t sample1, sample2; nvmlGpmMetric_t metrics[333]; } nvmlGpmMetricsGet_t;
#endif

CONSTANTS(DECLARE)
FIELDS(DECLARE)
GPM_METRICS(DECLARE)

#define SIZE(type, size) _Static_assert(sizeof(type) == size, #type);
#define AT(type, member, offset) _Static_assert(offsetof(type, member) == offset, #type "." #member);
SIZE(nvmlUtilization_t, 8) AT(nvmlUtilization_t, memory, 4)
SIZE(nvmlSample_t, 16) AT(nvmlSample_t, sampleValue, 8)
SIZE(nvmlMemory_t, 24) AT(nvmlMemory_t, free, 8) AT(nvmlMemory_t, used, 16)
SIZE(nvmlMemory_v2_t, 40) AT(nvmlMemory_v2_t, total, 8) AT(nvmlMemory_v2_t, reserved, 16) AT(nvmlMemory_v2_t, free, 24)
SIZE(nvmlFanSpeedInfo_t, 12) AT(nvmlFanSpeedInfo_t, fan, 4) AT(nvmlFanSpeedInfo_t, speed, 8)
SIZE(nvmlProcessInfo_t, 24) AT(nvmlProcessInfo_t, usedGpuMemory, 8) AT(nvmlProcessInfo_t, gpuInstanceId, 16)
SIZE(nvmlProcessUtilizationSample_t, 32) AT(nvmlProcessUtilizationSample_t, timeStamp, 8) AT(nvmlProcessUtilizationSample_t, smUtil, 16)
SIZE(nvmlPciInfo_t, 68) AT(nvmlPciInfo_t, domain, 16) AT(nvmlPciInfo_t, bus, 20) AT(nvmlPciInfo_t, busId, 36)
SIZE(nvmlFieldValue_t, 40) AT(nvmlFieldValue_t, scopeId, 4) AT(nvmlFieldValue_t, valueType, 24) AT(nvmlFieldValue_t, nvmlReturn, 28) AT(nvmlFieldValue_t, value, 32)
SIZE(nvmlEventData_t, 32) AT(nvmlEventData_t, eventType, 8) AT(nvmlEventData_t, eventData, 16) AT(nvmlEventData_t, gpuInstanceId, 24)
SIZE(nvmlGridLicensableFeature_t, 284) AT(nvmlGridLicensableFeature_t, featureState, 4)
SIZE(nvmlGridLicensableFeatures_t, 860) AT(nvmlGridLicensableFeatures_t, licensableFeaturesCount, 4) AT(nvmlGridLicensableFeatures_t, gridLicensableFeatures, 8)
SIZE(nvmlGpmSupport_t, 8) AT(nvmlGpmSupport_t, isSupportedDevice, 4)
SIZE(nvmlGpmMetric_t, 40) AT(nvmlGpmMetric_t, nvmlReturn, 4) AT(nvmlGpmMetric_t, value, 8)
SIZE(nvmlGpmMetricsGet_t, 13344) AT(nvmlGpmMetricsGet_t, sample1, 8) AT(nvmlGpmMetricsGet_t, sample2, 16) AT(nvmlGpmMetricsGet_t, metrics, 24)
