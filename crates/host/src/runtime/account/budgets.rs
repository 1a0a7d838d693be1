//! An account's usage and limits, for display to users.

use std::time::Duration;

use wayfare_control::{Budget, Resource};

use super::{Account, LIMITS_MAX_AGE, get_wall_time, lock, now_micros};

impl Account {
    pub fn list_budgets(&self) -> Vec<Budget> {
        let memory = self.get_memory();
        let Some(visitor_account) = &self.visitor_account else {
            return vec![Budget { resource: Resource::Memory, used: memory, limit: None }];
        };
        let (usage, now) = (lock(&visitor_account.usage).clone(), now_micros());
        let limits = visitor_account.get_limits(LIMITS_MAX_AGE, &usage);
        let cpu = usage.cpu.get_level(limits.cpu.amount.as_secs_f64(), limits.cpu.per, now);
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        vec![
            Budget::new(Resource::Memory, memory, limits.memory),
            Budget::new(Resource::Cpu, (cpu * 1000.0) as u64, millis(limits.cpu.amount)),
            Budget::new(Resource::Wall, millis(get_wall_time(&usage, now)), millis(limits.wall)),
            Budget::new(Resource::Output, usage.output, limits.output),
            Budget::new(Resource::Disk, usage.disk, limits.disk),
        ]
    }
}
