//! Every metric, defined once. OTLP, `/metrics` and the tables in docs/ are all made from this.

use crate::Summary;

macro_rules! catalog {
    ($($group:ident {
        $($metric:ident = $name:literal, $kind:expr, $unit:literal, [$($key:ident),*], $description:literal;)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Metric {
            $($(#[doc = $description] #[serde(rename = $name)] $metric,)*)*
        }

        impl Metric {
            pub const ALL: &[Metric] = &[$($(Metric::$metric,)*)*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $($(Metric::$metric => &Definition {
                        group: Group::$group,
                        name: $name,
                        kind: $kind,
                        unit: $unit,
                        attributes: &[$($key),*],
                        description: $description,
                    },)*)*
                }
            }
        }
    };
}

#[macro_use]
mod inherited;
mod native;

pub use self::native::Metric;

impl Metric {
    /// Whether a device's reading goes under its holder's resource while exactly one container holds the device.
    pub fn follows_holder(self) -> bool {
        use Metric::*;
        matches!(
            self,
            GpuUtilization
                | GpuMemoryUsage
                | GpuMemoryLimit
                | GpuMemoryReserved
                | GpuMemoryUtilization
                | GpuMemoryActivity
                | MemoryBandwidth
                | GraphicsActivity
                | SmActivity
                | SmOccupancy
                | PipeActivity
        )
    }

    /// How the readings between two exports become one value. `None` keeps the latest.
    pub fn summary(self) -> Option<Summary> {
        use Metric::*;
        match self {
            GpuUtilization | GpuMemoryActivity | SmActivity | SmOccupancy | PipeActivity => Some(Summary::Mean),
            MemoryBandwidth | GraphicsActivity => Some(Summary::Mean),
            WorkloadUtilization | ProcessUtilization | CpuUtilization | OwnCpuUtilization => Some(Summary::Mean),
            Throttled => Some(Summary::Ever),
            _ => None,
        }
    }
}
