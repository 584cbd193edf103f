//! A limit on the work and memory of one run.
//!
//! The interpreter counts nothing, so the expression is rewritten: each value that is about to be
//! walked or copied first passes through a function that charges for its size.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelOptional, CelString, Kind};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};

use super::Error;
use super::check::{has_namespace, parts};
use super::library::Outcome;

const LIMIT: u64 = 1_000_000;
const BYTES_PER_UNIT: usize = 10;

/// `@linear(value, n)` charges the value's size, and `n` for each of its items.
pub const LINEAR: &str = "@linear";
pub const SQUARED: &str = "@squared";

/// Functions whose work or result grows with the product of their arguments' sizes.
const STEEP: [&str; 8] = [
    "distinct",
    "equivalent",
    "findAll",
    "format",
    "intersects",
    "join",
    "range",
    "replace",
];

/// Operators that neither walk nor copy their operands.
const FREE: [&str; 6] = [
    operators::CONDITIONAL,
    operators::INDEX,
    operators::LOGICAL_AND,
    operators::LOGICAL_NOT,
    operators::LOGICAL_OR,
    operators::NOT_STRICTLY_FALSE,
];

thread_local! {
    // The interpreter's functions are plain pointers, with nowhere else to keep a count.
    static SPENT: Cell<u64> = const { Cell::new(0) };
    static GAP: Cell<Option<String>> = const { Cell::new(None) };
}

pub fn limited<T>(run: impl FnOnce() -> Result<T, ExecutionError>) -> Result<T, Error> {
    SPENT.set(0);
    GAP.set(None);
    let result = run();
    // `||` and `exists` swallow errors, so the result does not tell.
    if SPENT.get() > LIMIT {
        // Kubernetes counts in other units, so it may be within its limit there.
        return Err(Error::Unsupported(format!(
            "it costs more than {LIMIT} steps, the limit for one node; use fewer or smaller loops"
        )));
    }
    // Had the gap been filled, it might have outweighed the error that came out.
    if let (Err(_), Some(gap)) = (&result, GAP.take()) {
        return Err(Error::Unsupported(gap));
    }
    Ok(result?)
}

/// What `run`, which runs one program, gave and what it cost.
pub fn with_cost<T>(run: impl FnOnce() -> T) -> (T, u64) {
    SPENT.set(0);
    (run(), SPENT.get().min(LIMIT))
}

/// For a function that cannot do what Kubernetes' own might.
pub fn gap(problem: String) -> ExecutionError {
    GAP.set(Some(problem));
    ExecutionError::InternalError(String::new())
}

pub fn charge(units: u64) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(units));
    if SPENT.get() > LIMIT {
        return Err(ExecutionError::InternalError(String::new()));
    }
    Ok(())
}

pub fn linear<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    charge(0)?;
    let each = args[1].downcast_ref::<CelInt>().map_or(0, |it| *it.inner());
    let items = args[0].as_sizer().map_or(0, |it| *it.size().inner());
    charge(size(args[0].as_ref()) + each.saturating_mul(items).unsigned_abs())?;
    Ok(args.swap_remove(0))
}

pub fn squared<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    charge(0)?;
    charge(size(args[0].as_ref()).saturating_pow(2))?;
    Ok(args.swap_remove(0))
}

fn size(value: &dyn Val) -> u64 {
    if let Some(text) = value.downcast_ref::<CelString>() {
        return 1 + (text.inner().len() / BYTES_PER_UNIT) as u64;
    }
    if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        return 1 + (bytes.inner().len() / BYTES_PER_UNIT) as u64;
    }
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return 1 + optional.inner().map_or(0, size);
    }
    let mut total = 1;
    if let Some(iterable) = value.as_iterable() {
        let map = value
            .as_indexer()
            .filter(|_| value.get_type().kind() == Kind::Map);
        let mut items = iterable.iter();
        while let Some(item) = items.next() {
            let entry = map.and_then(|map| map.get(item).ok());
            total += size(item) + entry.map_or(0, |entry| size(entry.as_ref()));
        }
    }
    total
}

pub fn meter(expression: &mut IdedExpr) {
    match &mut expression.expr {
        Expr::Select(select) => meter(&mut select.operand),
        Expr::Call(call) => {
            let has_namespace = has_namespace(call);
            let name = call.func_name.as_str();
            let receiver = call.target.as_deref_mut().filter(|_| !has_namespace);
            for operand in receiver.into_iter().chain(&mut call.args) {
                if STEEP.contains(&name) || (has_namespace && name == "contains") {
                    meter(operand);
                    wrap(operand, SQUARED, 0);
                } else if FREE.contains(&name) {
                    meter(operand);
                } else {
                    meter_copied(operand);
                }
            }
        }
        Expr::List(list) => list.elements.iter_mut().for_each(meter_copied),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    meter_copied(&mut entry.key);
                    meter_copied(&mut entry.value);
                }
            }
        }
        Expr::Comprehension(fold) => {
            let each = weight(&fold.loop_cond) + weight(&fold.loop_step);
            meter(&mut fold.iter_range);
            wrap(&mut fold.iter_range, LINEAR, each);
            meter_copied(&mut fold.accu_init);
            meter(&mut fold.loop_cond);
            meter(&mut fold.loop_step);
            meter_copied(&mut fold.result);
        }
        _ => {}
    }
}

fn meter_copied(expression: &mut IdedExpr) {
    meter(expression);
    // Literals are paid for by their parts, and accumulators by what went into them. Leaving
    // both bare also lets the interpreter see that `map` and `filter` only append.
    let is_paid = match &expression.expr {
        Expr::Literal(_) | Expr::List(_) | Expr::Map(_) => true,
        Expr::Ident(name) => name.starts_with('@'),
        _ => false,
    };
    if !is_paid {
        wrap(expression, LINEAR, 0);
    }
}

/// What one pass over an expression costs, whatever its values.
fn weight(expression: &IdedExpr) -> i64 {
    match &expression.expr {
        Expr::Literal(literal) => size(literal.to_val().as_ref()).cast_signed(),
        _ => 1 + parts(expression).into_iter().map(weight).sum::<i64>(),
    }
}

fn wrap(expression: &mut IdedExpr, function: &str, each: i64) {
    let id = expression.id;
    let each = IdedExpr {
        id,
        expr: Expr::Literal(LiteralValue::Int(each.into())),
    };
    let expr = Expr::Call(CallExpr {
        func_name: function.to_owned(),
        target: None,
        args: vec![std::mem::take(expression), each],
    });
    *expression = IdedExpr { id, expr };
}
