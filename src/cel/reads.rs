//! Which parts of its variables an expression reads.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::check::parts;

/// A variable and the keys under it: `node.metadata.labels['a']` has four steps.
pub type Path = Vec<String>;

pub fn of(expression: &IdedExpr, variables: &[&str]) -> Vec<Path> {
    let mut paths = Vec::new();
    collect(expression, variables, &mut paths);
    paths.sort();
    paths.dedup_by(|longer, kept| longer.starts_with(kept));
    paths
}

fn collect(expression: &IdedExpr, variables: &[&str], paths: &mut Vec<Path>) {
    if let Some(path) = path(expression) {
        paths.extend(variables.contains(&path[0].as_str()).then_some(path));
    } else if let Expr::Comprehension(fold) = &expression.expr {
        collect(&fold.iter_range, variables, paths);
        collect(&fold.accu_init, variables, paths);
        let mut visible = variables.to_vec();
        visible.retain(|name| *name != fold.accu_var);
        collect(&fold.result, &visible, paths);
        visible.retain(|name| *name != fold.iter_var);
        collect(&fold.loop_cond, &visible, paths);
        collect(&fold.loop_step, &visible, paths);
    } else {
        for part in parts(expression) {
            collect(part, variables, paths);
        }
    }
}

/// A test for a key counts as reading that key.
fn path(expression: &IdedExpr) -> Option<Path> {
    let (holder, key) = match &expression.expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [holder, key])
            | (operators::IN, [key, holder]) => match &key.expr {
                Expr::Literal(LiteralValue::String(key)) => (holder, key.inner()),
                _ => return None,
            },
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path(holder)?;
    path.push(key.to_owned());
    Some(path)
}
