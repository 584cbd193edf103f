//! The JSON of many objects in little memory. Few of them are ever read again.

use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde_json::Value;

use super::{FieldError, Kind, Object, decode};

/// Neighbours in a list are much alike, so one in this many is the dictionary for those after it.
const RUN: usize = 64;
const LONGEST_DICTIONARY: usize = 32 << 10;

#[derive(Clone)]
pub enum Packed {
    Plain(Arc<str>),
    Compressed {
        dictionary: Arc<str>,
        bytes: Arc<[u8]>,
    },
}

impl Packed {
    pub fn unpack(&self) -> Arc<str> {
        match self {
            Self::Plain(json) => json.clone(),
            Self::Compressed { dictionary, bytes } => {
                let json = decompress_size_prepended_with_dict(bytes, dictionary.as_bytes());
                String::from_utf8_lossy(&json.unwrap_or_default()).into()
            }
        }
    }
}

/// An object with the JSON that it came from, for what must be copied or made anew.
#[derive(Clone)]
pub struct SavedObject {
    pub object: Object,
    pub json: Packed,
}

impl SavedObject {
    pub fn new(kind: Kind, value: &Value) -> Result<Self, FieldError> {
        let json = value.to_string();
        Ok(Self {
            object: Object::from_json(kind, &json)?,
            json: Packed::Plain(json.into()),
        })
    }

    pub fn kind(&self) -> Kind {
        self.object.key.kind
    }

    /// Null if it is nested too deeply to be edited.
    pub fn value(&self) -> Value {
        decode(&self.json.unpack()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Packer {
    dictionary: Arc<str>,
    uses_left: usize,
}

impl Packer {
    pub fn pack(&mut self, json: &str) -> Packed {
        if self.uses_left == 0 && json.len() <= LONGEST_DICTIONARY {
            (self.dictionary, self.uses_left) = (json.into(), RUN);
            return Packed::Plain(self.dictionary.clone());
        }
        self.uses_left = self.uses_left.saturating_sub(1);
        let bytes = compress_prepend_size_with_dict(json.as_bytes(), self.dictionary.as_bytes());
        Packed::Compressed {
            dictionary: self.dictionary.clone(),
            bytes: bytes.into(),
        }
    }
}

#[cfg(test)]
#[test]
fn what_is_packed_comes_back_whole() {
    let (mut packer, mut rng) = (Packer::default(), fastrand::Rng::with_seed(1));
    let text = |index: usize| {
        let length = [0, 1, 5, 300, 2 * LONGEST_DICTIONARY][index % 5];
        String::from_iter(std::iter::repeat_with(|| rng.char('x'..='\u{82}')).take(length))
    };
    let texts: Vec<_> = (0..5 * RUN).map(text).collect();
    let packed: Vec<_> = texts.iter().map(|text| packer.pack(text)).collect();
    assert!(
        packed
            .iter()
            .zip(&texts)
            .all(|(packed, text)| *packed.unpack() == **text)
    );
}
