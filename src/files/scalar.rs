//! The type that kubectl gives a YAML scalar. Its rules are those of go-yaml v2, which are neither
//! YAML 1.1's nor 1.2's.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub(super) fn resolve(text: String, tag: Option<&str>, is_plain: bool) -> Result<Value, String> {
    let Some(tag) = tag else {
        return if is_plain {
            plain(text)
        } else {
            Ok(text.into())
        };
    };
    let name = tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default();
    let value = match name {
        "null" => Some(plain(text)?).filter(Value::is_null),
        "bool" => Some(plain(text)?).filter(Value::is_boolean),
        "int" => integer(&text.replace('_', "")),
        "float" => number(&text),
        "binary" => (BASE64_STANDARD.decode(text.replace('\n', "")).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into()),
        _ => Some(text.into()),
    };
    value.ok_or_else(|| format!("the value is not a !!{name}"))
}

fn plain(text: String) -> Result<Value, String> {
    Ok(match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => {
            return Err(format!("JSON has no number {text}; put it in quotes"));
        }
        _ => number(&text).unwrap_or_else(|| text.into()),
    })
}

/// What is too large for 64 bits, such as the commit hash `12e4567`, is text.
fn number(text: &str) -> Option<Value> {
    let is_between_digits = |(at, _)| {
        text[..at].ends_with(char::is_numeric) && text[at + 1..].starts_with(char::is_numeric)
    };
    match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        b'.' if text.match_indices('_').all(is_between_digits) => {}
        _ => return None,
    }
    let text = text.replace('_', "");
    let float = || text.parse().ok().filter(|it: &f64| it.is_finite());
    integer(&text).or_else(|| float().map(Value::from))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = (u64::from_str_radix(digits, radix).ok()).filter(|_| !digits.starts_with('+'))?;
    match text.starts_with('-') {
        true => 0_i64.checked_sub_unsigned(size).map(Value::from),
        false => Some(size.into()),
    }
}
