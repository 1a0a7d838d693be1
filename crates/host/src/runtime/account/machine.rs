//! The amount of memory that is available to the host.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

/// Returns the minimum of the machine's memory, the limits of the host's control groups, and its
/// `ulimit`.
pub(super) fn get_available_memory() -> u64 {
    static FIXED: LazyLock<Option<u64>> =
        LazyLock::new(|| read_installed_memory().into_iter().chain(read_cgroup_limit()).min());
    let ulimits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
    ulimits.into_iter().chain([*FIXED]).flatten().min().unwrap_or(u64::MAX)
}

fn read_installed_memory() -> Option<u64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let kib = table.strip_prefix("MemTotal:")?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
}

fn read_cgroup_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group: &Path| {
        let file = Path::new("/sys/fs/cgroup").join(group).join("memory.max");
        fs::read_to_string(file).ok()?.trim().parse().ok()
    };
    Path::new(own).ancestors().filter_map(limit).min()
}
