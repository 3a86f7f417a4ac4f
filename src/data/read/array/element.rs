//! The types of number that arrays hold.

use half::f16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Element {
    pub kind: Kind,
    /// 1, 2, 4 or 8; a float has at least 2.
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    pub const fn native(kind: Kind, bytes: usize) -> Self {
        Self { kind, bytes, big_endian: cfg!(target_endian = "big") }
    }

    /// The value that stands for white, if this is a pixel type.
    pub fn white(self) -> Option<f32> {
        match (self.kind, self.bytes) {
            (Kind::Unsigned, 1) => Some(255.0),
            (Kind::Unsigned, 2) => Some(65535.0),
            _ => None,
        }
    }

    /// Calls `each` with every value in `bytes`, in order.
    pub fn decode(self, bytes: &[u8], mut each: impl FnMut(f64)) {
        macro_rules! all {
            ($number:ty, $widen:expr) => {
                for &value in bytes.as_chunks().0 {
                    let value =
                        if self.big_endian { <$number>::from_be_bytes(value) } else { <$number>::from_le_bytes(value) };
                    each($widen(value));
                }
            };
        }
        match (self.kind, self.bytes) {
            (Kind::Bool, _) => all!(u8, |value| f64::from(value != 0)),
            (Kind::Unsigned, 1) => all!(u8, f64::from),
            (Kind::Unsigned, 2) => all!(u16, f64::from),
            (Kind::Unsigned, 4) => all!(u32, f64::from),
            (Kind::Unsigned, _) => all!(u64, |value| value as f64),
            (Kind::Signed, 1) => all!(i8, f64::from),
            (Kind::Signed, 2) => all!(i16, f64::from),
            (Kind::Signed, 4) => all!(i32, f64::from),
            (Kind::Signed, _) => all!(i64, |value| value as f64),
            (Kind::Float, 2) => all!(f16, f64::from),
            (Kind::Float, 4) => all!(f32, f64::from),
            (Kind::Float, _) => all!(f64, f64::from),
        }
    }
}
