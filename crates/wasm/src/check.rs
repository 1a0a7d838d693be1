//! Module validation, with error messages for the module's author.

use wasmparser::{
    BinaryReaderError, DataKind, ExternalKind, FuncType, FunctionBody, Operator, Parser, Payload,
    TypeRef, ValType, ValidPayload, Validator, WasmFeatures,
};
use wayfare_engine::meter;

use crate::MAGIC;
use crate::imports::{self, Import};

/// The maximum size of a module in bytes, before and after packing.
pub const MAX_MODULE_BYTES: usize = 32 << 20;
const MAX_TABLE_SIZE: u64 = 1 << 20;
pub(crate) const PAGE: usize = 1 << 16;

/// The features whose state is all in one memory and in numeric globals, and that asyncify knows.
pub(crate) const FEATURES: WasmFeatures = WasmFeatures::WASM1
    .union(WasmFeatures::SIGN_EXTENSION)
    .union(WasmFeatures::SATURATING_FLOAT_TO_INT)
    .union(WasmFeatures::BULK_MEMORY);

/// Why a module can't be packed or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModuleError {
    /// The file does not start with the WebAssembly magic number.
    #[error(
        "it is not a WebAssembly module. Make one with `clang --target=wasm32-wasi -O2 FILE.c -o IN.wasm`, and then `wayfare pack IN.wasm -o OUT.wasm`"
    )]
    NotWasm,
    /// The module exceeds the size limit.
    #[error("the module is over {} MiB. Keep large data in files", MAX_MODULE_BYTES >> 20)]
    TooLarge,
    /// The module is malformed.
    #[error("the module is damaged ({0}). Build it again")]
    Damaged(String),
    /// The module uses an unsupported feature.
    #[error(
        "the module uses an unsupported feature ({0}). Build it for wasm32-wasi without that, for instance with `-mcpu=mvp`"
    )]
    Unsupported(String),
    /// The module imports an unknown function.
    #[error(
        "the module has an unknown import, {0}. A host provides only the functions of wayfare.h and WASI preview 1: define it in the program, or do without it"
    )]
    UnknownImport(String),
    /// An import has the wrong signature.
    #[error(
        "the module imports {0} with the wrong type. Declare it by including wayfare.h or <wasi/api.h>"
    )]
    MistypedImport(String),
    /// A required export is missing.
    #[error(
        "the module does not export `{0}`. Build it for wasm32-wasi as a program with a `main`, and not as a library"
    )]
    MissingExport(String),
    /// The module has not been processed by `wayfare pack`.
    #[error(
        "the module has not been packed. Make it an agent with `wayfare pack IN.wasm -o OUT.wasm`"
    )]
    Unpacked,
}

impl ModuleError {
    pub(crate) fn from_damage(reason: impl ToString) -> Self {
        Self::Damaged(reason.to_string())
    }
}

impl From<BinaryReaderError> for ModuleError {
    fn from(error: BinaryReaderError) -> Self {
        Self::from_damage(error)
    }
}

/// The parts of a module that has passed the checks.
#[derive(Default)]
pub(crate) struct ModuleSummary<'a> {
    pub types: Vec<FuncType>,
    pub imports: Vec<&'static Import>,
    /// Whether each global is mutable.
    pub globals: Vec<bool>,
    exports: Vec<(&'a str, ExternalKind)>,
    pub initial_memory: usize,
    /// The active data segments: each one's offset and bytes.
    pub data: Vec<(usize, &'a [u8])>,
    pub bodies: Vec<FunctionBody<'a>>,
}

impl<'a> ModuleSummary<'a> {
    pub fn parse(code: &'a [u8], features: WasmFeatures) -> Result<Self, ModuleError> {
        check_code(code, features)?;
        let mut summary = Self::default();
        for payload in Parser::new(0).parse_all(code) {
            summary.record_payload(payload?)?;
        }
        for (name, kind) in [("_start", ExternalKind::Func), ("memory", ExternalKind::Memory)] {
            if !summary.exports.contains(&(name, kind)) {
                return Err(ModuleError::MissingExport(name.into()));
            }
        }
        Ok(summary)
    }

    pub fn has_export(&self, name: &str) -> bool {
        self.exports.iter().any(|export| export.0 == name)
    }

    fn record_payload(&mut self, payload: Payload<'a>) -> Result<(), ModuleError> {
        match payload {
            Payload::TypeSection(types) => {
                self.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
            }
            Payload::ImportSection(imports) => {
                for import in imports {
                    self.imports.push(self.resolve_import(import?)?);
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    if table?.ty.initial > MAX_TABLE_SIZE {
                        let feature = format!("a table of over {MAX_TABLE_SIZE} functions");
                        return Err(ModuleError::Unsupported(feature));
                    }
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    self.initial_memory = PAGE.saturating_mul(memory?.initial as usize);
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    self.globals.push(global?.ty.mutable);
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    self.exports.push(export.map(|export| (export.name, export.kind))?);
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    self.record_data_segment(segment?)?;
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            // It would run whenever the agent is restored.
            Payload::StartSection { .. } => {
                return Err(ModuleError::Unsupported("a start section".into()));
            }
            _ => {}
        }
        Ok(())
    }

    fn record_data_segment(&mut self, segment: wasmparser::Data<'a>) -> Result<(), ModuleError> {
        let DataKind::Active { offset_expr, .. } = segment.kind else { return Ok(()) };
        let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
            return Err(ModuleError::Unsupported("data at a computed address".into()));
        };
        let offset = value.cast_unsigned() as usize;
        if offset.saturating_add(segment.data.len()) > self.initial_memory {
            return Err(ModuleError::from_damage("its data lies outside its memory"));
        }
        self.data.push((offset, segment.data));
        Ok(())
    }

    fn resolve_import(&self, import: wasmparser::Import) -> Result<&'static Import, ModuleError> {
        let qualified_name = || format!("`{}.{}`", import.module, import.name);
        let (TypeRef::Func(index), Some(known)) =
            (import.ty, imports::find_import(import.module, import.name))
        else {
            return Err(ModuleError::UnknownImport(qualified_name()));
        };
        let type_code = |kind: &ValType| match kind {
            ValType::I32 => 'i',
            ValType::I64 => 'I',
            _ => '?',
        };
        let ty = &self.types[index as usize];
        let (params, results) =
            (ty.params().iter().map(type_code), ty.results().iter().map(type_code));
        match params.chain(['>']).chain(results).eq(known.signature.chars()) {
            true => Ok(known),
            false => Err(ModuleError::MistypedImport(qualified_name())),
        }
    }
}

fn check_code(code: &[u8], features: WasmFeatures) -> Result<(), ModuleError> {
    if !code.starts_with(MAGIC) {
        return Err(ModuleError::NotWasm);
    }
    if code.len() > MAX_MODULE_BYTES {
        return Err(ModuleError::TooLarge);
    }
    if Parser::is_component(code) {
        return Err(ModuleError::Unsupported("the component model of WASI preview 2".into()));
    }
    validate_module(code, features).map_err(|error| {
        match validate_module(code, WasmFeatures::all()) {
            Err(damage) => damage.into(),
            Ok(()) => ModuleError::Unsupported(error.message().into()),
        }
    })
}

/// Validates one function at a time, so that the meter can check its limits in between.
fn validate_module(code: &[u8], features: WasmFeatures) -> Result<(), BinaryReaderError> {
    let (mut validator, mut parser) = (Validator::new_with_features(features), Parser::new(0));
    let mut allocations = Default::default();
    parser.set_features(features);
    for payload in parser.parse_all(code) {
        if let ValidPayload::Func(function, body) = validator.payload(&payload?)? {
            let mut function = function.into_validator(allocations);
            function.validate(&body)?;
            meter::work(body.range().len() + function.len_locals() as usize);
            allocations = function.into_allocations();
        }
    }
    Ok(())
}
