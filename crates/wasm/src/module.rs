//! Compiled modules, shared by agents that run the same code.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use wasmi::{CompilationMode, Config};
use wayfare_engine::meter;

use crate::check::{FEATURES, ModuleError, ModuleSummary};
use crate::imports::Import;
use crate::machine::{Baseline, MAX_CALL_DEPTH, STACK_BYTES, STOP_FLAG};

/// The total size of compiled modules that stay cached for agents that may return.
const CACHE_CAPACITY_BYTES: usize = 16 << 20;
/// The approximate ratio of compiled size to code size.
const COMPILED_GROWTH: usize = 4;

pub(crate) struct Module {
    pub code: Vec<u8>,
    pub compiled: wasmi::Module,
    pub imports: Vec<&'static Import>,
    pub initial_memory: usize,
    pub baseline: Baseline,
    /// The module's memory usage in bytes.
    size: usize,
}

impl Module {
    pub fn compile(code: &[u8]) -> Result<Self, ModuleError> {
        let (module, size) = meter::measure_growth(|| {
            let outline = ModuleSummary::parse(code, FEATURES)?;
            if !outline.has_export(STOP_FLAG) || outline.initial_memory < STACK_BYTES {
                return Err(ModuleError::Unpacked);
            }
            meter::reserve(code.len() * COMPILED_GROWTH);
            // An engine never frees code, so each module has its own.
            let compiled = wasmi::Module::new(&wasmi::Engine::new(&build_config()), code);
            Ok(Self {
                code: code.to_vec(),
                compiled: compiled.map_err(|error| ModuleError::Unsupported(error.to_string()))?,
                baseline: Baseline::from_segments(&outline.data),
                initial_memory: outline.initial_memory,
                imports: outline.imports,
                size: 0,
            })
        });
        Ok(Self { size: size.max(0).cast_unsigned().max(code.len()), ..module? })
    }
}

fn build_config() -> Config {
    let mut config = Config::default();
    config.consume_fuel(true).ignore_custom_sections(true);
    config.set_max_recursion_depth(MAX_CALL_DEPTH).set_max_stack_height(STACK_BYTES);
    // Prevents later allocations in the shared engine, which would be charged to one agent but used
    // by all.
    config.compilation_mode(CompilationMode::Eager).set_max_cached_stacks(0);
    config
}

/// Active and recently used modules, indexed by the hash of their code.
#[derive(Default)]
pub(crate) struct ModuleCache(Mutex<CacheState>);

#[derive(Default)]
struct CacheState {
    known: HashMap<blake3::Hash, Weak<Module>>,
    recent: VecDeque<Arc<Module>>,
}

impl ModuleCache {
    /// Returns the compiled module for `code`. The running agent is charged for the whole module,
    /// so that its memory usage does not depend on other agents.
    pub fn load(&self, code: &[u8]) -> Result<Arc<Module>, ModuleError> {
        meter::work(code.len());
        let hash = blake3::hash(code);
        let known = self.lock_cache().known.get(&hash).and_then(Weak::upgrade);
        if let Some(module) = known {
            meter::adjust_allocated_bytes(module.size.cast_signed());
            return Ok(module);
        }
        let module = Arc::new(Module::compile(code)?);
        let ((), cache_growth) = meter::measure_growth(|| self.lock_cache().insert(hash, &module));
        meter::adjust_allocated_bytes(-cache_growth);
        Ok(module)
    }

    fn lock_cache(&self) -> MutexGuard<'_, CacheState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CacheState {
    fn insert(&mut self, hash: blake3::Hash, module: &Arc<Module>) {
        self.recent.push_front(module.clone());
        let mut total = 0;
        self.recent.retain(|module| {
            total += module.size;
            total <= CACHE_CAPACITY_BYTES
        });
        self.known.retain(|_, module| module.strong_count() > 0);
        self.known.insert(hash, Arc::downgrade(module));
    }
}
