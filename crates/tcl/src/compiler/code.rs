//! The instruction set, and the side tables of compiled code.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use super::frameless::CallScore;
use super::{Target, guards};
use crate::commands::loops::Phase;
use crate::commands::string::Class;
use crate::interp::builtin::{Builtin, ConsumingFn, PureFn};
use crate::interp::command::CommandId;
use crate::interp::namespace::NamespaceId;
use crate::interp::storage::{Var, WeakVar};
use crate::math::{BinaryOp, UnaryOp};
use crate::syntax::Script;
use crate::value::{Table, Value};
use crate::vm::{Inlining, Origin};

/// An instruction either completes, or changes nothing and bails out to the walker.
///
/// An instruction clears the temporaries that it uses, so that they do not keep a list shared. `to`
/// may be a variable or a temporary. A `site` is an index into a table of the [`Code`].
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub(super) enum Instruction {
    /// Pauses if the fuel is exhausted, and otherwise consumes `fuel` plus the meter's pending
    /// fuel. Every loop and unit has one.
    Tick { fuel: u32 },
    Move { to: Operand, from: Operand },
    /// Like `Move`, without clearing a temporary.
    Copy { to: Operand, from: Operand },
    Element { to: Operand, array: Operand, index: Operand },
    Exists { to: Operand, variable: Operand, index: Operand },
    /// `long` is set if the constant parts alone exceed the size of a short string.
    Concat { long: bool, to: Operand, parts: List },

    Add { to: Operand, left: Operand, right: Operand },
    Subtract { to: Operand, left: Operand, right: Operand },
    Multiply { to: Operand, left: Operand, right: Operand },
    AddConstant { to: Operand, left: Operand, right: i32 },
    Binary { op: BinaryOp, to: Operand, left: Operand, right: Operand },
    BinaryBy { op: BinaryOp, to: Operand, left: Operand, right: i32 },
    Unary { op: UnaryOp, to: Operand, from: Operand },
    Truth { to: Operand, from: Operand },
    Canonical { to: Operand, from: Operand },
    ListIndex { to: Operand, list: Operand, index: Operand },
    ListLength { to: Operand, list: Operand },
    Query { query: Query, to: Operand, subject: Operand, key: Operand },
    Classify { class: Class, to: Operand, from: Operand },
    CheckList { list: Operand },
    /// Calls a built-in that depends on its arguments alone.
    Pure { to: Operand, site: u32 },
    /// Like `Pure`, for a built-in that may reuse its first argument.
    CallConsuming { to: Operand, site: u32 },

    Increment { variable: Operand, amount: Operand },
    ListSet { variable: Operand, index: Operand, item: Operand },
    Assign { list: Operand, variables: List },
    /// Changes a variable or an element in place.
    Update { to: Operand, site: u32 },
    /// Like `Update`, with one argument and no result.
    UpdateBy { change: UpdateKind, variable: Operand, index: Operand, argument: Operand },
    /// Fast path of `global` and `variable`, using the cache that `RememberLinks` fills. Jumps on
    /// success.
    Link { site: u32, target: u32 },
    RememberLinks { site: u32 },
    /// Fast path of `upvar`. Each pair is a name and a local. Jumps on success.
    LinkUp { level: Level, pairs: List, target: u32 },
    /// Fast path of `namespace upvar`. `words` is the namespace followed by the pairs.
    LinkFrom { words: List, target: u32 },
    /// Fast path of `variable` with a computed name.
    Declare { name: Operand, target: u32 },
    /// Fast path of `set` with a computed name and no value.
    Fetch { to: Operand, name: Operand, target: u32 },

    Jump { target: u32 },
    /// Jumps if the boolean value of `test` equals `when`.
    Branch { when: bool, test: Operand, target: u32 },
    /// Jumps if the ordering of `left` and `right` is in `orders`.
    Compare { orders: OrderingSet, left: Operand, right: Operand, target: u32 },
    CompareWith { orders: OrderingSet, left: Operand, right: i32, target: u32 },
    /// Jumps if the string equality of `left` and `right` equals `when`.
    CompareText { when: bool, left: Operand, right: Operand, target: u32 },
    /// Jumps to the first arm that the subject matches, if there is one.
    Switch { subject: Operand, site: u32 },
    /// Sets the variables of a collection loop and jumps to its body, unless the collection is
    /// exhausted.
    Iterate { site: u32, target: u32 },
    /// Like `Iterate`, for one variable and one list. The temporary `counter` counts iterations.
    Next { counter: u16, variable: Operand, list: Operand, target: u32 },
    Collect { list: Operand, item: Operand },
    /// Begins a script of `catch` or `try`.
    Guard { is_try: bool },

    Call { to: Operand, site: u32 },
    /// Ends the unit with a result.
    End { result: Operand },
    Return { result: Operand },
    /// Ends the unit with `break`, or else with `continue`.
    Escape { breaks: bool },
    Bailout,
}

/// A temporary, a constant or a variable: one bit for its [`Bank`], and an index above those bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Operand(u32);

/// The kind of an operand. Testing a bit is faster than matching a number, which would use a jump
/// table.
#[derive(Clone, Copy)]
pub(super) enum Bank {
    Local = 1,
    Temporary = 2,
    Constant = 4,
    /// A variable of a namespace.
    Named = 8,
}

impl Operand {
    /// No operand, or an unused result. It reads as the empty string, which is constant 0.
    pub const NONE: Self = Self::new(Bank::Constant, 0);

    pub const fn new(bank: Bank, index: usize) -> Self {
        Self((index as u32) << 4 | bank as u32)
    }

    #[inline(always)]
    pub fn is(self, bank: Bank) -> bool {
        self.0 & bank as u32 != 0
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> 4) as usize
    }

    pub fn is_variable(self) -> bool {
        self.is(Bank::Local) || self.is(Bank::Named)
    }
}

/// The levels of `upvar` that every procedure has: `1`, `0` and `#0`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Level {
    Caller,
    Own,
    Global,
}

/// A range of [`Code::operands`].
#[derive(Clone, Copy, Debug)]
pub(super) struct List {
    pub start: u32,
    pub end: u32,
}

/// A set of the four results of a comparison: less, equal, greater and unordered.
#[derive(Clone, Copy, Debug)]
pub(super) struct OrderingSet(u8);

impl OrderingSet {
    /// Returns the orderings for which `op` evaluates to `expected`.
    pub fn from_operator(op: BinaryOp, expected: bool) -> Self {
        let all = [Some(Ordering::Less), Some(Ordering::Equal), Some(Ordering::Greater), None];
        Self(
            all.into_iter()
                .filter(|&order| op.accepts_ordering(order) == expected)
                .map(Self::to_bit)
                .sum(),
        )
    }

    #[inline(always)]
    fn to_bit(order: Option<Ordering>) -> u8 {
        1 << order.map_or(3, |order| order as i8 + 1)
    }

    #[inline(always)]
    pub fn contains(self, order: Option<Ordering>) -> bool {
        self.0 & Self::to_bit(order) != 0
    }
}

/// A compiled script, or a compiled loop.
#[derive(Default)]
pub(crate) struct Code {
    pub(super) target: Target,
    /// For a loop compiled as its own unit, its arguments before the body. Otherwise empty.
    pub(super) loop_head: Vec<Value>,
    pub(super) instructions: Vec<Instruction>,
    /// One for each instruction: the state just before it.
    pub(super) points: Vec<Point>,
    pub(super) contexts: Vec<Context>,
    pub(super) saved: Vec<Saved>,
    pub(crate) temporaries: usize,
    pub(crate) locals: usize,
    pub(super) constants: Vec<Value>,
    pub(super) operands: Vec<Operand>,
    pub(super) named: Vec<Named>,
    pub(super) calls: Vec<CallSite>,
    pub(super) pure_calls: Vec<(PureFn, List)>,
    pub(super) consuming_calls: Vec<(ConsumingFn, List)>,
    pub(super) links: Vec<LinkSite>,
    pub(super) updates: Vec<UpdateSite>,
    pub(super) iterations: Vec<Iteration>,
    pub(super) switches: Vec<Arms>,
    pub(super) guards: guards::GuardStats,
    /// Set when this code must be recompiled.
    pub(super) is_invalidated: Cell<bool>,
}

impl Code {
    #[inline]
    pub(super) fn get_operands(&self, list: List) -> &[Operand] {
        &self.operands[list.start as usize..list.end as usize]
    }
}

/// A cache key: the variable epoch and the namespace of the lookup.
pub(super) type Lookup = (u64, NamespaceId);

/// The namespace variable that a name resolved to for one [`Lookup`].
#[derive(Default)]
pub(super) struct VariableCache(RefCell<(Lookup, WeakVar)>);

impl VariableCache {
    #[inline]
    pub fn get(&self, lookup: Lookup) -> Option<Var> {
        let (cached_lookup, var) = &*self.0.borrow();
        if *cached_lookup == lookup { var.upgrade() } else { None }
    }

    pub fn set(&self, lookup: Lookup, var: &Var) {
        self.0.replace((lookup, var.downgrade()));
    }
}

#[derive(Default)]
pub(super) struct Named {
    pub name: Value,
    pub cache: VariableCache,
    /// Set before an `Exists` is retried, if the variable does not exist.
    pub is_missing: Cell<bool>,
}

pub(super) struct LinkSite {
    /// Whether the command is `variable`.
    pub declares: bool,
    pub links: Vec<(Operand, VariableCache)>,
}

pub(super) struct CallSite {
    pub words: Box<[Operand]>,
    /// For each word, whether it has `{*}`. Empty if none has.
    pub expands: Vec<bool>,
    pub callee: Callee,
    pub score: CallScore,
    /// The state while the call is in progress.
    pub waiting: Point,
}

pub(super) enum Callee {
    /// The built-in, and the number of words in its name.
    Builtin(&'static Builtin, usize),
    /// A constant name, with the epoch, namespace and result of its last lookup.
    Named(Cell<(u64, NamespaceId, CommandId)>),
    Computed,
    /// `tailcall`, where nothing could catch its `return`.
    Tail,
}

/// The built-ins that are common enough to read their one or two arguments in place.
#[derive(Clone, Copy, Debug)]
pub(super) enum Query {
    StringLength,
    StringIndex,
    DictGet,
    DictExists,
}

pub(super) struct UpdateSite {
    pub change: UpdateKind,
    pub variable: Operand,
    /// [`Operand::NONE`] for a scalar.
    pub index: Operand,
    pub args: List,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum UpdateKind {
    Set,
    Increment,
    Append,
    ListAppend,
    ListSet,
    DictSet,
    DictUnset,
    DictIncrement,
    DictAppend,
    DictListAppend,
}

pub(super) struct Iteration {
    /// Each list, with the variables that are assigned from it.
    pub lists: Vec<(Vec<Operand>, Operand)>,
    /// The temporary that counts iterations.
    pub started: Operand,
    /// For a dictionary, the temporary that has the position of its next entry.
    pub cursor: Option<Operand>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traversal {
    /// `foreach`
    Elements,
    /// `lmap`
    Mapping,
    /// `dict for`
    Entries,
}

/// The patterns of a `switch`, each with its jump target.
pub(super) enum Arms {
    Exact(Table<u32>),
    Glob { nocase: bool, arms: Vec<(Value, u32)> },
}

/// A state of the walker.
#[derive(Clone)]
pub(super) struct Point {
    pub context: u32,
    /// A token of the context's script. `None` is between two iterations of a collection.
    pub position: Option<u32>,
    /// The values on the stack, as a range of [`Code::saved`].
    pub stack: Range<u32>,
}

/// The location of one value of the walker's stack.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Saved {
    /// A temporary or a constant.
    pub operand: Operand,
    /// If not [`Operand::NONE`], the value is `array(operand)`, not yet concatenated.
    pub array: Operand,
}

/// An inlined script, for which the walker would have a frame. Context 0 is the unit itself.
pub(super) struct Context {
    pub parent: u32,
    /// The token of the parent's script that invokes the command whose script this is.
    pub call: u32,
    pub continuation: Continuation,
    /// `None` in context 0, whose script is the frame's.
    pub script: Option<Rc<Script>>,
    pub origin: Origin,
    pub inlining: Inlining,
    /// The number of stack values that belong to the enclosing contexts and the continuation.
    pub base: usize,
}

/// The task that the walker would resume when a context ends.
#[derive(Clone)]
pub(super) enum Continuation {
    None,
    If {
        args: Rc<[Value]>,
        clause: usize,
    },
    Loop {
        args: Rc<[Value]>,
        phase: Phase,
    },
    /// The last `held` values before the context are the command's words (`skip` of them are its
    /// name), the iteration count, and the results of `lmap` or a dictionary's cursor.
    Iteration {
        held: usize,
        skip: usize,
        traversal: Traversal,
    },
    Catch {
        result_var: Option<Value>,
    },
    Try {
        args: Rc<[Value]>,
    },
    /// The last value before the context is the result of the body.
    Finally {
        args: Rc<[Value]>,
    },
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instruction_is_two_words() {
        assert_eq!(size_of::<super::Instruction>(), 16);
    }
}
