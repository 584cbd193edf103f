//! Parsing, and the faults that can be found without running an expression.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SourceInfo};
use cel::{ExecutionError, IdedExpr};

use super::{Error, library};

/// Kubernetes' own limit for a device selector, in bytes.
const LONGEST: usize = 10 * 1024;
/// Parsing and running both recurse.
const DEEPEST: u16 = 64;
const PARSER_STACK: usize = 64 << 20;

pub fn parse(source: &str, variables: &[&str]) -> Result<IdedExpr, Error> {
    if source.len() > LONGEST {
        return Err(Error::Invalid(format!(
            "the expression has {} bytes, and the limit is {LONGEST}",
            source.len()
        )));
    }
    // The generated parser needs more stack than a caller's thread may have.
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(PARSER_STACK)
            .spawn_scoped(scope, || parse_here(source, variables))
            .ok()
            .and_then(|parser| parser.join().ok())
            .unwrap_or_else(|| Err(Error::Unsupported("the parser gave up".into())))
    })
}

fn parse_here(source: &str, variables: &[&str]) -> Result<IdedExpr, Error> {
    let parser = library::parser().max_recursion_depth(DEEPEST);
    let (expression, places) = parser.parse_with_source_info(source).map_err(|failed| {
        let mut errors = failed.errors.iter();
        if errors.clone().any(|it| it.msg.contains("Recursion limit")) {
            return Error::Unsupported(too_deep());
        }
        Error::Invalid(errors.next().map_or_else(String::new, |first| {
            let (line, column) = first.pos;
            let problem = first.msg.split(" expecting {").next().unwrap_or_default();
            format!("line {}, column {}: {problem}", line.max(1), column.max(1))
        }))
    })?;
    let checker = Checker {
        source,
        places: &places,
        variables,
    };
    checker.check(&expression, &[], 0)?;
    Ok(expression)
}

fn too_deep() -> String {
    format!("the expression is nested more than {DEEPEST} deep")
}

struct Checker<'a> {
    source: &'a str,
    places: &'a SourceInfo,
    variables: &'a [&'a str],
}

impl Checker<'_> {
    fn check(&self, expression: &IdedExpr, locals: &[&str], depth: u16) -> Result<(), Error> {
        if depth > DEEPEST {
            return Err(Error::Unsupported(too_deep()));
        }
        let here = |problem: String| format!("{}: {problem}", self.place(expression));
        let inner = |part| self.check(part, locals, depth + 1);
        match &expression.expr {
            Expr::Literal(_) => Ok(()),
            Expr::Ident(name) => {
                let mut known = locals.iter().chain(self.variables);
                if known.any(|known| known == name) || is_declared(expression) {
                    return Ok(());
                }
                Err(Error::Invalid(here(format!(
                    "unknown variable {name:?} (there are: {})",
                    self.variables.join(", ")
                ))))
            }
            Expr::Select(select) => inner(&select.operand),
            Expr::Call(call) => {
                // The function comes first: a macro that is lacking binds names in its arguments.
                let has_namespace = has_namespace(call);
                let receiver = call.target.as_deref().filter(|_| !has_namespace);
                if !has_namespace && !is_function(call, receiver.map(|_| null())) {
                    let name = &call.func_name;
                    return Err(Error::Unsupported(here(format!(
                        "unknown function {name:?}"
                    ))));
                }
                receiver.into_iter().chain(&call.args).try_for_each(inner)
            }
            Expr::List(list) => list.elements.iter().try_for_each(inner),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => inner(&entry.key).and_then(|()| inner(&entry.value)),
                EntryExpr::StructField(_) => Err(Error::Invalid(here("not a map entry".into()))),
            }),
            Expr::Comprehension(fold) => {
                inner(&fold.iter_range)?;
                inner(&fold.accu_init)?;
                let locals = [locals, &[&fold.iter_var, &fold.accu_var]].concat();
                [&fold.loop_cond, &fold.loop_step, &fold.result]
                    .into_iter()
                    .try_for_each(|part| self.check(part, &locals, depth + 1))
            }
            Expr::Struct(_) | Expr::Unspecified => Err(Error::Unsupported(here(
                "object literals are not supported; write a map instead".into(),
            ))),
        }
    }

    fn place(&self, expression: &IdedExpr) -> String {
        let (offset, _) = self.places.offset_for(expression.id).unwrap_or_default();
        let before = &self.source[..self.source.floor_char_boundary(offset as usize)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&it| it != '\n').count() + 1;
        format!("line {line}, column {column}")
    }
}

/// Whether what looks like a receiver is part of the function's name, as in `sets.contains`.
pub fn has_namespace(call: &CallExpr) -> bool {
    call.target.as_deref().is_some_and(|target| {
        matches!(&target.expr, Expr::Ident(name) if library::NAMESPACES.contains(&name.as_str()))
            && is_function(call, Some(target.clone()))
    })
}

/// The environment does not list its functions, but a call on nulls tells whether it has one.
fn is_function(call: &CallExpr, target: Option<IdedExpr>) -> bool {
    is_declared(&IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr {
            func_name: call.func_name.clone(),
            target: target.map(Box::new),
            args: vec![null(); call.args.len()],
        }),
    })
}

fn is_declared(probe: &IdedExpr) -> bool {
    !matches!(
        cel::Value::resolve_val(probe, &library::context()),
        Err(ExecutionError::UndeclaredReference(_))
    )
}

fn null() -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Literal(LiteralValue::Null),
    }
}

/// The expressions directly within one.
pub fn parts(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Select(select) => vec![&*select.operand],
        Expr::Call(call) => Vec::from_iter(call.target.as_deref().into_iter().chain(&call.args)),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => Vec::from_iter(map.entries.iter().flat_map(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
            EntryExpr::StructField(field) => vec![&field.value],
        })),
        Expr::Comprehension(fold) => vec![
            &fold.iter_range,
            &fold.accu_init,
            &fold.loop_cond,
            &fold.loop_step,
            &fold.result,
        ],
        _ => Vec::new(),
    }
}
