//! The functions that expressions may call: the crate's, and those that Kubernetes adds.

mod double;
mod lists;
mod quantity;
mod regex;
mod semver;

use std::sync::{Arc, LazyLock};

use cel::common::ast::{ComprehensionExpr, Expr, ListExpr, LiteralValue};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelString, DYN_TYPE, INT_TYPE, Type};
use cel::common::value::{CowVal, FromVal, Val};
use cel::parser::{Macro, MacroExprHelper, Parser};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, ParseError, extensions};

use super::cost;
use super::value::Ordered;

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
type Declared = Result<(), DeclarationError>;

pub const NAMESPACES: [&str; 5] = ["lists", "math", "optional", "sets", "strings"];

static ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(environment().expect("no function is declared twice")));

pub fn parser() -> Parser {
    ENV.parser()
}

pub fn context<'p, 'v>() -> Context<'p, 'v> {
    Context::with_env(ENV.clone())
}

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::math)?;
    env.add_macro(Macro::receiver("bind", 3, bind))?;
    let value_and_cost = [&DYN_TYPE, &INT_TYPE];
    function(&mut env, cost::LINEAR, &value_and_cost, cost::linear)?;
    function(&mut env, cost::SQUARED, &value_and_cost, cost::squared)?;
    double::declare(&mut env)?;
    lists::declare(&mut env)?;
    quantity::declare(&mut env)?;
    regex::declare(&mut env)?;
    semver::declare(&mut env)?;
    Ok(env)
}

/// `cel.bind(name, value, body)` is a loop over nothing whose accumulator is the name.
fn bind(
    helper: &mut MacroExprHelper<'_>,
    target: &mut Option<IdedExpr>,
    args: &mut Vec<IdedExpr>,
) -> Result<Option<IdedExpr>, ParseError> {
    if !matches!(target, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name == "cel") {
        return Ok(None);
    }
    let [name, value, body] = args.as_mut_slice() else {
        return Ok(None);
    };
    let Expr::Ident(accu_var) = name.expr.clone() else {
        return Err(helper.new_error(name.id, "cel.bind takes a plain name first"));
    };
    let fold = ComprehensionExpr {
        iter_range: helper.next_expr(Expr::List(ListExpr::default())),
        iter_var: "#unused".to_owned(),
        iter_var2: None,
        accu_var,
        accu_init: std::mem::take(value),
        loop_cond: helper.next_expr(Expr::Literal(LiteralValue::Boolean(false.into()))),
        loop_step: std::mem::take(name),
        result: std::mem::take(body),
    };
    Ok(Some(helper.next_expr(Expr::Comprehension(Box::new(fold)))))
}

fn function(env: &mut Env, name: &str, takes: &[&Type], body: Function) -> Declared {
    let (id, types) = signature(name, takes);
    env.add_overload(name, &id, types, body)
}

/// The first of `takes` is the receiver.
fn method(env: &mut Env, name: &str, takes: &[&Type], body: Function) -> Declared {
    let (id, mut types) = signature(name, takes);
    env.add_member_overload(name, &format!(".{id}"), types.remove(0), types, body)
}

fn signature(name: &str, takes: &[&Type]) -> (String, Vec<Type>) {
    let names: Vec<_> = takes.iter().map(|it| it.name()).collect();
    let types = takes.iter().map(|&it| it.to_owned()).collect();
    (format!("{name}({})", names.join(",")), types)
}

fn comparisons<T: Ordered>(env: &mut Env) -> Declared {
    fn order<T: Ordered>(args: &[CowVal]) -> Result<i64, ExecutionError> {
        Ok(arg::<T>(args, 0)?.order(arg::<T>(args, 1)?) as i64)
    }
    let pair = [T::cel_type(); 2];
    method(env, "compareTo", &pair, |args| int(order::<T>(&args)?))?;
    method(env, "isLessThan", &pair, |args| {
        boolean(order::<T>(&args)? < 0)
    })?;
    method(env, "isGreaterThan", &pair, |args| {
        boolean(order::<T>(&args)? > 0)
    })
}

fn arg<'a, 'v, T: FromVal<'a, 'v> + Val>(
    args: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a T, ExecutionError> {
    let found = args.get(index).and_then(|it| it.downcast_ref::<T>());
    found.ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn text<'a>(args: &'a [CowVal], index: usize) -> Result<&'a str, ExecutionError> {
    Ok(arg::<CelString>(args, index)?.inner())
}

fn boolean<'b, 'v>(value: bool) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn int<'b, 'v>(value: i64) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}
