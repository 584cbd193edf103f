//! What tells this nodesift's marks and pods from those of another in the same cluster.

use crate::model::Sym;
use crate::sandbox::scale_up::label_value;

pub struct Identity {
    /// That of its Lease.
    pub name: Sym,
    /// The same, as the value of a label.
    pub id: String,
    pub namespace: Sym,
    /// The ClusterRole that owns its placeholders.
    pub role: Option<String>,
}

impl Identity {
    pub fn new(lease: Option<&str>, namespace: Option<&str>, role: Option<String>) -> Self {
        let name = lease.unwrap_or("nodesift");
        Self {
            name: Sym::new(name),
            id: label_value(name),
            namespace: Sym::new(namespace.unwrap_or("default")),
            role,
        }
    }
}
