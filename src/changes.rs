//! Noticing that files have changed. They are read again and again, since that sees a swapped
//! symlink as well as a write, on any file system.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(500);
/// Above the size of any config or certificate. A larger kubeconfig goes by its time of change.
const MAX_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub struct Changes {
    files: Vec<PathBuf>,
    reported: u64,
}

impl Changes {
    /// To be called before the files are first loaded, so that no change is missed.
    pub fn from_now(files: Vec<PathBuf>) -> Self {
        Self {
            reported: fingerprint(&files),
            files,
        }
    }

    pub fn has_changed(&self) -> bool {
        fingerprint(&self.files) != self.reported
    }

    /// Waits for a new content that lasts for a whole poll, as a half-written one does not.
    pub async fn next(&mut self) {
        let mut previous = self.reported;
        loop {
            tokio::time::sleep(POLL).await;
            let files = self.files.clone();
            let read = tokio::task::spawn_blocking(move || fingerprint(&files));
            let current = read.await.unwrap_or(previous);
            if current == previous && current != self.reported {
                self.reported = current;
                return;
            }
            previous = current;
        }
    }
}

fn fingerprint(files: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files {
        let start = read(file);
        if start
            .as_ref()
            .is_some_and(|it| it.len() as u64 == MAX_BYTES)
        {
            (file.metadata().and_then(|it| it.modified()).ok()).hash(&mut hasher);
        }
        start.hash(&mut hasher);
    }
    hasher.finish()
}

fn read(file: &Path) -> Option<Vec<u8>> {
    // Reading a pipe would use it up.
    if !file.is_file() {
        return None;
    }
    let (file, mut bytes) = (std::fs::File::open(file).ok()?, Vec::new());
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
#[test]
fn a_change_at_the_end_of_a_large_file_is_noticed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(2 * MAX_BYTES).unwrap();
    file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
    let changes = Changes::from_now(vec![file.path().into()]);
    assert!(!changes.has_changed());
    file.as_file().set_len(2 * MAX_BYTES + 1).unwrap();
    assert!(changes.has_changed());
}
