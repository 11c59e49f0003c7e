//! The NVML calls that nvml-wrapper lacks or cuts short. All of this crate's unsafe code is here.

use std::ffi::{CStr, c_uint};
use std::path::Path;
use std::time::Duration;

use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, EventSet};
use nvml_wrapper_sys::bindings::{self as sys, NvmlLib, nvmlDevice_t};

const MOST_PROCESSES: usize = 16_384;
/// A process's entry is this long in 64-bit words, but for drivers 535.43 to 535.86, where it has one more.
const ENTRY_WORDS: usize = 3;

fn handle(device: &Device) -> nvmlDevice_t {
    // SAFETY: it is only passed back to the library that made it, while `device` keeps that loaded.
    unsafe { device.handle() }
}

/// Calls a function that takes a device and fills in one value.
fn get<T: Copy>(
    device: &Device,
    function: Result<&unsafe extern "C" fn(nvmlDevice_t, *mut T) -> sys::nvmlReturn_t, NvmlError>,
    mut value: T,
) -> Result<T, NvmlError> {
    // SAFETY: the bindings give the function this very signature, and it writes one `T`.
    nvml_try(unsafe { function?(handle(device), &mut value) }).map(|()| value)
}

pub fn gpu_instance(slice: &Device) -> Result<u32, NvmlError> {
    get(slice, nvml_sym(slice.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref()), 0)
}

/// Before driver 510 there is only this form, whose `used` includes what is reserved.
pub fn old_memory_info(device: &Device) -> Result<sys::nvmlMemory_t, NvmlError> {
    let empty = sys::nvmlMemory_t { total: 0, free: 0, used: 0 };
    get(device, nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref()), empty)
}

/// With the bits that are newer than the bindings, and under the newer name where there is one.
pub fn throttle_reasons(device: &Device) -> Result<u64, NvmlError> {
    let library = device.nvml().lib();
    let function = library.nvmlDeviceGetCurrentClocksEventReasons.as_ref();
    get(device, nvml_sym(function.or(library.nvmlDeviceGetCurrentClocksThrottleReasons.as_ref())), 0)
}

/// `None` for a GPU that needs no licence.
pub fn is_licensed(device: &Device) -> Result<Option<bool>, NvmlError> {
    let function = nvml_sym(device.nvml().lib().nvmlDeviceGetGridLicensableFeatures_v4.as_ref());
    // SAFETY: it holds only integers.
    let found: sys::nvmlGridLicensableFeatures_t = get(device, function, unsafe { std::mem::zeroed() })?;
    let mut features = found.gridLicensableFeatures.iter().take(found.licensableFeaturesCount as usize);
    Ok((found.isGridLicenseSupported != 0).then(|| features.any(|feature| feature.featureState != 0)))
}

/// Each is asked for by its id and its scope, and is `None` if it is missing, negative or of an unknown type.
pub fn fields(device: &Device, wanted: &[(u32, u32)]) -> Result<Vec<Option<u64>>, NvmlError> {
    let function = nvml_sym(device.nvml().lib().nvmlDeviceGetFieldValues.as_ref())?;
    let mut values = Vec::from_iter(wanted.iter().map(|&(id, scope)| sys::nvmlFieldValue_t {
        fieldId: id,
        scopeId: scope,
        timestamp: 0,
        latencyUsec: 0,
        valueType: 0,
        nvmlReturn: sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED,
        value: sys::nvmlValue_t { ullVal: 0 },
    }));
    // SAFETY: it fills in as many entries as it is told there are.
    nvml_try(unsafe { function(handle(device), values.len() as i32, values.as_mut_ptr()) })?;
    let decode = |field: &sys::nvmlFieldValue_t| {
        // SAFETY: all eight bytes were set above, and any bits are a valid integer.
        let bits = unsafe { field.value.ullVal };
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_DOUBLE => {
                Some(f64::from_bits(bits)).filter(|it| *it >= 0.0).map(|it| it as u64)
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => {
                Some(bits as u32).filter(|it| *it != u32::MAX).map(u64::from)
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => u64::try_from(bits as i64).ok(),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => u64::try_from(bits as i32).ok(),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => Some((bits as u16).into()),
            _ => None,
        }
    };
    Ok(values.iter().map(|field| nvml_try(field.nvmlReturn).ok().and_then(|()| decode(field))).collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcessList {
    Compute,
    Graphics,
    Mps,
}

/// Pids, each with its memory if that is known.
pub fn processes(device: &Device, list: ProcessList, wide_entries: bool) -> Result<Vec<(u32, Option<u64>)>, NvmlError> {
    let it = device.nvml().lib();
    let (newer, older) = match list {
        ProcessList::Compute => {
            (&it.nvmlDeviceGetComputeRunningProcesses_v3, &it.nvmlDeviceGetComputeRunningProcesses_v2)
        }
        ProcessList::Graphics => {
            (&it.nvmlDeviceGetGraphicsRunningProcesses_v3, &it.nvmlDeviceGetGraphicsRunningProcesses_v2)
        }
        ProcessList::Mps => {
            (&it.nvmlDeviceGetMPSComputeRunningProcesses_v3, &it.nvmlDeviceGetMPSComputeRunningProcesses_v2)
        }
    };
    let function = nvml_sym(newer.as_ref().or(older.as_ref()))?;
    let stride = ENTRY_WORDS + usize::from(wide_entries && newer.is_ok());
    let mut room = 32;
    loop {
        let (mut words, mut count) = (vec![0u64; room * (ENTRY_WORDS + 1)], room as c_uint);
        // SAFETY: it writes at most `count` entries, and there is room for that many of either length.
        match nvml_try(unsafe { function(handle(device), &mut count, words.as_mut_ptr().cast()) }) {
            Ok(()) => {
                let entries = words.chunks_exact(stride).take(room.min(count as usize));
                return Ok(entries
                    .map(|entry| (entry[0] as u32, Some(entry[1]).filter(|it| *it != u64::MAX)))
                    .collect());
            }
            Err(NvmlError::InsufficientSize(_)) if room < MOST_PROCESSES => {
                room = (2 * room.max(count as usize)).min(MOST_PROCESSES);
            }
            Err(error) => return Err(error),
        }
    }
}

/// The next Xid's code, and its GPU instance if it is one slice's.
pub fn next_xid(device: &Device, set: &EventSet, timeout: Duration) -> Result<Option<(u64, Option<u32>)>, NvmlError> {
    let function = nvml_sym(device.nvml().lib().nvmlEventSetWait_v2.as_ref())?;
    let mut event = sys::nvmlEventData_t {
        device: std::ptr::null_mut(),
        eventType: 0,
        eventData: 0,
        gpuInstanceId: u32::MAX,
        computeInstanceId: u32::MAX,
    };
    // SAFETY: the set is alive while it is borrowed, and the call writes one event.
    nvml_try(unsafe { function(set.handle(), &mut event, timeout.as_millis() as c_uint) })?;
    let is_xid = event.eventType & u64::from(sys::nvmlEventTypeXidCriticalError) != 0;
    Ok(is_xid.then_some((event.eventData, Some(event.gpuInstanceId).filter(|instance| *instance != u32::MAX))))
}

/// This one call works in a library that does not start.
pub fn library_version(path: &Path) -> Option<String> {
    // SAFETY: this is the library that was just loaded and asked to start.
    let library = unsafe { NvmlLib::new(path) }.ok()?;
    let function = library.nvmlSystemGetNVMLVersion.as_ref().ok()?;
    let mut text = [0u8; sys::NVML_SYSTEM_NVML_VERSION_BUFFER_SIZE as usize];
    // SAFETY: it writes at most as many bytes as it is told.
    nvml_try(unsafe { function(text.as_mut_ptr().cast(), text.len() as c_uint) }).ok()?;
    Some(CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned())
}
