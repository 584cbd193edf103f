//! CEL selectors over devices, with their verdicts remembered for each slice.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::cel::{self, Program, Value};
use crate::cluster::{Cached, Nodes, ResourceSlice};
use crate::model::devices::{Attribute, Device, QualifiedName};
use crate::model::{Quantity, Sym};

const MAX_SELECTORS: usize = 256;
const MAX_SIGHTS: usize = 1024;
const FIELDS: [&str; 4] = [
    "driver",
    "attributes",
    "capacity",
    "allowMultipleAllocations",
];
/// For one pod, in CEL's units of cost, for the selectors whose verdicts are not remembered yet.
pub const SELECTOR_BUDGET: u64 = 2_000_000;
/// What one run is charged beside its own cost.
const COST_OF_A_RUN: u64 = 50;

/// What selectors say of the devices of one slice. A device in no set does not match.
#[derive(Clone, Copy, Default)]
pub struct Verdicts {
    pub matching: u128,
    pub failing: u128,
    /// nodesift cannot tell.
    pub unknown: u128,
}

impl Verdicts {
    fn all_of(slice: &ResourceSlice) -> Self {
        let unused = u128::BITS - slice.spec.devices.len() as u32;
        Self {
            matching: u128::MAX.checked_shr(unused).unwrap_or(0),
            ..Self::default()
        }
    }

    /// What a list of selectors says. New runs are paid from `budget`.
    pub fn of(selectors: &[Arc<DeviceSelector>], slice: &ResourceSlice, budget: &mut u64) -> Self {
        let judge = |so_far: Self, selector: &Arc<DeviceSelector>| match so_far.matching {
            0 => so_far,
            _ => so_far.and(selector.judge(slice, budget)),
        };
        selectors.iter().fold(Self::all_of(slice), judge)
    }

    /// A later selector is asked only about the devices that still match.
    fn and(self, later: Self) -> Self {
        Self {
            matching: self.matching & later.matching,
            failing: self.failing | self.matching & later.failing,
            unknown: self.unknown | self.matching & later.unknown,
        }
    }
}

/// The selectors in use, compiled.
#[derive(Default)]
pub struct DeviceSelectors(Cached<HashMap<Sym, Arc<DeviceSelector>>>);

impl DeviceSelectors {
    pub fn get(&self, nodes: &Nodes, expression: &Sym) -> Arc<DeviceSelector> {
        self.0.with(nodes, |known| {
            if known.len() >= MAX_SELECTORS && !known.contains_key(expression) {
                known.clear();
            }
            let compile = || Arc::new(DeviceSelector::new(expression));
            (known.entry(expression.clone()).or_insert_with(compile)).clone()
        })
    }
}

pub struct DeviceSelector {
    pub expression: Sym,
    /// The API server has compiled it, so one that does not compile here needs something newer.
    program: Option<Program>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By slot, with the stamp of the slice that was judged.
    slices: Vec<(u64, Verdicts)>,
    sights: HashMap<Sight, Result<bool, cel::Error>>,
}

/// As much of a device as one selector reads. Most devices look alike in that.
#[derive(PartialEq, Eq, Hash)]
struct Sight {
    driver: Sym,
    is_shareable: bool,
    attributes: Vec<(QualifiedName, Attribute)>,
    capacity: Vec<(QualifiedName, Quantity)>,
}

impl DeviceSelector {
    fn new(expression: &Sym) -> Self {
        let is_known = |path: &cel::Path| path.get(1).is_none_or(|it| FIELDS.contains(&&**it));
        let program = Program::compile(expression, &["device"]).ok();
        Self {
            expression: expression.clone(),
            program: program.filter(|program| program.reads().iter().all(is_known)),
            memory: Mutex::default(),
        }
    }

    /// New runs are paid from `budget`. Without any left, the verdict is unknown for now.
    fn judge(&self, slice: &ResourceSlice, budget: &mut u64) -> Verdicts {
        let unknown = || Verdicts {
            unknown: Verdicts::all_of(slice).matching,
            ..Verdicts::default()
        };
        let Some(program) = &self.program else {
            return unknown();
        };
        let mut memory = self.memory.lock();
        match memory.slices.get(slice.slot) {
            Some((stamp, verdicts)) if *stamp == slice.stamp => return *verdicts,
            Some(_) => {}
            None => memory.slices.resize(slice.slot + 1, Default::default()),
        }
        if memory.sights.len() >= MAX_SIGHTS {
            memory.sights.clear();
        }
        let mut verdicts = Verdicts::default();
        for (index, device) in slice.spec.devices.iter().enumerate() {
            let sight = Sight::new(program, &slice.spec.pool.driver, device);
            if *budget == 0 && !memory.sights.contains_key(&sight) {
                return unknown();
            }
            let result = memory.sights.entry(sight).or_insert_with_key(|sight| {
                let (result, cost) = cel::with_cost(|| sight.test(program));
                *budget = budget.saturating_sub(COST_OF_A_RUN + cost);
                result
            });
            match result {
                Ok(matches) => verdicts.matching |= u128::from(*matches) << index,
                Err(cel::Error::Invalid(_)) => verdicts.failing |= 1 << index,
                Err(cel::Error::Unsupported(_)) => verdicts.unknown |= 1 << index,
            }
        }
        memory.slices[slice.slot] = (slice.stamp, verdicts);
        verdicts
    }

    /// Why it fails on a device, if it does.
    pub fn error(&self, slice: &ResourceSlice, device: &Device) -> Option<cel::Error> {
        let program = self.program.as_ref()?;
        let sight = Sight::new(program, &slice.spec.pool.driver, device);
        sight.test(program).err()
    }
}

impl Sight {
    fn new(program: &Program, driver: &Sym, device: &Device) -> Self {
        let is_read = |field: &str, QualifiedName { domain, name }: &QualifiedName| {
            let place = ["device", field, domain, name];
            let leads_there = |path: &cel::Path| path.iter().zip(place).all(|(a, b)| a == b);
            program.reads().iter().any(leads_there)
        };
        let attributes = (device.attributes.iter()).filter(|(name, _)| is_read("attributes", name));
        let capacity = (device.capacity.iter()).filter(|it| is_read("capacity", &it.name));
        Self {
            driver: driver.clone(),
            is_shareable: device.is_shareable,
            attributes: attributes.cloned().collect(),
            capacity: capacity.map(|it| (it.name.clone(), it.value)).collect(),
        }
    }

    fn test(&self, program: &Program) -> Result<bool, cel::Error> {
        let attributes = by_domain(&self.attributes, |attribute| match attribute {
            Attribute::Int(number) => Some((*number).into()),
            Attribute::Bool(flag) => Some((*flag).into()),
            Attribute::Text(text) => Some(text.as_str().into()),
            Attribute::Version(version) => Value::semver(version),
        })?;
        let capacity = by_domain(&self.capacity, |amount| Some((*amount).into()))?;
        let fields = [
            self.driver.as_str().into(),
            attributes,
            capacity,
            self.is_shareable.into(),
        ];
        program.test(&[("device", &Value::map(FIELDS.into_iter().zip(fields)))])
    }
}

fn by_domain<T>(
    entries: &[(QualifiedName, T)],
    convert: impl Fn(&T) -> Option<Value>,
) -> Result<Value, cel::Error> {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for (QualifiedName { domain, name }, value) in entries {
        let unreadable = || cel::Error::Unsupported(format!("cannot read {domain}/{name}"));
        let entry = (name.as_str(), convert(value).ok_or_else(unreadable)?);
        domains.entry(domain.as_str()).or_default().push(entry);
    }
    let maps = (domains.into_iter()).map(|(domain, entries)| (domain, Value::map(entries)));
    Ok(Value::map_of_maps(maps))
}
