//! Compares numbers by their digits, where floats would round.

use std::cmp::Ordering;

/// A number in decimal notation, held exactly. `1.50` and `15e-1` are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    is_negative: bool,
    /// With no zero at either end, so zero itself has none.
    digits: String,
    /// The value is 0.`digits` times ten to this power.
    exponent: i64,
}

impl Decimal {
    /// Reads a sign, digits, a fraction and an exponent, as in `-12.5e3`.
    pub fn parse(text: &str) -> Option<Self> {
        let is_negative = text.starts_with('-');
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Self { is_negative: false, digits: String::new(), exponent: 0 });
        }
        Some(Self {
            is_negative,
            digits: significant.trim_end_matches('0').to_owned(),
            exponent: i64::from(exponent) + significant.len() as i64 - fraction.len() as i64,
        })
    }

    /// Whether it is zero.
    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// Whether it has no fraction.
    pub fn is_whole(&self) -> bool {
        self.exponent >= self.digits.len() as i64
    }

    /// Its plain digits, if it is a whole number that is short enough for an integer type.
    pub fn to_integer(&self) -> Option<String> {
        const LONGEST_INTEGER: u64 = u128::MAX.ilog10() as u64 + 1;
        (self.is_whole() && self.plain_length() <= LONGEST_INTEGER).then(|| self.to_plain())
    }

    /// How many digits it takes in plain notation, apart from a leading zero.
    pub fn plain_length(&self) -> u64 {
        let digits = self.digits.len() as i64;
        digits.max(self.exponent).max(digits - self.exponent).unsigned_abs()
    }

    /// It in plain notation, with no exponent. Check [`plain_length`](Self::plain_length) first.
    pub fn to_plain(&self) -> String {
        let sign = if self.is_negative { "-" } else { "" };
        let places = self.exponent.unsigned_abs() as usize;
        if self.is_whole() {
            format!("{sign}{:0<1$}", self.digits, places.max(1))
        } else if self.exponent > 0 {
            format!("{sign}{}.{}", &self.digits[..places], &self.digits[places..])
        } else {
            format!("{sign}0.{}{}", "0".repeat(places), self.digits)
        }
    }

    /// Whether `float` is this number, to every digit that this number has.
    ///
    /// That holds for the shortest way to write a float, and for the 17 digits that C prints.
    pub(super) fn is_held_by<F: std::fmt::LowerExp>(&self, float: F) -> bool {
        // No float has more significant digits than this.
        const MOST_DIGITS: usize = 767;
        let precision = self.digits.len().clamp(1, MOST_DIGITS) - 1;
        let equals = |written: String| Self::parse(&written).as_ref() == Some(self);
        equals(format!("{float:e}")) || equals(format!("{float:.precision$e}"))
    }

    fn sign(&self) -> i8 {
        match (self.is_zero(), self.is_negative) {
            (true, _) => 0,
            (false, true) => -1,
            (false, false) => 1,
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        let by_size = if self.is_negative { by_size.reverse() } else { by_size };
        self.sign().cmp(&other.sign()).then(by_size)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    fn decimal(text: &str) -> Decimal {
        Decimal::parse(text).unwrap()
    }

    #[test]
    fn numbers_sort_by_value_however_they_are_written() {
        let rising = ["-1e3", "-99.5", "-0.01", "0", "1e-400", "0.5", "99.99", "1e2"];
        assert!(rising.map(decimal).is_sorted_by(|left, right| left < right));
        assert!(decimal("100.0000000000000000001") > decimal("100"));
        assert_eq!(decimal("-0.0"), decimal("0e9"));
        assert_eq!(decimal("001.50"), decimal("15E-1"));
    }

    #[test]
    fn only_whole_numbers_become_integers() {
        let integer = |text| decimal(text).to_integer();
        assert_eq!(integer("2.1e7").as_deref(), Some("21000000"));
        assert_eq!(integer("-9007199254740993.0").as_deref(), Some("-9007199254740993"));
        assert_eq!(integer("0.0").as_deref(), Some("0"));
        assert_eq!(integer("3.0000000000000000001"), None);
        assert_eq!(integer("1e300"), None);
    }

    #[test]
    fn a_float_holds_only_the_digits_that_it_gives_back() {
        let is_held = |text: &str| decimal(text).is_held_by(text.parse::<f64>().unwrap());
        assert!(["0.1", "0.10000000000000001", "1e300", "1.10"].into_iter().all(is_held));
        assert!(!["12345678901234567.89", "9007199254740993", "1e-400"].into_iter().any(is_held));
    }
}
