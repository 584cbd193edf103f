//! Copying pods straight into etcd, which is many times faster than creating them.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Client, name_of};
use serde_json::{Value, json};

/// etcd takes at most 128 operations in a transaction.
const BATCH: usize = 100;

pub struct Store(pub Client);

/// A pod in the API server's own encoding.
pub struct Record {
    key: String,
    bytes: Vec<u8>,
}

impl Record {
    /// A copy with other texts. Each must be as long as the old one, since lengths are encoded.
    pub fn with(&self, changes: &[(&str, &str)]) -> Record {
        let (mut key, mut bytes) = (self.key.clone(), self.bytes.clone());
        for (old, new) in changes {
            key = key.replace(old, new);
            let start = bytes
                .windows(old.len())
                .position(|part| part == old.as_bytes());
            let start = start.expect("the text to replace");
            bytes[start..start + old.len()].copy_from_slice(new.as_bytes());
        }
        Record { key, bytes }
    }
}

impl Store {
    pub fn read(&self, pods: &[Value]) -> Vec<Record> {
        let key = |pod: &Value| {
            let namespace = pod["metadata"]["namespace"].as_str().expect("a namespace");
            format!("/registry/pods/{namespace}/{}", name_of(pod))
        };
        let replies = self.transact(
            pods,
            |pod| json!({"request_range": {"key": encode(key(pod))}}),
        );
        let record = |(pod, reply): (&Value, Value)| {
            let value = reply["response_range"]["kvs"][0]["value"].as_str();
            let bytes = BASE64_STANDARD.decode(value.expect("a stored pod"));
            Record {
                key: key(pod),
                bytes: bytes.expect("base64"),
            }
        };
        pods.iter().zip(replies).map(record).collect()
    }

    pub fn write(&self, records: &[Record]) {
        self.transact(records, |Record { key, bytes }| {
            json!({"request_put": {"key": encode(key), "value": encode(bytes)}})
        });
    }

    pub fn delete(&self, records: &[Record]) {
        self.transact(
            records,
            |record| json!({"request_delete_range": {"key": encode(&record.key)}}),
        );
    }

    pub fn delete_events(&self) {
        let range =
            json!({"key": encode("/registry/events/"), "range_end": encode("/registry/events0")});
        self.0.post("/v3/kv/deleterange", &range).json();
    }

    fn transact<T>(&self, items: &[T], operation: impl Fn(&T) -> Value) -> Vec<Value> {
        let send = |batch: &[T]| {
            let request = json!({"success": batch.iter().map(&operation).collect::<Value>()});
            let reply = self.0.post("/v3/kv/txn", &request).json();
            reply["responses"].as_array().expect("replies").clone()
        };
        items.chunks(BATCH).flat_map(send).collect()
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}
