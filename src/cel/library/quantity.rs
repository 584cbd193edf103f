//! Kubernetes' quantity functions.

use cel::common::types::{CelDouble, CelInt, INT_TYPE, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};

use super::{Declared, Outcome, arg, boolean, comparisons, function, int, method, text};
use crate::cel::value::Amount;
use crate::model::Quantity;

pub fn declare(env: &mut Env) -> Declared {
    let own = Amount::cel_type();
    function(env, "quantity", &[&STRING_TYPE], |args| {
        let text = text(&args, 0)?;
        let value =
            (text.parse()).map_err(|error| ExecutionError::function_error("quantity", error))?;
        let is_integer = Quantity::is_spelled_as_integer(text);
        Ok(CowVal::owned(Amount { value, is_integer }))
    })?;
    function(env, "isQuantity", &[&STRING_TYPE], |args| {
        boolean(text(&args, 0)?.parse::<Quantity>().is_ok())
    })?;
    function(env, "sign", &[own], sign)?;
    method(env, "sign", &[own], sign)?;
    method(env, "isInteger", &[own], |args| {
        boolean(amount(&args, 0)?.is_integer)
    })?;
    method(env, "asInteger", &[own], |args| {
        let (amount, problem) = (amount(&args, 0)?, "not written as a whole number");
        match amount.is_integer {
            true => int(amount.value.units()),
            false => Err(ExecutionError::function_error("asInteger", problem)),
        }
    })?;
    method(env, "asApproximateFloat", &[own], |args| {
        Ok(CowVal::owned(CelDouble::from(
            amount(&args, 0)?.value.to_f64(),
        )))
    })?;
    for other in [own, &INT_TYPE] {
        method(env, "add", &[own, other], |args| sum(&args, |other| other))?;
        method(env, "sub", &[own, other], |args| sum(&args, |other| -other))?;
    }
    comparisons::<Amount>(env)
}

fn sign<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    int(amount(&args, 0)?.value.units().signum())
}

fn amount(args: &[CowVal], index: usize) -> Result<Amount, ExecutionError> {
    (arg::<Amount>(args, index).cloned())
        .or_else(|_| Ok(Quantity::from_units(*arg::<CelInt>(args, index)?.inner()).into()))
}

fn sum<'b, 'v>(args: &[CowVal], signed: fn(Quantity) -> Quantity) -> Outcome<'b, 'v> {
    let (left, right) = (amount(args, 0)?, amount(args, 1)?);
    Ok(CowVal::owned(Amount {
        value: left.value + signed(right.value),
        is_integer: left.is_integer && right.is_integer,
    }))
}
