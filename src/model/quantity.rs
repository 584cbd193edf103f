//! Kubernetes quantities, held exactly.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const LARGEST: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
const LONGEST_TEXT: usize = 256;

/// An amount in billionths, the API's own precision. Magnitudes stop at 2^63 - 1 units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity(i128);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity (such as 250m, 1.5 or 4Gi)")]
pub struct BadQuantity(String);

impl Quantity {
    pub fn from_units(units: i64) -> Self {
        Self(i128::from(units) * NANOS_PER_UNIT)
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(i128::from(millis) * 1_000_000)
    }

    /// Whole units, rounded away from zero.
    pub fn units(self) -> i64 {
        self.rounded(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.rounded(1_000_000)
    }

    pub fn is_negative(self) -> bool {
        self.0 < 0
    }

    pub fn to_f64(self) -> f64 {
        (self.0 / NANOS_PER_UNIT) as f64 + (self.0 % NANOS_PER_UNIT) as f64 / 1e9
    }

    /// Whether Go would hold this text as a plain int64. It judges by the digits, not the value.
    pub fn is_spelled_as_integer(text: &str) -> bool {
        let (whole, fraction, suffix) = split(text);
        let digits = whole.trim_start_matches('0').len().max(1);
        match scale(suffix) {
            Some((power, 0)) => {
                digits + fraction.len() <= 18
                    && power >= fraction.len() as i64
                    && parse(text).is_some_and(|nanos| nanos.abs() < LARGEST)
            }
            Some((_, power)) => fraction.is_empty() && digits + 3 * power <= 14,
            None => false,
        }
    }

    fn rounded(self, step: i128) -> i64 {
        let steps = (self.0 + self.0.signum() * (step - 1)) / step;
        i64::try_from(steps).unwrap_or(if steps < 0 { -i64::MAX } else { i64::MAX })
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).clamp(-LARGEST, LARGEST))
    }
}

impl std::ops::Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl FromStr for Quantity {
    type Err = BadQuantity;

    fn from_str(text: &str) -> Result<Self, BadQuantity> {
        parse(text)
            .map(Self)
            .ok_or_else(|| BadQuantity(text.chars().take(40).collect()))
    }
}

fn parse(text: &str) -> Option<i128> {
    if text.is_empty() || text.len() > LONGEST_TEXT {
        return None;
    }
    let (whole, fraction, suffix) = split(text);
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (power_of_ten, power_of_1024) = scale(suffix)?;

    // Long multiplication, least significant digit first, keeps any number of digits exact.
    let written = whole.bytes().chain(fraction.bytes());
    let mut digits: smallvec::SmallVec<[u8; 32]> = written.rev().map(|it| it - b'0').collect();
    let mut carry = 0u128;
    for digit in &mut digits {
        carry += u128::from(*digit) << (10 * power_of_1024);
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }

    let shift = power_of_ten + 9 - fraction.len() as i64;
    let (lost, kept) = digits.split_at(digits.len().min(usize::try_from(-shift).unwrap_or(0)));
    let append = |sum: i128, digit: u8| (sum * 10 + i128::from(digit)).min(LARGEST);
    let trailing_zeros = std::iter::repeat_n(0, shift.clamp(0, 30) as usize);
    let kept = kept.iter().rev().copied();
    let nanos = kept.chain(trailing_zeros).fold(0, append);
    let nanos = (nanos + i128::from(lost.iter().any(|&digit| digit != 0))).min(LARGEST);
    Some(if text.starts_with('-') { -nanos } else { nanos })
}

/// The digits before and after the point, and the suffix.
fn split(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    (whole, fraction, suffix)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// A suffix as powers of 10 and of 1024.
fn scale(suffix: &str) -> Option<(i64, usize)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(step) = DECIMAL.iter().position(|&known| known == suffix) {
        return Some((3 * step as i64 - 9, 0));
    }
    if let Some(step) = BINARY.iter().position(|&known| known == suffix) {
        return Some((0, step + 1));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent.into(), 0))
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Spellings)
    }
}

struct Spellings;

impl de::Visitor<'_> for Spellings {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity (such as 250m, 1.5 or 4Gi)")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_i64<E>(self, units: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(units))
    }

    fn visit_u64<E>(self, units: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(units.try_into().unwrap_or(i64::MAX)))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        // The shortest text that gives this float is what was typed: 0.1 is 100m, not 101m.
        self.visit_str(&format!("{number:e}"))
    }

    fn visit_unit<E>(self) -> Result<Quantity, E> {
        Ok(Quantity::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_exact() {
        for (json, millis, units) in [
            (r#""250m""#, 250, 1),
            (r#""0.1m""#, 1, 1),
            (r#""1.5Gi""#, 1_610_612_736_000, 1_610_612_736),
            (r#""+.5Ki""#, 512_000, 512),
            (r#""5.""#, 5_000, 5),
            (r#""1E3""#, 1_000_000, 1_000),
            (r#""1E""#, i64::MAX, 1_000_000_000_000_000_000),
            (r#""12e-1""#, 1_200, 2),
            (r#""-1500u""#, -2, -1),
            (r#""1e-2000000000""#, 1, 1),
            (r#""0e2000000000""#, 0, 0),
            (r#""9Ei""#, i64::MAX, i64::MAX),
            (
                r#""9007199254740993""#,
                9_007_199_254_740_993_000,
                9_007_199_254_740_993,
            ),
            (
                r#""1.0000000000000000000000000000000000000000001""#,
                1_001,
                2,
            ),
            (r#"" 2 ""#, 2_000, 2),
            ("0.1", 100, 1),
            ("3", 3_000, 3),
            ("null", 0, 0),
        ] {
            let quantity: Quantity = serde_json::from_str(json).unwrap();
            assert_eq!(
                (quantity.millis(), quantity.units()),
                (millis, units),
                "{json}"
            );
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "", "1K", "1 Gi", "1gi", "1e", "1e1.5", "--1", "1.2.3", "0x10", "Gi", "١",
        ] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
