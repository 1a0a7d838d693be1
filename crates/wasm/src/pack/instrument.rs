//! Prepares a module for asyncify, which can save a stack only during a call to an import.
//!
//! - Each loop and recursive function checks a flag and calls `pause` if it is set, so that a
//!   CPU-bound agent can be captured.
//! - `memory.grow` becomes an import call, so that memory is metered before it is allocated.
//! - C stack overflow traps, if the module declares the stack's limit.
//! - Mutable globals are exported, and the memory is enlarged to hold any stack.

use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, ExportKind, ExportSection, Function,
    GlobalSection, GlobalType, ImportSection, MemArg, MemoryType, Module, SectionId, TypeSection,
    ValType,
};
use wasmparser::{FunctionBody, Operator, Parser};

use crate::check::{ModuleError, ModuleSummary, PAGE};
use crate::imports::{GROW, PAUSE, RUNTIME};
use crate::machine::{STACK_BYTES, STOP_FLAG, format_global_name};

type Result<T = ()> = std::result::Result<T, reencode::Error>;

/// `pause` and `grow`, which go after the module's own imports.
const ADDED_IMPORTS: u32 = 2;
/// Begins a record from `wayfare.h`, in which the end of the data and the start of the heap follow.
const LAYOUT_MARKER: &[u8] = b"wayfare:layout:\0";
/// The maximum padding between the data and the heap when the stack is not between them.
const MAX_PADDING: u32 = 16;
/// The linker's first global.
const STACK_POINTER: u32 = 0;

pub(super) fn instrument_module(
    code: &[u8],
    outline: &ModuleSummary,
) -> std::result::Result<Vec<u8>, ModuleError> {
    let mut rewriter = Rewriter {
        outline,
        may_recurse: find_recursive_functions(outline)?.into_iter(),
        pause: outline.imports.len() as u32,
        flag: outline.globals.len() as u32,
        stack_limit: find_stack_limit(outline),
        has_imports: false,
        has_globals: false,
    };
    let mut module = Module::new();
    rewriter
        .parse_core_module(&mut module, Parser::new(0), code)
        .map_err(ModuleError::from_damage)?;
    Ok(module.finish())
}

/// Returns the lowest address of the C stack, if there is data below it.
fn find_stack_limit(outline: &ModuleSummary) -> Option<u32> {
    let mut windows =
        outline.data.iter().flat_map(|(_, bytes)| bytes.windows(LAYOUT_MARKER.len() + 8));
    let (words, _) = windows.find_map(|it| it.strip_prefix(LAYOUT_MARKER))?.as_chunks();
    let [data_end, heap_base] = [0, 1].map(|index| u32::from_le_bytes(words[index]));
    (heap_base.checked_sub(data_end)? > MAX_PADDING).then_some(data_end)
}

/// Returns, for each function, whether it may reach a call cycle, by repeatedly removing leaves
/// from the call graph. Also rejects instructions whose effects an image cannot store.
fn find_recursive_functions(
    outline: &ModuleSummary,
) -> std::result::Result<Vec<bool>, ModuleError> {
    let mut unresolved_calls = vec![0_usize; outline.bodies.len()];
    let mut callers = vec![Vec::new(); outline.bodies.len()];
    for (caller, body) in outline.bodies.iter().enumerate() {
        for operator in body.get_operators_reader()? {
            match operator? {
                Operator::Call { function_index: index } => {
                    if let Some(callee) = (index as usize).checked_sub(outline.imports.len()) {
                        unresolved_calls[caller] += 1;
                        callers[callee].push(caller);
                    }
                }
                Operator::CallIndirect { .. } => unresolved_calls[caller] += 1,
                Operator::DataDrop { .. }
                | Operator::ElemDrop { .. }
                | Operator::TableInit { .. }
                | Operator::TableCopy { .. } => {
                    let feature = "changes to tables and segments, as for threads";
                    return Err(ModuleError::Unsupported(feature.into()));
                }
                _ => {}
            }
        }
    }
    let mut leaves: Vec<_> =
        (0..callers.len()).filter(|&index| unresolved_calls[index] == 0).collect();
    while let Some(leaf) = leaves.pop() {
        for &caller in &callers[leaf] {
            unresolved_calls[caller] -= 1;
            if unresolved_calls[caller] == 0 {
                leaves.push(caller);
            }
        }
    }
    Ok(unresolved_calls.into_iter().map(|open| open > 0).collect())
}

struct Rewriter<'a> {
    outline: &'a ModuleSummary<'a>,
    may_recurse: std::vec::IntoIter<bool>,
    /// The index of `pause`. That of `grow` is the next.
    pause: u32,
    /// The index of the global that requests a pause.
    flag: u32,
    stack_limit: Option<u32>,
    has_imports: bool,
    has_globals: bool,
}

/// A block of the original code that is still open.
struct Label {
    /// How many blocks of the new code enclose its body.
    height: u32,
    is_loop: bool,
}

impl Rewriter<'_> {
    fn add_imports(&mut self, imports: &mut ImportSection) {
        let first_type = self.outline.types.len() as u32;
        imports.import(RUNTIME, PAUSE, EntityType::Function(first_type));
        imports.import(RUNTIME, GROW, EntityType::Function(first_type + 1));
        self.has_imports = true;
    }

    fn add_flag(&mut self, globals: &mut GlobalSection) {
        let ty = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
        globals.global(ty, &ConstExpr::i32_const(0));
        self.has_globals = true;
    }

    /// Asyncify slows down all code around a call, so the call to `pause` goes outside the loop:
    ///
    /// ```text
    /// block $done
    ///   loop $again
    ///     block $asked
    ///       loop  (br_if $asked flag) BODY  end
    ///       br $done
    ///     end
    ///     call pause, br $again
    /// ```
    fn open_loop(&self, out: &mut Function, ty: BlockType) {
        let mut out = out.instructions();
        out.block(ty).loop_(BlockType::Empty).block(BlockType::Empty);
        out.loop_(ty).global_get(self.flag).br_if(1);
    }

    fn close_loop(&self, out: &mut Function) {
        out.instructions().end().br(2).end().call(self.pause).br(0).end().unreachable().end();
    }

    /// The store is out of bounds, which is also how a stack at the bottom of memory overflows.
    fn check_stack(&self, out: &mut Function) {
        let Some(floor) = self.stack_limit else { return };
        let mut out = out.instructions();
        out.global_get(STACK_POINTER)
            .i32_const(floor.cast_signed())
            .i32_lt_u()
            .if_(BlockType::Empty);
        out.i32_const(-1)
            .i32_const(0)
            .i32_store(MemArg { offset: 0, align: 0, memory_index: 0 })
            .end();
    }

    fn rewrite_body(&mut self, body: &FunctionBody, out: &mut Function) -> Result {
        let mut labels = vec![Label { height: 0, is_loop: false }];
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            let height = labels.last().map_or(0, |label| label.height);
            let depth = |old: u32| height - labels[labels.len() - 1 - old as usize].height;
            match operator {
                Operator::Loop { blockty } => {
                    let ty = self.block_type(blockty)?;
                    self.open_loop(out, ty);
                    labels.push(Label { height: height + 4, is_loop: true });
                }
                Operator::Block { .. } | Operator::If { .. } => {
                    out.instruction(&self.instruction(operator)?);
                    labels.push(Label { height: height + 1, is_loop: false });
                }
                Operator::End => match labels.pop() {
                    Some(Label { is_loop: true, .. }) => self.close_loop(out),
                    _ => _ = out.instructions().end(),
                },
                Operator::Br { relative_depth } => _ = out.instructions().br(depth(relative_depth)),
                Operator::BrIf { relative_depth } => {
                    out.instructions().br_if(depth(relative_depth));
                }
                Operator::BrTable { targets } => {
                    let depths = targets.targets().map(|target| Ok(depth(target?)));
                    let depths = depths.collect::<Result<Vec<_>>>()?;
                    out.instructions().br_table(depths, depth(targets.default()));
                }
                Operator::GlobalSet { global_index: STACK_POINTER } => {
                    out.instructions().global_set(STACK_POINTER);
                    self.check_stack(out);
                }
                Operator::MemoryGrow { .. } => _ = out.instructions().call(self.pause + 1),
                _ => _ = out.instruction(&self.instruction(operator)?),
            }
        }
        Ok(())
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> u32 {
        if index < self.pause { index } else { index + ADDED_IMPORTS }
    }

    fn memory_type(&mut self, ty: wasmparser::MemoryType) -> MemoryType {
        let minimum = ty.initial.max((STACK_BYTES / PAGE) as u64);
        let maximum = ty.maximum.map(|maximum| maximum.max(minimum));
        MemoryType { minimum, maximum, ..utils::memory_type(self, ty) }
    }

    fn parse_type_section(
        &mut self,
        types: &mut TypeSection,
        section: wasmparser::TypeSectionReader,
    ) -> Result {
        utils::parse_type_section(self, types, section)?;
        types.ty().function([], []);
        types.ty().function([ValType::I32], [ValType::I32]);
        Ok(())
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: wasmparser::ImportSectionReader,
    ) -> Result {
        utils::parse_import_section(self, imports, section).map(|()| self.add_imports(imports))
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        section: wasmparser::GlobalSectionReader,
    ) -> Result {
        utils::parse_global_section(self, globals, section).map(|()| self.add_flag(globals))
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: wasmparser::ExportSectionReader,
    ) -> Result {
        utils::parse_export_section(self, exports, section)?;
        exports.export(STOP_FLAG, ExportKind::Global, self.flag);
        let mutable = (0..).zip(&self.outline.globals).filter(|&(_, &is_mutable)| is_mutable);
        for (number, (index, _)) in mutable.enumerate() {
            exports.export(&format_global_name(number), ExportKind::Global, index);
        }
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody) -> Result {
        let mut out = self.new_function_with_parsed_locals(&body)?;
        if self.may_recurse.next() == Some(true) {
            out.instructions().global_get(self.flag).if_(BlockType::Empty).call(self.pause).end();
        }
        self.rewrite_body(&body, &mut out)?;
        code.function(&out);
        Ok(())
    }

    /// Drops custom sections, since names and debug information would no longer match the code.
    fn parse_custom_section(
        &mut self,
        _: &mut Module,
        _: wasmparser::CustomSectionReader,
    ) -> Result {
        Ok(())
    }

    /// Adds the sections that the module lacks. Every module has functions and exports.
    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        _: Option<SectionId>,
        next: Option<SectionId>,
    ) -> Result {
        match next {
            Some(SectionId::Function) if !self.has_imports => {
                let mut imports = ImportSection::new();
                self.add_imports(&mut imports);
                module.section(&imports);
            }
            Some(SectionId::Export) if !self.has_globals => {
                let mut globals = GlobalSection::new();
                self.add_flag(&mut globals);
                module.section(&globals);
            }
            _ => {}
        }
        Ok(())
    }
}
