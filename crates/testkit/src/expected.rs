//! What programs/runtime_calls.c and programs/driver_calls.c add up to, worked out from their sources.

use crate::Points;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    RuntimeCalls,
    DriverCalls,
}

impl Program {
    pub fn calls(self) -> f64 {
        match self {
            Self::RuntimeCalls => 140.0,
            Self::DriverCalls => 145.0,
        }
    }

    /// Checks everything that is counted whatever the calls return, in one workload's pushed points.
    #[track_caller]
    pub fn assert_counted(self, points: &Points) {
        for (name, expected) in [
            ("gpu.cuda.calls", self.calls()),
            ("gpu.cuda.kernel.launch.calls", 102.0),
            ("gpu.cuda.graph.launch.calls", 1.0),
            ("gpu.cuda.memset.bytes", 777.0),
            ("gpu.cuda.host.register.bytes", 64.0),
            ("gpu.cuda.stream.create.calls", 3.0),
            ("gpu.cuda.stream.destroy.calls", 1.0),
            ("gpu.cuda.stream.synchronize.calls", 5.0),
            ("gpu.cuda.event.record.calls", 2.0),
            ("gpu.cuda.event.synchronize.calls", 4.0),
            ("gpu.cuda.device.synchronize.calls", 6.0),
        ] {
            assert_eq!(points.total(name), Some(expected), "{name}");
        }
        let histogram = |points: &Points, name| points.named(name).0.first().map(|point| (point.value, point.sum));
        assert_eq!(
            histogram(points, "gpu.cuda.kernel.grid.size"),
            Some((102.0, 101.0 * 24.0 + 2_147_483_647.0 * 65_535.0))
        );
        assert_eq!(histogram(points, "gpu.cuda.kernel.block.size"), Some((102.0, 101.0 * 256.0 + 1.0)));

        let by_runtime = self == Self::RuntimeCalls;
        let one_or_two = if by_runtime { 1.0 } else { 2.0 };
        for (kind, expected) in [
            ("MemcpyHostToHost", by_runtime.then_some((1.0, 1.0))),
            ("MemcpyHostToDevice", Some((2.0, (5u64 << 30) as f64))),
            ("MemcpyDeviceToHost", Some((2.0, 33.0))),
            ("MemcpyDeviceToDevice", Some((one_or_two, 200.0))),
            ("MemcpyDefault", Some((one_or_two, 64.0))),
        ] {
            assert_eq!(
                histogram(&points.having(&[("cuda.memcpy.kind", kind)]), "gpu.cuda.memory.copies"),
                expected,
                "{kind}"
            );
        }
        for function in points.by("gpu.cuda.calls", "cuda.function").keys() {
            assert!(function.starts_with("cuda") == by_runtime && !function.contains('_'), "{function}");
        }
    }
}
