//! Which parts of its variables an expression reads.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::check::parts;

/// A variable and the keys under it: `node.metadata.labels['a']` has four steps.
pub type Path = Vec<String>;

#[derive(Clone, Debug, Default)]
pub struct Read {
    /// It passes through lists: `pod.spec.containers[0].image` has four steps too.
    pub path: Path,
    /// How many of the steps lead to the first list, if there is one.
    list_at: Option<usize>,
    /// For `has()`, which does not look at the value.
    pub is_test: bool,
}

/// The names in reach, innermost last, each with the part of a variable that it stands for.
type Scope<'a> = Vec<(&'a str, Option<Read>)>;

pub fn of(expression: &IdedExpr, variables: &[&str]) -> Vec<Read> {
    let whole = |name: &str| Read {
        path: vec![name.to_owned()],
        ..Read::default()
    };
    let scope = variables.iter().map(|name| (*name, Some(whole(name))));
    let mut reads = Vec::new();
    collect(expression, &scope.collect(), &mut reads);
    reads
}

/// The paths as far as the first list. None lies within another.
pub fn outermost(reads: &[Read]) -> Vec<Path> {
    let cut = |read: &Read| read.path[..read.list_at.unwrap_or(read.path.len())].to_vec();
    let mut paths: Vec<_> = reads.iter().map(cut).collect();
    paths.sort();
    paths.dedup_by(|longer, kept| longer.starts_with(kept));
    paths
}

fn collect<'a>(expression: &'a IdedExpr, scope: &Scope<'a>, reads: &mut Vec<Read>) {
    if let Some(read) = read(expression, scope) {
        reads.push(read);
    } else if let Expr::Comprehension(fold) = &expression.expr {
        let (item, mut inner) = (read(&fold.iter_range, scope).map(item_of), scope.clone());
        collect(&fold.accu_init, scope, reads);
        inner.push((&fold.accu_var, None));
        collect(&fold.result, &inner, reads);
        inner.push((&fold.iter_var, item.clone()));
        let before = reads.len();
        collect(&fold.loop_cond, &inner, reads);
        collect(&fold.loop_step, &inner, reads);
        // What is read of the items says all that is needed of their list.
        let is_in_item = |read: &Read| {
            item.as_ref()
                .is_some_and(|it| read.list_at == it.list_at && read.path.starts_with(&it.path))
        };
        if !reads[before..].iter().any(is_in_item) {
            collect(&fold.iter_range, scope, reads);
        }
    } else {
        for part in parts(expression) {
            collect(part, scope, reads);
        }
    }
}

fn item_of(mut list: Read) -> Read {
    list.list_at.get_or_insert(list.path.len());
    list
}

/// A test for a key with `in` counts as reading that key.
fn read(expression: &IdedExpr, scope: &Scope) -> Option<Read> {
    let (holder, key, is_test) = match &expression.expr {
        Expr::Ident(name) => return scope.iter().rfind(|(known, _)| known == name)?.1.clone(),
        Expr::Select(select) => (&*select.operand, select.field.as_str(), select.test),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [holder, key])
            | (operators::IN, [key, holder]) => match &key.expr {
                Expr::Literal(LiteralValue::String(key)) => (holder, key.inner(), false),
                Expr::Literal(LiteralValue::Int(_)) => return read(holder, scope).map(item_of),
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    let mut read = read(holder, scope)?;
    read.path.push(key.to_owned());
    Some(Read { is_test, ..read })
}
