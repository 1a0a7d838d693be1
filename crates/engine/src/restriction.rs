//! Limits that a program places on a part of itself.
//!
//! The agent tracks the usage, so that it is stored in its image. It has no clock and can't measure
//! its own memory, so the host reports the usage of each call, and when a limit has been exceeded.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A resource that can be restricted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// CPU time.
    Cpu,
    /// Wall-clock time.
    Wall,
    /// Memory.
    Memory,
}

/// The remaining amount of each limited resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restriction {
    /// Microseconds of processor time.
    pub cpu: Option<i64>,
    /// The deadline, in microseconds since 1970.
    pub wall: Option<i64>,
    /// Bytes by which the agent may grow.
    pub memory: Option<i64>,
}

impl Restriction {
    /// Returns the limit on `resource`, if any.
    pub fn get_limit(self, resource: Resource) -> Option<i64> {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Wall => self.wall,
            Resource::Memory => self.memory,
        }
    }

    /// The tighter of each limit.
    pub fn min(self, other: Self) -> Self {
        let min_limit =
            |resource| self.get_limit(resource).into_iter().chain(other.get_limit(resource)).min();
        Self {
            cpu: min_limit(Resource::Cpu),
            wall: min_limit(Resource::Wall),
            memory: min_limit(Resource::Memory),
        }
    }

    /// Returns the limits that remain after using `cpu` time and `growth` bytes.
    pub fn subtract_usage(self, cpu: Duration, growth: isize) -> Self {
        let micros = i64::try_from(cpu.as_nanos().div_ceil(1000)).unwrap_or(i64::MAX);
        Self {
            cpu: self.cpu.map(|remaining| remaining.saturating_sub(micros)),
            memory: self.memory.map(|remaining| remaining.saturating_sub(growth as i64)),
            ..self
        }
    }

    /// Returns a resource whose limit is exceeded at `now`, in microseconds since the Unix epoch.
    pub fn find_exceeded_resource(self, now: i64) -> Option<Resource> {
        let floors = [(Resource::Memory, 0), (Resource::Cpu, 0), (Resource::Wall, now)];
        let is_exceeded = |&(resource, floor): &_| {
            self.get_limit(resource).is_some_and(|remaining| remaining < floor)
        };
        floors.into_iter().find(is_exceeded).map(|(resource, _)| resource)
    }
}
