//! One instance of a module: runs it in time slices, and serializes and restores its stack.
//!
//! A call to an import only suspends wasmi. The import is handled, and the meter is used, only
//! after wasmi has returned, because the meter unwinds and wasmi's frames cannot be unwound.
//!
//! Asyncify writes the stack into linear memory. No program code runs meanwhile, so the start of
//! the memory is used as a buffer and then restored. The program cannot observe this.

mod changes;
mod trap;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmi::{
    Caller, Extern, F32, F64, Func, Global, Instance, Memory, ResumableCall, ResumableCallHostTrap,
    ResumableCallOutOfFuel, Store, StoreLimits, StoreLimitsBuilder, Val,
};
use wayfare_engine::meter;

pub(crate) use self::changes::Baseline;
use self::changes::Change;
pub(crate) use self::trap::Trap;
use crate::check::{ModuleError, PAGE};
use crate::imports::Import;
use crate::module::Module;

/// The maximum size of wasmi's stack. A serialized stack is smaller, and every memory has at least
/// this size.
pub(crate) const STACK_BYTES: usize = 1 << 20;
pub(crate) const MAX_CALL_DEPTH: usize = 50_000;
/// The exported global that asks a packed module to call `pause`.
pub(crate) const STOP_FLAG: &str = "wayfare:stop";
pub(crate) const START_UNWIND: &str = "asyncify_start_unwind";

/// The size of asyncify's header: the end address of the stack and the end address of its buffer.
const STACK_HEADER: usize = 8;
const MAX_PAGES: u64 = 1 << 16;
/// The maximum number of instructions that a module may use to pause, unwind or rewind.
const INSTRUCTION_BUDGET: u64 = 1 << 28;
const FUEL_PER_STEP: u64 = 1 << 16;

/// Returns the export name of mutable global `number` in a packed module.
pub(crate) fn format_global_name(number: usize) -> String {
    format!("wayfare:global:{number}")
}

/// Why the engine returned.
pub(crate) enum Event {
    OutOfFuel,
    Called(&'static Import, Vec<u64>),
    Returned,
}

/// The state that distinguishes a suspended instance from a new one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot<'a> {
    pages: u64,
    #[serde(borrow)]
    memory: Vec<Change<'a>>,
    /// The bits of each mutable global.
    globals: Vec<u64>,
    /// `None` if the program has not started.
    #[serde(borrow, with = "serde_bytes")]
    stack: Option<&'a [u8]>,
}

impl Snapshot<'_> {
    pub fn estimate_size(&self) -> usize {
        let memory = self.memory.iter().map(|change| change.bytes.len() + size_of::<Change>());
        memory.sum::<usize>() + self.stack.map_or(0, <[u8]>::len)
    }
}

#[derive(Default)]
enum Stack {
    #[default]
    Empty,
    OutOfFuel(ResumableCallOutOfFuel),
    InCall(ResumableCallHostTrap),
    /// Suspended in an import call, and serialized.
    Unwound(Vec<u8>),
}

/// The host data in wasmi's store.
struct StoreData {
    called: Option<Event>,
    /// Limits the memory to its current size, so that only [`Machine::grow_memory`] changes it.
    limits: StoreLimits,
}

pub(crate) struct Machine {
    stack: Stack,
    store: Store<StoreData>,
    instance: Instance,
    memory: Memory,
    globals: Vec<Global>,
    pub module: Arc<Module>,
}

impl Machine {
    /// Runs none of the module's code.
    pub fn new(module: Arc<Module>) -> Result<Self, ModuleError> {
        meter::reserve(module.initial_memory);
        let hooks = StoreData { called: None, limits: build_memory_limits(module.initial_memory) };
        let mut store = Store::new(module.compiled.engine(), hooks);
        store.limiter(|hooks| &mut hooks.limits);
        let mut imports = Vec::new();
        for (declared, &import) in module.compiled.imports().zip(&module.imports) {
            meter::reserve(size_of::<Extern>());
            let ty = declared.ty().func().expect("only functions pass the checks").clone();
            let suspend = move |mut caller: Caller<StoreData>, args: &[Val], _: &mut [Val]| {
                let args = args.iter().map(encode_value).collect();
                caller.data_mut().called = Some(Event::Called(import, args));
                Err(wasmi::Error::new(""))
            };
            imports.push(Extern::Func(Func::new(&mut store, ty, suspend)));
        }
        let instance = Instance::new(&mut store, &module.compiled, &imports)
            .map_err(ModuleError::from_damage)?;
        let memory = instance.get_memory(&store, "memory").expect("the checks found it");
        let globals =
            (0..).map_while(|at| instance.get_global(&store, &format_global_name(at))).collect();
        Ok(Self { stack: Stack::Empty, store, instance, memory, globals, module })
    }

    pub fn restore(module: Arc<Module>, snapshot: &Snapshot) -> Result<Self, ModuleError> {
        let mismatch_error = || ModuleError::from_damage("its state does not fit its module");
        let mut machine = Self::new(module)?;
        let extra_pages = snapshot.pages.checked_sub(machine.memory.size(&machine.store));
        machine
            .grow_memory(extra_pages.ok_or_else(mismatch_error)?)
            .ok()
            .flatten()
            .ok_or_else(mismatch_error)?;
        for Change { at, bytes } in &snapshot.memory {
            meter::work(bytes.len() / 8);
            let destination =
                machine.memory().get_mut(*at..).and_then(|it| it.get_mut(..bytes.len()));
            destination.ok_or_else(mismatch_error)?.copy_from_slice(bytes);
        }
        let is_too_deep = snapshot.stack.is_some_and(|it| STACK_HEADER + it.len() > STACK_BYTES);
        if is_too_deep || snapshot.globals.len() != machine.globals.len() {
            return Err(mismatch_error());
        }
        for (global, &bits) in machine.globals.iter().zip(&snapshot.globals) {
            let value = decode_value(&global.get(&machine.store), bits);
            global.set(&mut machine.store, value).map_err(|_| mismatch_error())?;
        }
        machine.stack = snapshot.stack.map_or(Stack::Empty, |it| Stack::Unwound(it.to_vec()));
        Ok(machine)
    }

    /// Returns the instance's state. Call [`Machine::unwind_stack`] first.
    pub fn take_snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            pages: self.memory.size(&self.store),
            memory: self.module.baseline.find_changes(self.memory.data(&self.store)),
            globals: self
                .globals
                .iter()
                .map(|global| encode_value(&global.get(&self.store)))
                .collect(),
            stack: if let Stack::Unwound(stack) = &self.stack { Some(stack) } else { None },
        }
    }

    pub fn memory(&mut self) -> &mut [u8] {
        self.memory.data_mut(&mut self.store)
    }

    /// Adds `pages` and returns the previous page count, or `None` if the module's own maximum
    /// would be exceeded. Exceeding a host's limit terminates the agent instead, because a
    /// host-dependent result would break replay.
    pub fn grow_memory(&mut self, pages: u64) -> Result<Option<u64>, Trap> {
        let old = self.memory.size(&self.store);
        if pages > self.memory.ty(&self.store).maximum().unwrap_or(MAX_PAGES) - old {
            return Ok(None);
        }
        let bytes = PAGE.saturating_mul(pages as usize);
        meter::reserve(bytes);
        self.store.data_mut().limits =
            build_memory_limits(self.memory().len().saturating_add(bytes));
        let (grown, counted) = meter::measure_growth(|| self.memory.grow(&mut self.store, pages));
        grown.map_err(|_| Trap("the host is out of memory".into()))?;
        // wasmi allocates spare capacity, which is never accessed and so uses no physical memory.
        meter::adjust_allocated_bytes(bytes.cast_signed() - counted);
        Ok(Some(old))
    }

    /// Runs about `fuel` instructions. If the module is in a call, that call returns `result`.
    pub fn run(&mut self, result: i32, fuel: u64) -> Result<Event, Trap> {
        self.rewind_stack()?;
        self.run_step(result, fuel).map(|(event, _)| event)
    }

    /// Runs a module that is out of fuel to a call, which is where it can be unwound.
    pub fn run_to_next_call(&mut self) -> Result<Event, Trap> {
        self.set_stop_flag(1)?;
        let event = self.run_bounded("pause to be saved")?;
        self.set_stop_flag(0)?;
        Ok(event)
    }

    /// Serializes the stack of a module that is suspended in an import call.
    pub fn unwind_stack(&mut self) -> Result<(), Trap> {
        const OPERATION: &str = "save its stack";
        if !matches!(self.stack, Stack::InCall(_)) {
            return Ok(());
        }
        let saved_memory = self.memory()[..STACK_BYTES].to_vec();
        self.write_stack(&[]);
        self.call_asyncify(START_UNWIND, &[Val::I32(0)])?;
        let Event::Returned = self.run_bounded(OPERATION)? else {
            return Err(Trap::from_failed_operation(OPERATION));
        };
        self.call_asyncify("asyncify_stop_unwind", &[])?;
        let stack_region = &mut self.memory()[..STACK_BYTES];
        let end = u32::from_le_bytes(stack_region.as_chunks().0[0]) as usize;
        let stack = stack_region
            .get(STACK_HEADER..end)
            .ok_or_else(|| Trap::from_failed_operation(OPERATION))?
            .to_vec();
        stack_region[..end].copy_from_slice(&saved_memory[..end]);
        self.stack = Stack::Unwound(stack);
        Ok(())
    }

    fn rewind_stack(&mut self) -> Result<(), Trap> {
        const OPERATION: &str = "resume from its saved stack";
        let Stack::Unwound(stack) = &mut self.stack else { return Ok(()) };
        let stack = std::mem::take(stack);
        self.stack = Stack::Empty;
        let saved_memory = self.memory()[..STACK_HEADER + stack.len()].to_vec();
        self.write_stack(&stack);
        self.call_asyncify("asyncify_start_rewind", &[Val::I32(0)])?;
        let Event::Called(..) = self.run_bounded(OPERATION)? else {
            return Err(Trap::from_failed_operation(OPERATION));
        };
        self.call_asyncify("asyncify_stop_rewind", &[])?;
        self.memory()[..saved_memory.len()].copy_from_slice(&saved_memory);
        Ok(())
    }

    fn write_stack(&mut self, stack: &[u8]) {
        let end = STACK_HEADER + stack.len();
        let header = [end, STACK_BYTES].map(|at| (at as u32).to_le_bytes());
        self.memory()[..STACK_HEADER].copy_from_slice(header.as_flattened());
        self.memory()[STACK_HEADER..end].copy_from_slice(stack);
    }

    /// Runs until an import call or the end. The module is untrusted, so this fails after
    /// `INSTRUCTION_BUDGET` instructions.
    fn run_bounded(&mut self, operation: &str) -> Result<Event, Trap> {
        let mut spent = 0;
        while spent < INSTRUCTION_BUDGET {
            match self.run_step(0, FUEL_PER_STEP)? {
                (Event::OutOfFuel, used) => spent += used.max(1),
                (event, _) => return Ok(event),
            }
        }
        Err(Trap::from_failed_operation(operation))
    }

    /// Runs about `fuel` instructions. Returns the event and the fuel used.
    fn run_step(&mut self, result: i32, fuel: u64) -> Result<(Event, u64), Trap> {
        // One instruction, such as a large copy, may need more than a whole slice.
        let needed = if let Stack::OutOfFuel(at) = &self.stack { at.required_fuel() } else { 0 };
        self.store.set_fuel(fuel + needed)?;
        let outcome = match std::mem::take(&mut self.stack) {
            Stack::Empty | Stack::Unwound(_) => {
                self.get_function("_start")?.call_resumable(&mut self.store, &[], &mut [])
            }
            Stack::OutOfFuel(at) => at.resume(&mut self.store, &mut []),
            Stack::InCall(call) => {
                let count = call.host_func().ty(&self.store).results().len();
                call.resume(&mut self.store, &[Val::I32(result)][..count], &mut [])
            }
        };
        let event;
        (self.stack, event) = match outcome? {
            ResumableCall::Finished => (Stack::Empty, Event::Returned),
            ResumableCall::OutOfFuel(at) => (Stack::OutOfFuel(at), Event::OutOfFuel),
            ResumableCall::HostTrap(call) => {
                let called = self.store.data_mut().called.take();
                (Stack::InCall(call), called.expect("every import sets it"))
            }
        };
        let used = fuel + needed - self.store.get_fuel()?;
        meter::work(used as usize);
        Ok((event, used))
    }

    /// Calls one of asyncify's own functions, which only set a global or two.
    fn call_asyncify(&mut self, name: &str, args: &[Val]) -> Result<(), Trap> {
        self.store.set_fuel(FUEL_PER_STEP)?;
        Ok(self.get_function(name)?.call(&mut self.store, args, &mut [])?)
    }

    fn get_function(&self, name: &str) -> Result<Func, Trap> {
        let function = self.instance.get_func(&self.store, name);
        function.ok_or_else(|| Trap::from_failed_operation(&format!("export `{name}`")))
    }

    fn set_stop_flag(&mut self, value: i32) -> Result<(), Trap> {
        let flag = self.instance.get_global(&self.store, STOP_FLAG);
        let set = flag.and_then(|flag| flag.set(&mut self.store, Val::I32(value)).ok());
        set.ok_or_else(|| Trap::from_failed_operation(&format!("export `{STOP_FLAG}`")))
    }
}

fn build_memory_limits(bytes: usize) -> StoreLimits {
    StoreLimitsBuilder::new().memory_size(bytes).build()
}

fn encode_value(value: &Val) -> u64 {
    match value {
        Val::I32(value) => value.cast_unsigned().into(),
        Val::I64(value) => value.cast_unsigned(),
        Val::F32(value) => value.to_bits().into(),
        Val::F64(value) => value.to_bits(),
        _ => unreachable!("no other type passes the checks"),
    }
}

/// Returns `bits` as a value of the same type as `template`.
fn decode_value(template: &Val, bits: u64) -> Val {
    match template {
        Val::I32(_) => Val::I32(bits as i32),
        Val::F32(_) => Val::F32(F32::from_bits(bits as u32)),
        Val::F64(_) => Val::F64(F64::from_bits(bits)),
        _ => Val::I64(bits.cast_signed()),
    }
}
