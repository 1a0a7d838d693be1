//! Call chains: every implementation that one call can reach, in order.
//!
//! Filters come first, then mixins, then the object's own method and those of its classes. An
//! implementation reachable by several paths takes its last position.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use wayfare_engine::meter;

use super::ancestry::Direction;
use super::{Implementation, Object, ObjectId, Objects, Owner, Side};
use crate::interp::{Interp, is_default};
use crate::value::{Table, Value};

/// An immutable call chain. An active call keeps its chain even if methods are redefined.
#[derive(Serialize, Deserialize)]
pub(super) struct Chain {
    pub purpose: Purpose,
    pub steps: Vec<Step>,
    /// Whether it was called by the object's own command, rather than by `my`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub public: bool,
    /// Whether it was called from inside a filter, and so has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unfiltered: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Purpose {
    Method,
    /// There is no method of the name that was called, so these are the `unknown` methods.
    Unknown,
    Constructor,
    Destructor,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub name: Value,
    pub declarer: Owner,
    pub implementation: Implementation,
    /// The owner that declared this step as a filter, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter_of: Option<Owner>,
    /// The variables that the declarer has declared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<Value>,
    #[serde(skip)]
    pub links: OnceCell<Links>,
}

pub(crate) struct Links {
    /// The number of slots that a scope needs for `links`.
    pub slots: usize,
    pub links: Vec<Link>,
}

/// Binds a declared variable into a method's scope without a lookup by name.
pub(crate) struct Link {
    pub name: Value,
    pub slot: usize,
    /// The variable's last position in an object's variable table. It rarely differs within a
    /// class.
    pub position: Cell<usize>,
}

/// The circumstances of a call, which its chain depends on.
#[derive(Clone, Copy)]
pub(super) struct Access {
    /// Whether only exported methods count.
    pub public: bool,
    pub unfiltered: bool,
}

impl Access {
    pub const PUBLIC: Self = Self { public: true, unfiltered: false };
    const INTERNAL: Self = Self { public: false, unfiltered: false };
}

#[derive(Clone, Default)]
pub(super) struct ChainCache {
    epoch: u64,
    /// By name, for each kind of [`Access`].
    methods: [Table<Rc<Chain>>; 4],
    /// The constructors and the destructors.
    lifecycle: [Option<Rc<Chain>>; 2],
    pub is_metaclass: Option<bool>,
}

impl ChainCache {
    /// Bounds the cache, since an `unknown` method can be called by any number of names.
    const MAX_ENTRIES: usize = 4096;

    #[inline]
    fn sync_epoch(&mut self, epoch: u64) -> &mut Self {
        if self.epoch != epoch {
            self.reset(epoch);
        }
        self
    }

    #[cold]
    fn reset(&mut self, epoch: u64) {
        *self = Self { epoch, ..Self::default() };
    }

    #[inline]
    fn get_table_mut(&mut self, access: Access) -> &mut Table<Rc<Chain>> {
        &mut self.methods[usize::from(access.public) + 2 * usize::from(access.unfiltered)]
    }
}

impl Purpose {
    /// Returns the term for the implementation in error messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Method | Self::Unknown => "method",
            Self::Constructor => "constructor",
            Self::Destructor => "destructor",
        }
    }
}

impl Objects {
    /// Returns the chain cache of object `id`: its class's, unless it has its own members.
    #[inline]
    fn get_chain_cache(&mut self, id: ObjectId) -> Option<&mut ChainCache> {
        match self.all.get(id)? {
            Object { own: None, class, .. } => self.get_class_cache(*class),
            _ => Some(self.all[id].own.as_mut()?.chains.sync_epoch(self.epoch)),
        }
    }

    #[inline]
    pub(super) fn get_class_cache(&mut self, class: ObjectId) -> Option<&mut ChainCache> {
        Some(self.all.get_mut(class)?.as_class.as_mut()?.members.chains.sync_epoch(self.epoch))
    }

    /// Returns the cached chain for a call of `name` from outside any filter.
    #[inline(always)]
    pub(super) fn find_cached_chain<'a>(
        &'a self,
        object: &'a Object,
        name: &Value,
        public: bool,
    ) -> Option<&'a Rc<Chain>> {
        let members =
            object.own.as_deref().or_else(|| Some(&self.get_class(object.class)?.members))?;
        let ChainCache { epoch, methods, .. } = &members.chains;
        methods[usize::from(public)].find(name).filter(|_| *epoch == self.epoch)
    }

    /// Returns the chain for a call of method `name` on object `id`.
    pub(super) fn get_method_chain(
        &mut self,
        id: ObjectId,
        name: &Value,
        access: Access,
    ) -> Rc<Chain> {
        match self.get_chain_cache(id).and_then(|cache| cache.get_table_mut(access).find(name)) {
            Some(chain) => chain.clone(),
            None => self.build_and_cache_chain(id, name, access),
        }
    }

    #[cold]
    fn build_and_cache_chain(&mut self, id: ObjectId, name: &Value, access: Access) -> Rc<Chain> {
        let chain = Rc::new(self.build_chain(Side::Object.to_owner(id), Some(name), access));
        if let Some(table) = self.get_chain_cache(id).map(|cache| cache.get_table_mut(access)) {
            if table.len() >= ChainCache::MAX_ENTRIES {
                *table = Table::new();
            }
            table.insert(name.clone(), chain.clone());
        }
        chain
    }

    /// Returns the constructor or destructor chain of object `id`, if it has one.
    pub(super) fn get_lifecycle_chain(
        &mut self,
        id: ObjectId,
        purpose: Purpose,
    ) -> Option<Rc<Chain>> {
        let index = usize::from(purpose == Purpose::Destructor);
        let chain = self.get_chain_cache(id)?.lifecycle[index].clone().unwrap_or_else(|| {
            let name = Value::from(format!("<{}>", purpose.as_str()));
            let steps =
                self.collect_steps(Side::Object.to_owner(id), &name, Access::INTERNAL, |owner| {
                    let class = self.get_class(owner.id).filter(|_| owner.side == Side::Class)?;
                    [&class.constructor, &class.destructor][index].as_ref()
                });
            Rc::new(Chain { purpose, steps, public: false, unfiltered: false })
        });
        self.get_chain_cache(id)?.lifecycle[index].get_or_insert_with(|| chain.clone());
        Some(chain).filter(|chain| !chain.steps.is_empty())
    }

    /// Builds the chain for `start`: an object, or a plain instance of a class. The chain is empty
    /// if neither `name` nor an `unknown` method exists.
    pub(super) fn build_chain(&self, start: Owner, name: Option<&Value>, access: Access) -> Chain {
        let found =
            name.map(|name| self.collect_method_steps(start, name, access)).unwrap_or_default();
        let (purpose, methods) = match found.is_empty() {
            true => (
                Purpose::Unknown,
                self.collect_method_steps(start, &"unknown".into(), Access::INTERNAL),
            ),
            false => (Purpose::Method, found),
        };
        let is_filtered = !access.unfiltered && name.is_some() && !methods.is_empty();
        let mut steps = if is_filtered { self.collect_filter_steps(start) } else { Vec::new() };
        steps.extend(methods);
        Chain { purpose, steps, public: access.public, unfiltered: access.unfiltered }
    }

    fn collect_method_steps(&self, start: Owner, name: &Value, access: Access) -> Vec<Step> {
        self.collect_steps(start, name, access, |owner| {
            self.get_method(owner, name)?.implementation.as_ref()
        })
    }

    /// Returns a step for each owner for which `find` returns an implementation.
    fn collect_steps<'a>(
        &self,
        start: Owner,
        name: &Value,
        access: Access,
        find: impl Fn(Owner) -> Option<&'a Implementation>,
    ) -> Vec<Step> {
        let mut visits =
            self.traverse_hierarchy(start, Direction::Backward, access.public.then_some(name));
        visits.sort_by_key(|visit| visit.mixed_in);
        let mut seen = HashSet::default();
        let step = |declarer: Owner| {
            let implementation = find(declarer).filter(|_| seen.insert(declarer))?.clone();
            let variables = &self.get_members(declarer)?.variables;
            meter::reserve(size_of_val(&variables[..]));
            Some(Step {
                name: name.clone(),
                declarer,
                implementation,
                filter_of: None,
                variables: variables.clone(),
                links: OnceCell::new(),
            })
        };
        let mut steps: Vec<_> = visits.iter().map(|visit| visit.owner).filter_map(step).collect();
        steps.reverse();
        steps
    }

    fn collect_filter_steps(&self, start: Owner) -> Vec<Step> {
        let filters = self.collect_filters(start);
        let steps = filters.into_iter().flat_map(|(name, owner)| {
            let steps = self.collect_method_steps(start, &name, Access::INTERNAL);
            steps.into_iter().map(move |step| Step { filter_of: Some(owner), ..step })
        });
        steps.collect()
    }

    /// Returns the filter names in order, each with the owner that first declared it.
    fn collect_filters(&self, start: Owner) -> Table<Owner> {
        let mut visits = self.traverse_hierarchy(start, Direction::Forward, None);
        // What the class mixes in comes before the class, but not before the object.
        let own = visits.iter().position(|visit| visit.owner.side == Side::Object);
        visits[own.map_or(0, |own| own + 1)..].sort_by_key(|visit| !visit.mixed_in);
        let mut filters = Table::new();
        let mut named_by_class = Table::new();
        for owner in visits.iter().map(|visit| visit.owner) {
            for name in self.get_members(owner).iter().flat_map(|members| &members.filters) {
                meter::work(4);
                // Repeats among classes are ignored. Any other repeat moves the filter to the end.
                if owner.side == Side::Object || named_by_class.insert(name.clone(), ()).is_none() {
                    let first = filters.remove(&name.text()).unwrap_or(owner);
                    filters.insert(name.clone(), first);
                }
            }
        }
        filters
    }
}

impl Interp {
    /// Formats `chain` as `info object call` and `self call` report it.
    pub(super) fn describe_chain(&mut self, chain: &Chain) -> Value {
        let describe = |step: &Step| {
            let role = match (step.filter_of, chain.purpose) {
                (Some(_), _) => "filter",
                (None, Purpose::Unknown) => "unknown",
                (None, _) => "method",
            };
            let declarer = match step.declarer.side {
                Side::Class => self.get_object_name(step.declarer.id),
                Side::Object => "object".into(),
            };
            Value::list([
                role.into(),
                step.name.clone(),
                declarer,
                step.implementation.get_type_name(),
            ])
        };
        meter::work(chain.steps.len());
        Value::list(chain.steps.iter().map(describe))
    }
}

/// For `#[serde(with)]`. Each call that is under way has its own copy of its chain in an image.
pub(super) mod by_value {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Chain, Rc};

    pub fn serialize<S: Serializer>(chain: &Rc<Chain>, serializer: S) -> Result<S::Ok, S::Error> {
        Chain::serialize(chain, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rc<Chain>, D::Error> {
        Chain::deserialize(deserializer).map(Rc::new)
    }
}
