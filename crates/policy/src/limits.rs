//! Resource limits for one agent, and for all of one owner's agents together.

use std::time::Duration;

use wayfare_engine::quantity;

use crate::ValueError;

const MIB: u64 = 1 << 20;
const MINUTE: Duration = Duration::from_secs(60);

/// The resource limits of one agent. The `total_` fields cover all agents of its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The agent's CPU budget.
    pub cpu: CpuBudget,
    /// How long an agent may stay.
    pub wall: Duration,
    /// Bytes of memory that an agent may use.
    pub memory: u64,
    /// Bytes of mail that may wait for an agent.
    pub mail: u64,
    /// Bytes that an agent may print.
    pub output: u64,
    /// Bytes that an agent may write to files.
    pub disk: u64,
    /// How many of the owner's agents may be here at once.
    pub agents: u64,
    /// The CPU budget of all the owner's agents.
    pub total_cpu: CpuBudget,
    /// Bytes of memory for all the owner's agents.
    pub total_memory: u64,
    /// Bytes of queued mail for all the owner's agents.
    pub total_mail: u64,
    /// Bytes that all the owner's agents may print.
    pub total_output: u64,
    /// Bytes that all the owner's agents may write to files.
    pub total_disk: u64,
    /// Bytes of attachments for all the owner's agents.
    pub total_files: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            cpu: CpuBudget { amount: Duration::from_secs(10), per: MINUTE },
            wall: 30 * 24 * 60 * MINUTE,
            memory: 64 * MIB,
            mail: 16 * MIB,
            output: 64 * MIB,
            disk: 1024 * MIB,
            agents: 1000,
            total_cpu: CpuBudget { amount: MINUTE, per: MINUTE },
            total_memory: 1024 * MIB,
            total_mail: 256 * MIB,
            total_output: 1024 * MIB,
            total_disk: 8192 * MIB,
            total_files: 1024 * MIB,
        }
    }
}

/// A token bucket of CPU time: it refills by `amount` in every `per`, and holds at most `amount`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuBudget {
    /// The bucket's capacity.
    pub amount: Duration,
    /// The time to refill the bucket.
    pub per: Duration,
}

impl CpuBudget {
    /// Returns the budget with the smaller capacity and the slower refill rate of the two.
    fn min(self, other: Self) -> Self {
        let amount = self.amount.min(other.amount);
        let time_to_refill =
            |budget: Self| budget.per.mul_f64(amount.div_duration_f64(budget.amount));
        Self { amount, per: time_to_refill(self).max(time_to_refill(other)) }
    }
}

/// A quantity that an agent requests before using it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// CPU time.
    Cpu(Duration),
    /// Wall-clock time.
    Wall(Duration),
    /// Memory in bytes.
    Memory(u64),
}

impl Amount {
    /// Parses `quantity`, such as `20s` or `1GiB`, for the limit named `key`.
    pub fn parse(key: &str, quantity: &str) -> Result<Self, ValueError> {
        match key {
            "cpu" => parse_duration(quantity).map(Self::Cpu),
            "wall" => parse_duration(quantity).map(Self::Wall),
            "memory" => parse_size(quantity).map(Self::Memory),
            _ => Err(ValueError::AmountKey(key.to_owned())),
        }
    }

    /// Returns the key of `policy.toml` that limits this quantity.
    pub fn as_key(self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Wall(_) => "wall",
            Self::Memory(_) => "memory",
        }
    }
}

/// One key of an entry: the field that it sets, and the value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Setting {
    Cpu(fn(&mut Limits) -> &mut CpuBudget, CpuBudget),
    Wall(Duration),
    Agents(u64),
    Size(fn(&mut Limits) -> &mut u64, u64),
}

type SettingParser = fn(&str) -> Result<Setting, ValueError>;

pub(super) const KEYS: [(&str, SettingParser); 13] = [
    ("cpu", |text| Ok(Setting::Cpu(|limits| &mut limits.cpu, parse_cpu_budget(text)?))),
    ("wall", |text| parse_duration(text).map(Setting::Wall)),
    ("memory", |text| Ok(Setting::Size(|limits| &mut limits.memory, parse_size(text)?))),
    ("mail", |text| Ok(Setting::Size(|limits| &mut limits.mail, parse_size(text)?))),
    ("output", |text| Ok(Setting::Size(|limits| &mut limits.output, parse_size(text)?))),
    ("disk", |text| Ok(Setting::Size(|limits| &mut limits.disk, parse_size(text)?))),
    ("agents", |text| {
        text.parse().map(Setting::Agents).map_err(|_| ValueError::Count(text.to_owned()))
    }),
    ("total_cpu", |text| Ok(Setting::Cpu(|limits| &mut limits.total_cpu, parse_cpu_budget(text)?))),
    ("total_memory", |text| {
        Ok(Setting::Size(|limits| &mut limits.total_memory, parse_size(text)?))
    }),
    ("total_mail", |text| Ok(Setting::Size(|limits| &mut limits.total_mail, parse_size(text)?))),
    ("total_output", |text| {
        Ok(Setting::Size(|limits| &mut limits.total_output, parse_size(text)?))
    }),
    ("total_disk", |text| Ok(Setting::Size(|limits| &mut limits.total_disk, parse_size(text)?))),
    ("total_files", |text| Ok(Setting::Size(|limits| &mut limits.total_files, parse_size(text)?))),
];

impl Limits {
    /// Returns the defaults with `settings` applied in order.
    pub(super) fn from_settings<'a>(settings: impl Iterator<Item = &'a Setting>) -> Self {
        let mut limits = Self::default();
        for setting in settings {
            match *setting {
                Setting::Cpu(field, budget) => *field(&mut limits) = budget,
                Setting::Wall(time) => limits.wall = time,
                Setting::Agents(count) => limits.agents = count,
                Setting::Size(field, bytes) => *field(&mut limits) = bytes,
            }
        }
        limits
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self {
            cpu: self.cpu.min(other.cpu),
            wall: self.wall.min(other.wall),
            memory: self.memory.min(other.memory),
            mail: self.mail.min(other.mail),
            output: self.output.min(other.output),
            disk: self.disk.min(other.disk),
            agents: self.agents.min(other.agents),
            total_cpu: self.total_cpu.min(other.total_cpu),
            total_memory: self.total_memory.min(other.total_memory),
            total_mail: self.total_mail.min(other.total_mail),
            total_output: self.total_output.min(other.total_output),
            total_disk: self.total_disk.min(other.total_disk),
            total_files: self.total_files.min(other.total_files),
        }
    }

    /// Returns whether `amount` is within these limits.
    pub fn allows_amount(&self, amount: Amount) -> bool {
        match amount {
            Amount::Cpu(time) => time <= self.cpu.amount,
            Amount::Wall(time) => time <= self.wall,
            Amount::Memory(bytes) => bytes <= self.memory,
        }
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, ValueError> {
    quantity::parse_duration(text).map_err(|error| ValueError::Quantity(error.into()))
}

pub(super) fn parse_size(text: &str) -> Result<u64, ValueError> {
    quantity::parse_size(text).map_err(|error| ValueError::Quantity(error.into()))
}

fn parse_cpu_budget(text: &str) -> Result<CpuBudget, ValueError> {
    let budget = text.split_once('/').and_then(|(amount, per)| {
        let per =
            parse_duration(per.trim()).or_else(|_| parse_duration(&format!("1{}", per.trim())));
        Some(CpuBudget { amount: parse_duration(amount.trim()).ok()?, per: per.ok()? })
    });
    budget.ok_or_else(|| ValueError::Rate(text.to_owned()))
}
