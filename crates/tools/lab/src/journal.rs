//! Writes a run's files as it goes, so that one cut short loses nothing and can be continued.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::Error;
use crate::record::{Bulk, ColdStart, MANIFEST_FILE, Manifest, Row, Run, Trial};

/// The only writer of a run's directory.
pub struct Journal {
    dir: PathBuf,
    manifest: Mutex<Manifest>,
    _lock: File,
}

impl Journal {
    /// Claims the directory, and returns what is in it already if the run is to be resumed.
    pub fn open(dir: &Path, resume: bool) -> Result<(Self, Option<Run>), Error> {
        let refuse = |why: &str| Err(Error::Invalid(format!("{} {why}", dir.display())));
        let lock = match fs::create_dir_all(dir).and_then(|()| File::open(dir)) {
            Ok(lock) => lock,
            Err(cause) => return refuse(&format!("can't be used for the run: {cause}")),
        };
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return refuse("is in use by another run");
        }
        let tables = [Trial::FILE, Bulk::FILE, ColdStart::FILE];
        let is_used = tables.iter().chain([&MANIFEST_FILE]).any(|file| dir.join(file).exists());
        if is_used && !resume {
            return refuse("holds a run already: continue it with --resume, or choose another");
        }
        let journal = Self { dir: dir.to_owned(), manifest: Mutex::default(), _lock: lock };
        if !is_used {
            return Ok((journal, None));
        }
        // Before any table is touched, make sure that this is a run, and not a later release's.
        Manifest::load(dir)?;
        tables.iter().try_for_each(|file| journal.drop_torn_row(file))?;
        Ok((journal, Some(Run::load(dir)?)))
    }

    /// Writes every file afresh, which also gives an earlier release's tables today's columns.
    pub fn begin(&self, run: &Run) -> Result<(), Error> {
        self.update(|manifest| *manifest = run.manifest.clone())?;
        self.write_table(&run.trials)?;
        self.write_table(&run.bulk)?;
        self.write_table(&run.cold_starts)
    }

    pub fn append<R: Row>(&self, row: &R) -> Result<(), Error> {
        // One write to a file in append mode, so that rows of different scenarios never mix.
        let append = |path: &Path| {
            File::options()
                .append(true)
                .open(path)?
                .write_all(&csv(std::slice::from_ref(row), false)?)
        };
        self.change(R::FILE, append)
    }

    pub fn update(&self, edit: impl FnOnce(&mut Manifest)) -> Result<(), Error> {
        let mut manifest = self.manifest.lock();
        edit(&mut manifest);
        self.change(MANIFEST_FILE, |path| replace(path, &serde_json::to_vec_pretty(&*manifest)?))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    fn write_table<R: Row>(&self, rows: &[R]) -> Result<(), Error> {
        self.change(R::FILE, |path| {
            // The writer makes a header only along with a row.
            let sample = csv(&[R::default()], true)?;
            let header = sample.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
            replace(path, &[header, &csv(rows, false)?].concat())
        })
    }

    /// A full disk or a power cut can leave half a row at the end.
    fn drop_torn_row(&self, file: &str) -> Result<(), Error> {
        self.change(file, |path| {
            let Ok(bytes) = fs::read(path) else { return Ok(()) };
            let whole = bytes.iter().rposition(|&byte| byte == b'\n');
            whole.map_or(Ok(()), |end| {
                File::options().write(true).open(path)?.set_len(end as u64 + 1)
            })
        })
    }

    fn change(&self, file: &str, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Error> {
        let path = self.dir.join(file);
        write(&path).map_err(|cause| Error::Write { path, cause })
    }
}

fn csv<R: Row>(rows: &[R], header: bool) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(header).from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, bytes)?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::FORMAT;

    fn begun(dir: &Path) -> Journal {
        let (journal, _) = Journal::open(dir, false).unwrap();
        let manifest = Manifest { format: FORMAT, ..Manifest::default() };
        journal.begin(&Run { manifest, ..Run::default() }).unwrap();
        journal
    }

    #[test]
    fn the_tables_begin_with_the_promised_columns() {
        let dir = tempfile::tempdir().unwrap();
        begun(dir.path());
        let text = |file| fs::read_to_string(dir.path().join(file)).unwrap();
        let trials = "timestamp,topo_id,trial,cbt_ms,rtt_ms,success,suite,build,error,";
        assert!(text("trials.csv").starts_with(trials));
        assert!(
            text("bulk.csv").starts_with("topo_id,suite,direction,goodput_mbit,bottleneck_mbit,")
        );
    }

    #[test]
    fn a_resumed_run_keeps_its_whole_rows() {
        let dir = tempfile::tempdir().unwrap();
        let row = Trial { trial: 3, error: Some("a, \"b\"".into()), ..Trial::default() };
        begun(dir.path()).append(&row).unwrap();
        let mut table = File::options().append(true).open(dir.path().join("trials.csv")).unwrap();
        table.write_all(b"2026-01-01T00:00:00Z,T0").unwrap();
        assert_eq!(Journal::open(dir.path(), true).unwrap().1.unwrap().trials, [row]);
    }

    #[test]
    fn a_run_is_never_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        let refusal = |resume| Journal::open(dir.path(), resume).err().unwrap().to_string();
        let journal = begun(dir.path());
        assert!(refusal(true).contains("in use"));
        journal.update(|manifest| manifest.format = FORMAT + 1).unwrap();
        drop(journal);
        assert!(refusal(false).contains("--resume"));
        assert!(refusal(true).contains("upgrade"));
    }
}
