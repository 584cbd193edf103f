//! Turning saved objects into the model's. Pods written by hand get the API server's defaults.

use crate::model::{Body, Defaults, FieldError, Kind, Object, Packed, Packer, decode};

/// Hands each object, with its JSON, to `take`.
pub struct Intake<F> {
    take: F,
    defaults: Defaults,
    /// These wait for the end, since their PriorityClass may be in a later file.
    hand_written: Vec<Packed>,
    packer: Packer,
}

impl<F: FnMut(Object, &str)> Intake<F> {
    pub fn new(take: F) -> Self {
        Self {
            take,
            defaults: Defaults::default(),
            hand_written: Vec::new(),
            packer: Packer::default(),
        }
    }

    pub fn add(&mut self, api_version: &str, kind: &str, json: &str) -> Result<(), FieldError> {
        let Some(kind) = Kind::find(api_version, kind) else {
            if Defaults::reads(kind) {
                self.defaults.learn(kind, json)?;
            }
            return Ok(());
        };
        let object = Object::from_json(kind, json)?;
        match &object.body {
            // Pods with neither name nor UID would overwrite each other.
            Body::Pod(_) if object.key.id.ends_with('/') => {
                return Err(FieldError::new("metadata.name", "is missing"));
            }
            Body::Pod(_) if !Defaults::are_applied(json) => {
                self.hand_written.push(self.packer.pack(json));
                return Ok(());
            }
            Body::PriorityClass(class) => self.defaults.learn_priority_class(&object.key.id, class),
            _ => {}
        }
        (self.take)(object, json);
        Ok(())
    }

    pub fn finish(mut self) -> Defaults {
        for packed in self.hand_written {
            let as_written = packed.unpack();
            let defaulted = decode(&as_written).map(|mut pod| {
                self.defaults.apply(&mut pod);
                pod.to_string()
            });
            let mut versions = defaulted.as_deref().into_iter().chain([&*as_written]);
            let read = |json| Some((Object::from_json(Kind::Pod, json).ok()?, json));
            if let Some((object, json)) = versions.find_map(read) {
                (self.take)(object, json);
            }
        }
        self.defaults
    }
}
