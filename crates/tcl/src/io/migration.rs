//! The interpreter's part of a migration.
//!
//! A jump can fail, so preparation discards nothing that cannot be recovered. Resources of the
//! source host are invalidated only on arrival.

use wayfare_engine::os::Direction;

use super::bundled_files;
use super::replay::{ReplayContext, ReplayJob};
use super::variables::Standard;
use crate::channel::{Channel, Device, Input, flow};
use crate::exception::{Result, bail};
use crate::interp::Interp;
use crate::value::Value;
use crate::vm::Action;

impl Channel {
    /// Returns whether the channel works on any host.
    fn is_migratable(&self) -> bool {
        let is_cut = self.input.as_ref().is_some_and(|input| input.is_cut);
        self.is_standard() && !is_cut
            || matches!(self.device, Device::Script(_) | Device::LeftBehind(_))
    }
}

impl Interp {
    /// Returns the action that prepares the agent for migration: it flushes channels, bundles the
    /// files that loaded packages may need, and clears the environment.
    pub(crate) fn prepare_migration(&mut self) -> Result<Action> {
        if self.io_state.is_none() {
            Ok(Action::EMPTY)
        } else {
            self.start_replay(ReplayJob::Leave, &[])
        }
    }

    pub(crate) fn clear_environment(&mut self) {
        self.reset_standard_var(Standard::Environment);
    }

    /// Returns an image for another host. It omits input buffered from this host's files and
    /// streams, which the script has not requested. The interpreter keeps that input in case the
    /// migration fails.
    pub(crate) fn capture_for_migration(&mut self) -> Vec<u8> {
        let saved: Vec<_> = self
            .iter_local_inputs()
            .map(|input| std::mem::replace(input, input.clone_without_data()))
            .collect();
        let image = self.capture();
        self.iter_local_inputs().zip(saved).for_each(|(input, saved)| *input = saved);
        image
    }

    fn iter_local_inputs(&mut self) -> impl Iterator<Item = &mut Input> {
        let channels = self.io_state.iter_mut().flat_map(|outside| outside.channels.iter_mut());
        let local =
            channels.filter(|(_, channel)| channel.device.get_handle(Direction::Read).is_some());
        local.filter_map(|(_, channel)| channel.input.as_mut())
    }

    /// Discards the state that belonged to the source host `from`.
    pub(crate) fn finish_migration(&mut self, from: &Value) {
        self.zones = Default::default();
        self.reset_standard_var(Standard::Platform);
        let Some(outside) = &mut self.io_state else { return };
        outside.bundled_files.iter_mut().for_each(|files| files.has_migrated = true);
        for packages in outside.realms.values_mut().filter_map(|local| local.packages.as_mut()) {
            packages.remove_local_load_scripts();
        }
        self.invalidate_host_handles(from);
    }

    /// Invalidates the channels and meetings that the agent, or the parent of a fork, had on host
    /// `from`.
    pub(crate) fn invalidate_host_handles(&mut self, from: &Value) {
        let Some(outside) = &mut self.io_state else { return };
        outside.messaging.iter_mut().for_each(|dealings| dealings.stop_watching_meetings());
        let mut unreferenced = Vec::new();
        for (name, channel) in
            outside.channels.iter_mut().filter(|(_, channel)| !channel.is_migratable())
        {
            let (holders, busy) =
                (std::mem::take(&mut channel.holders), std::mem::take(&mut channel.busy));
            unreferenced.extend(holders.is_empty().then(|| name.clone()));
            let device = Device::LeftBehind(from.clone());
            *channel = Channel {
                holders,
                busy,
                ..Channel::new(device, channel.input.is_some(), channel.output.is_some())
            };
        }
        unreferenced.iter().for_each(|name| drop(outside.channels.remove(&name.text())));
    }
}

pub(super) fn prepare_departure(replay: &mut ReplayContext, _: &[Value]) -> Result<Value> {
    // A transform emits its last bytes only when it is removed, which a failed jump could not undo.
    let would_lose_data = |channel: &Channel| {
        !channel.is_migratable() && !channel.layers.is_empty() && channel.output.is_some()
    };
    if let Some((name, _)) =
        replay.interp.get_io_state().channels.iter().find(|(_, channel)| would_lose_data(channel))
    {
        bail!(
            ["AGENT", "REFUSED"],
            "can't leave while writing through a transform on \"{name}\": close the channel first"
        );
    }
    let names = replay.run_once(|replay| {
        let needs_flush = |channel: &Channel| {
            channel.count_unwritten_bytes() > 0
                && channel.device.get_handle(Direction::Write).is_some()
        };
        Ok(Value::list(
            replay
                .interp
                .get_io_state()
                .channels
                .iter()
                .rev()
                .filter(|(_, channel)| needs_flush(channel))
                .map(|(name, _)| name),
        ))
    })?;
    replay.for_each(names.as_list()?, |replay, name| {
        flow::flush_blocking(replay, name, "flushing")
    })?;
    replay.run_once(bundled_files::bundle_pending_files)?;
    // The environment holds secrets. Nothing after this runs a script that could fetch it again.
    replay.interp.reset_standard_var(Standard::Environment);
    Ok(Value::EMPTY)
}
