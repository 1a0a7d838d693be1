//! Transforms: what is stacked between a channel's buffers and its device.

use serde::{Deserialize, Serialize};

use super::reflection::Reflection;
use super::{Chunk, flow};
use crate::commands::zlib::Compression;
use crate::exception::{Exception, Result};
use crate::io::replay::ReplayContext;
use crate::value::Value;

#[derive(Serialize, Deserialize)]
pub(crate) struct Layer {
    pub transform: Transform,
    /// Bytes from below that were read before it was pushed, and have yet to go through it.
    #[serde(with = "serde_bytes")]
    pub unread: Vec<u8>,
    /// Whether the transform has been drained at end of input and has received no data since.
    is_drained: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Transform {
    Script(Reflection),
    Zlib(Box<Compression>),
}

/// An operation on a transform. Each returns bytes, which may be empty.
#[derive(Clone, Copy)]
pub(crate) enum TransformOperation<'a> {
    Read(&'a Value),
    /// The input has ended.
    Drain,
    Write(&'a Value),
    /// The output has ended.
    Flush,
    /// The position is about to change.
    Clear,
    /// Returns the read-ahead limit, as a number.
    Limit,
    Finalize,
}

fn get_layer<'a>(
    replay: &'a mut ReplayContext,
    name: &Value,
    depth: usize,
) -> Result<&'a mut Layer> {
    let layer = replay.interp.get_any_channel(name)?.layers.get_mut(depth);
    layer.ok_or_else(|| {
        Exception::error(format!("a transform of \"{name}\" was removed while in use"))
    })
}

/// Runs `operation` on the transform at `depth`. All transform calls go through this function.
fn apply_transform(
    replay: &mut ReplayContext,
    name: &Value,
    depth: usize,
    operation: TransformOperation,
) -> Result<Value> {
    replay.run_once(|replay| match get_layer(replay, name, depth)? {
        Layer { transform: Transform::Zlib(compression), unread, .. } => {
            compression.apply(operation, name, unread)
        }
        Layer { transform: Transform::Script(reflection), .. } => {
            let (method, data) = match operation {
                TransformOperation::Read(bytes) => ("read", Some(bytes)),
                TransformOperation::Write(bytes) => ("write", Some(bytes)),
                TransformOperation::Drain => ("drain", None),
                TransformOperation::Flush => ("flush", None),
                TransformOperation::Clear => ("clear", None),
                TransformOperation::Limit => ("limit?", None),
                TransformOperation::Finalize => ("finalize", None),
            };
            match reflection.has_method(method) {
                true => reflection.clone().invoke_method(replay, method, data.cloned().as_slice()),
                false => Ok(data.cloned().unwrap_or_default()),
            }
        }
    })
}

/// Stacks a transform on a channel.
pub(crate) fn push_transform(
    replay: &mut ReplayContext,
    name: &Value,
    transform: Transform,
) -> Result<()> {
    flow::flush_channel(replay, name, "flushing")?;
    let channel = replay.interp.get_any_channel(name)?;
    let unread = channel.input.as_mut().map(super::Input::take_unread).unwrap_or_default();
    channel.layers.push(Layer { transform, unread, is_drained: false });
    Ok(())
}

pub(super) fn write_transformed(
    replay: &mut ReplayContext,
    name: &Value,
    depth: usize,
    bytes: &Value,
) -> Result<Value> {
    // The transform's buffered input is now stale. A non-seekable transform rejects `Clear` but can
    // still write.
    replay.try_once(|replay| apply_transform(replay, name, depth, TransformOperation::Clear))?.ok();
    apply_transform(replay, name, depth, TransformOperation::Write(bytes))
}

/// Reads from `device`, or from the highest layer with unread bytes, and passes the data up through
/// the transforms.
pub(super) fn read_transformed(
    replay: &mut ReplayContext,
    name: &Value,
    mut limit: usize,
    device: impl FnOnce(&mut ReplayContext, usize) -> Result<Chunk>,
) -> Result<Chunk> {
    let layer_count = replay.interp.get_any_channel(name)?.layers.len();
    let buffered_layer = replay.run_once(|replay| {
        let layers = &replay.interp.get_any_channel(name)?.layers;
        Ok(layers.iter().rposition(|layer| !layer.unread.is_empty()).unwrap_or(layer_count))
    })?;
    let lowest = if buffered_layer < layer_count { buffered_layer } else { 0 };
    for depth in lowest..layer_count {
        match apply_transform(replay, name, depth, TransformOperation::Limit)?
            .as_int()
            .map(usize::try_from)
        {
            Ok(Ok(0)) => return Ok(Chunk::from_device_read(Vec::new())),
            Ok(Ok(layer_limit)) => limit = limit.min(layer_limit),
            _ => {}
        }
    }
    let mut chunk = replay.run_once(|replay| {
        if buffered_layer >= layer_count {
            return device(replay, limit);
        }
        let unread = &mut get_layer(replay, name, buffered_layer)?.unread;
        Ok(Chunk::from_bytes(unread.drain(..limit.min(unread.len())).collect()))
    })?;
    for depth in lowest..layer_count {
        chunk = replay.run_once(|replay| transform_chunk(replay, name, depth, chunk))?;
    }
    Ok(chunk)
}

/// Passes a chunk up through one transform.
fn transform_chunk(
    replay: &mut ReplayContext,
    name: &Value,
    depth: usize,
    chunk: Chunk,
) -> Result<Chunk> {
    let has_bytes = !chunk.bytes.is_empty();
    let mut bytes = Vec::new();
    if has_bytes {
        bytes = apply_transform(
            replay,
            name,
            depth,
            TransformOperation::Read(&Value::bytes(chunk.bytes)),
        )?
        .as_bytes()
        .into();
    }
    if chunk.is_last && (has_bytes || !get_layer(replay, name, depth)?.is_drained) {
        bytes.extend(&*apply_transform(replay, name, depth, TransformOperation::Drain)?.as_bytes());
    }
    get_layer(replay, name, depth)?.is_drained = chunk.is_last;
    Ok(Chunk { bytes, ..chunk })
}

pub(super) fn prepare_seek(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    let channel = replay.interp.get_any_channel(name)?;
    let (layer_count, writes) = (channel.layers.len(), channel.output.is_some());
    if layer_count > 0 {
        flow::flush_channel(replay, name, "during seek on")?;
    }
    for depth in (0..layer_count).rev() {
        apply_transform(replay, name, depth, TransformOperation::Clear)?;
        if writes {
            apply_transform(replay, name, depth, TransformOperation::Flush)?;
        }
        get_layer(replay, name, depth)?.unread.clear();
    }
    Ok(())
}

/// Flushes and removes the top transform. Returns whether there was one.
pub(crate) fn pop_transform(replay: &mut ReplayContext, name: &Value) -> Result<bool> {
    let layer_count =
        replay.run_once(|replay| Ok(replay.interp.get_any_channel(name)?.layers.len()))?;
    let Some(depth) = layer_count.checked_sub(1) else { return Ok(false) };
    let finished = replay.try_once(|replay| {
        flow::flush_channel(replay, name, "flushing")?;
        if replay.interp.get_any_channel(name)?.input.is_some()
            && !get_layer(replay, name, depth)?.is_drained
        {
            apply_transform(replay, name, depth, TransformOperation::Drain)?;
        }
        if replay.interp.get_any_channel(name)?.output.is_none() {
            return Ok(());
        }
        let last = apply_transform(replay, name, depth, TransformOperation::Flush)?;
        flow::write_through_layers(replay, name, "flushing", depth, last)
    })?;
    let finalized = replay
        .try_once(|replay| apply_transform(replay, name, depth, TransformOperation::Finalize))?;
    let channel = replay.interp.get_any_channel(name)?;
    if let (Some(layer), Some(input)) = (channel.layers.pop(), &mut channel.input) {
        input.take_unread();
        input.append_chunk(Chunk::from_bytes(layer.unread));
    }
    finished.and(finalized).map(|_| true)
}

/// Removes every transform, and reports the first failure.
pub(super) fn pop_all_transforms(replay: &mut ReplayContext, name: &Value) -> Result<()> {
    let layer_count =
        replay.run_once(|replay| Ok(replay.interp.get_any_channel(name)?.layers.len()))?;
    let mut outcome = Ok(());
    for _ in 0..layer_count {
        outcome = outcome.and(replay.try_once(|replay| pop_transform(replay, name))?.map(drop));
    }
    outcome
}
