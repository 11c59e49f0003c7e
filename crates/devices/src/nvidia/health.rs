//! Throttling, memory errors, and what they say of a GPU's state.

use nvml_wrapper::FieldIdScheme;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper_sys::bindings::field_id::*;
use nvml_wrapper_sys::bindings::{self as sys};
use warpwatch_model::{Metric, keys};

use super::gpu::Asker;
use super::raw;
use crate::meters::Throttles;
use crate::reading::{Condition, DeviceReading, State};

/// As drivers from 580.82 number the times of the software thermal, hardware thermal and power brake slowdowns.
/// In older ones these numbers mean something else.
const SLOWDOWN_FIELDS: [u32; 3] = [269, 270, 271];
const OTHER_REASON: &str = "other";

#[derive(Default)]
pub struct Health(Throttles);

impl Health {
    pub fn read(&mut self, asker: &Asker, reading: &mut DeviceReading) -> Condition {
        let [celsius, remap_pending, remap_failed, retirement_pending, recovery, counts @ ..] = asker.plain_fields([
            NVML_FI_DEV_MEMORY_TEMP,
            NVML_FI_DEV_REMAPPED_PENDING,
            NVML_FI_DEV_REMAPPED_FAILURE,
            NVML_FI_DEV_RETIRED_PENDING,
            NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
            NVML_FI_DEV_REMAPPED_COR,
            NVML_FI_DEV_ECC_SBE_AGG_TOTAL,
            NVML_FI_DEV_REMAPPED_UNC,
            NVML_FI_DEV_ECC_DBE_AGG_TOTAL,
        ]);
        // A board without the sensor may answer zero.
        reading.add_temperature("memory", celsius.filter(|it| *it > 0).map(|it| it as f64));
        for (kind, &[rows, errors]) in ["corrected", "uncorrected"].into_iter().zip(counts.as_chunks().0) {
            reading.add_with(Metric::RemappedRows, [(keys::ERROR_TYPE, kind.into())], rows);
            reading.add_with(Metric::LifetimeErrors, [(keys::ERROR_TYPE, kind.into())], errors);
        }
        reading.add(Metric::RemapPending, remap_pending.map(|it| it > 0));
        reading.add(Metric::RemapFailed, remap_failed.map(|it| it > 0));
        let [corrected, uncorrected] = [MemoryError::Corrected, MemoryError::Uncorrected].map(|kind| {
            asker.get(asker.device.total_ecc_errors(kind, EccCounter::Volatile)).filter(|it| *it != u64::MAX)
        });
        reading.add_memory_errors(corrected, uncorrected);
        let reasons = self.throttling(asker, reading).unwrap_or(0);

        let by_hardware =
            sys::nvmlClocksThrottleReasonHwThermalSlowdown | sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
        let needs = |action: u32| recovery == Some(action.into());
        Condition::worst([
            (reasons & u64::from(by_hardware) != 0, State::Degraded, "heat or the power brake has cut its clocks"),
            (uncorrected > Some(0), State::Degraded, "it has had uncorrected memory errors"),
            (remap_pending.max(retirement_pending) > Some(0), State::Degraded, "bad memory awaits a reset"),
            (recovery > Some(0), State::Degraded, "the driver asks for it to be drained"),
            (remap_failed > Some(0), State::PredictedFailure, "a bad memory row could not be remapped"),
            (
                needs(sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_GPU_RESET),
                State::Failed,
                "it needs a reset",
            ),
            (
                needs(sys::nvmlDeviceGpuRecoveryAction_s_NVML_GPU_RECOVERY_ACTION_NODE_REBOOT),
                State::Failed,
                "its node needs a reboot",
            ),
        ])
    }

    fn throttling(&mut self, asker: &Asker, reading: &mut DeviceReading) -> Option<u64> {
        let bits = asker.get(raw::throttle_reasons(asker.device)).filter(|bits| *bits != u64::MAX);
        let (power, sync_boost) = (NVML_FI_DEV_PERF_POLICY_POWER, NVML_FI_DEV_PERF_POLICY_SYNC_BOOST);
        let [power, sync_boost, sw_thermal, hw_thermal, brake] = match asker.driver.nvml.field_id_scheme() {
            FieldIdScheme::V13Update1 => {
                let [sw_thermal, hw_thermal, brake] = SLOWDOWN_FIELDS;
                asker.plain_fields([power, sync_boost, sw_thermal, hw_thermal, brake])
            }
            FieldIdScheme::V12 => {
                let [power, sync_boost, thermal] =
                    asker.plain_fields([power, sync_boost, NVML_FI_DEV_PERF_POLICY_THERMAL]);
                [power, sync_boost, thermal, None, None]
            }
        };
        // Being idle is no throttle.
        let mut unnamed = bits.unwrap_or(0) & !u64::from(sys::nvmlClocksEventReasonGpuIdle);
        for (name, bit, nanoseconds) in [
            ("applications_clocks", sys::nvmlClocksEventReasonApplicationsClocksSetting, None),
            ("sw_power_cap", sys::nvmlClocksEventReasonSwPowerCap, power),
            ("hw_slowdown", sys::nvmlClocksThrottleReasonHwSlowdown, None),
            ("sync_boost", sys::nvmlClocksEventReasonSyncBoost, sync_boost),
            ("sw_thermal", sys::nvmlClocksEventReasonSwThermalSlowdown, sw_thermal),
            ("hw_thermal", sys::nvmlClocksThrottleReasonHwThermalSlowdown, hw_thermal),
            ("hw_power_brake", sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown, brake),
            ("display_clocks", sys::nvmlClocksEventReasonDisplayClockSetting, None),
        ] {
            unnamed &= !u64::from(bit);
            self.0.add(reading, name, bits.map(|bits| bits & u64::from(bit) != 0), nanoseconds, asker.seconds);
        }
        if unnamed != 0 || self.0.has_seen(OTHER_REASON) {
            self.0.add(reading, OTHER_REASON, bits.map(|_| unnamed != 0), None, asker.seconds);
        }
        bits
    }
}
