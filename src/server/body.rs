//! Reading a request's body within the limits that keep memory bounded.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

const MAX_BYTES: usize = 256 << 20;
/// Bodies up to this size are never turned away, so that large ones cannot starve binds.
const FREE_BYTES: usize = 64 << 10;
/// The bytes beyond that, of all bodies together.
static ROOM: Semaphore = Semaphore::const_new(2 * MAX_BYTES);
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_DEPTH: usize = 128;
/// An entry of a few bytes takes a hundred once it is parsed and answered.
pub const MAX_ENTRIES: usize = 1_000_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("a list in the body is longer than the limit of {MAX_ENTRIES} entries")]
    TooLong,
    #[error("the body is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the body did not arrive within {DEADLINE:?}")]
    TooSlow,
    #[error("too many large requests are in flight")]
    NoRoom,
    #[error("cannot read the body: {0}")]
    Broken(String),
    #[error("the body is not valid JSON: {0}")]
    NotJson(String),
}

/// A body's share of the room. It goes on to the reply, which may echo most of the body.
#[derive(Default)]
pub struct Share(Option<SemaphorePermit<'static>>);

impl Share {
    /// Never waits: bodies that each hold a part would wait for each other.
    fn grow_to(&mut self, bytes: usize) -> Result<(), BodyError> {
        let held = self.0.as_ref().map_or(0, SemaphorePermit::num_permits);
        let missing = bytes.saturating_sub(FREE_BYTES + held);
        if missing > 0 {
            let more = ROOM.try_acquire_many(missing as u32);
            let mut more = more.map_err(|_| BodyError::NoRoom)?;
            self.0.take().into_iter().for_each(|held| more.merge(held));
            self.0 = Some(more);
        }
        Ok(())
    }

    /// Keeps the share until the reply is sent.
    pub fn reply(self, json: Vec<u8>) -> Bytes {
        struct Reply {
            json: Vec<u8>,
            _share: Share,
        }
        impl AsRef<[u8]> for Reply {
            fn as_ref(&self) -> &[u8] {
                &self.json
            }
        }
        Bytes::from_owner(Reply { json, _share: self })
    }
}

pub async fn read_text(mut body: Body, share: &mut Share) -> Result<String, BodyError> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > MAX_BYTES {
        return Err(BodyError::TooLarge);
    }
    // A length that is only declared earns little.
    let mut bytes = Vec::with_capacity(declared.min(4 * FREE_BYTES));
    let read = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| BodyError::Broken(error.to_string()))?;
            let chunk = frame.into_data().unwrap_or_default();
            if bytes.len() + chunk.len() > MAX_BYTES {
                return Err(BodyError::TooLarge);
            }
            share.grow_to(bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(())
    };
    let read = tokio::time::timeout(DEADLINE, read).await;
    read.map_err(|_| BodyError::TooSlow)??;
    String::from_utf8(bytes).map_err(|error| BodyError::NotJson(error.to_string()))
}

/// Refuses what is too deep or too long, before any of it is built in memory.
pub fn check_shape(json: &str) -> Result<(), BodyError> {
    let is_opening = |byte| (byte == b'[') | (byte == b'{');
    if json.len() <= MAX_ENTRIES && count_bytes(json, is_opening) <= MAX_DEPTH {
        return Ok(());
    }
    let (mut bytes, mut entries_by_level) = (json.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        match (byte, entries_by_level.last_mut()) {
            (b'"', _) => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                    bytes.next();
                }
            }
            (b',', Some(&mut MAX_ENTRIES)) => return Err(BodyError::TooLong),
            (b',', Some(entries)) => *entries += 1,
            (b']' | b'}', _) => drop(entries_by_level.pop()),
            (b'[' | b'{', _) => entries_by_level.push(1),
            _ => {}
        }
        if entries_by_level.len() > MAX_DEPTH {
            return Err(BodyError::TooDeep);
        }
    }
    Ok(())
}

/// Sums in single bytes, which the compiler does 16 at a time.
pub fn count_bytes(text: &str, counts: impl Fn(u8) -> bool) -> usize {
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(counts(byte))).sum::<u8>();
    let chunks = text.as_bytes().chunks(128);
    chunks.map(in_chunk).map(usize::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_on_shape_are_exact_and_pass_over_strings() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let list = |entries: usize| format!("[{}0]", "0,".repeat(entries - 1));
        assert_eq!(check_shape(&format!("[[],{}]", nested(127))), Ok(()));
        assert_eq!(check_shape(&nested(129)), Err(BodyError::TooDeep));
        assert_eq!(check_shape(&list(MAX_ENTRIES)), Ok(()));
        let too_long = list(MAX_ENTRIES + 1);
        assert_eq!(check_shape(&too_long), Err(BodyError::TooLong));
        assert_eq!(check_shape(&format!(r#"["\"{}"]"#, nested(500))), Ok(()));
        let after_a_backslash = format!(r#"["\\",{}]"#, nested(500));
        assert_eq!(check_shape(&after_a_backslash), Err(BodyError::TooDeep));
    }

    #[test]
    fn large_bodies_share_the_room_until_their_replies_are_gone() {
        let share = |bytes| {
            let mut share = Share::default();
            share.grow_to(bytes / 2).and(share.grow_to(bytes))?;
            Ok(share)
        };
        let _first = share(MAX_BYTES).unwrap();
        let reply = share(MAX_BYTES).unwrap().reply(Vec::new());
        assert_eq!(share(1 << 20).err(), Some(BodyError::NoRoom));
        assert!(share(FREE_BYTES).is_ok());
        drop(reply);
        assert!(share(MAX_BYTES).is_ok());
    }
}
