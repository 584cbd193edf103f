//! Noticing that files have changed. They are read again and again, since that sees a swapped
//! symlink as well as a write, on any file system.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(500);
/// Above the size of any config or certificate.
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
    files.iter().for_each(|file| read(file).hash(&mut hasher));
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
