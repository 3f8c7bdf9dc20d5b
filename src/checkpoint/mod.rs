//! Saving files before the agent changes them, and putting them back. There is one store for each workspace.
//! It knows records by their keys, and nothing of turns, tools or conversations.

mod coverage;
mod disk;
mod git;
mod last;
mod objects;
mod plan;
mod prune;
mod record;
mod recording;
mod restore;
mod scan;
mod tree;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use objects::{Id, Objects};
pub use plan::{Obstacle, Outcome, Plan, Way};
use record::{Moment, Record};
use recording::Recording;
pub use tree::{Change, Node};

use crate::{
    platform::{
        self,
        files::{self, Staged},
    },
    process::Supervisor,
};

/// Between signs of life while a command runs: a quarter of its time so far, within these.
const PULSE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// A file is changed in one go, with no sign of life in between.
const LONGEST_WRITE: Duration = Duration::from_secs(5);

/// What a call may change.
pub struct Reach {
    pub paths: Vec<PathBuf>,
    pub is_anywhere: bool,
    /// An old file that turns up may have been moved in, and not copied.
    pub may_move: bool,
}

#[derive(Clone)]
struct Store {
    folder: PathBuf,
    objects: Objects,
    root: PathBuf,
    /// termigo's, which may lie inside the workspace.
    home: PathBuf,
    /// For the stores of all workspaces together.
    max_bytes: u64,
    may_read: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
}

impl Store {
    fn record_path(&self, key: &str) -> PathBuf {
        // A key comes from a log, which anybody may have edited.
        self.folder.join("records").join(key.replace(['/', '.'], ""))
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn locate(&self, path: &Path) -> PathBuf {
        self.root.join(path).components().collect()
    }
}

async fn in_background<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
) -> Result<T> {
    let store = store.clone();
    platform::in_background(move || work(&store)).await
}

/// It costs nothing until something is recorded.
pub struct Checkpoints {
    store: Store,
    supervisor: Rc<Supervisor>,
    /// Of the record that is being written.
    key: RefCell<Option<String>>,
    /// Away while a thread works on it.
    recording: RefCell<Option<Recording>>,
}

impl Checkpoints {
    pub fn new(
        home: &Path,
        root: &Path,
        max_bytes: u64,
        may_read: Arc<dyn Fn(&Path) -> bool + Send + Sync>,
        supervisor: Rc<Supervisor>,
    ) -> Self {
        let folder = home.join("checkpoints").join(files::name_for(root));
        let objects = Objects::new(folder.join("objects"));
        let store = Store { folder, objects, root: root.into(), home: home.into(), max_bytes, may_read };
        Self { store, supervisor, key: RefCell::default(), recording: RefCell::default() }
    }

    pub fn is_on(&self) -> bool {
        self.store.max_bytes > 0
    }

    pub fn is_recording(&self) -> bool {
        self.key.borrow().is_some()
    }

    pub fn new_key() -> String {
        format!("{:016x}", fastrand::u64(..))
    }

    /// Starts a record, and returns its key.
    pub fn begin(&self) -> Result<String> {
        let key = Self::new_key();
        self.open(&key).map(|()| key)
    }

    fn open(&self, key: &str) -> Result<()> {
        self.recording.replace(Some(Recording::begin(&self.store, key)?));
        self.key.replace(Some(key.into()));
        Ok(())
    }

    /// Records under a key that was chosen elsewhere. A record that another process has left off goes on.
    pub async fn take_up(&self, key: &str) -> Result<()> {
        if self.key.borrow().as_deref() == Some(key) {
            return Ok(());
        }
        self.end().await?;
        if self.has(key) {
            self.settle(key.into()).await?;
        }
        self.open(key)
    }

    async fn record<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Recording, &Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut recording = self.recording.take().context("no checkpoint is being recorded")?;
        let (done, recording) =
            in_background(&self.store, move |store| Ok((work(&mut recording, store), recording))).await?;
        self.recording.replace(Some(recording));
        done
    }

    /// Returns what this record leaves out, the first time that is known.
    pub async fn before(&self, reach: Reach, cancel: CancellationToken) -> Result<Vec<PathBuf>> {
        self.record(move |recording, store| {
            recording.before(store, &reach, cancel).map(|()| std::mem::take(&mut recording.left_out))
        })
        .await
    }

    /// Runs what may change files. Meanwhile the record's time is kept at the latest moment at which termigo may have
    /// been killed.
    pub async fn during<T>(&self, work: impl Future<Output = T>, is_command: bool) -> T {
        let (began, path) = (Instant::now(), self.key.borrow().as_ref().map(|key| self.store.record_path(key)));
        let live_for = |time| _ = path.as_ref().map(|path| File::open(path)?.set_modified(SystemTime::now() + time));
        if !is_command {
            live_for(LONGEST_WRITE);
        }
        let pulse = async {
            loop {
                let pause = (began.elapsed() / 4).clamp(PULSE.0, PULSE.1);
                live_for(pause);
                sleep(pause).await;
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = pulse => never,
        }
    }

    /// `may_go_on` is for a command that is still running.
    pub async fn after(&self, may_go_on: bool) -> Result<()> {
        if self.recording.borrow().as_ref().is_some_and(|recording| recording.is_due(may_go_on)) {
            self.record(move |recording, store| recording.after(store, may_go_on)).await?;
        }
        Ok(())
    }

    pub async fn end(&self) -> Result<()> {
        let ended = match self.recording.take() {
            Some(recording) => in_background(&self.store, |store| recording.end(store)).await,
            None => Ok(()),
        };
        // Only now, or a reader would take the record for that of a killed termigo.
        self.key.take();
        ended
    }

    /// Makes the record hold all that has changed so far.
    pub async fn catch_up(&self) -> Result<()> {
        if self.is_recording() { self.record(Recording::close_steps).await } else { Ok(()) }
    }

    /// Takes over the store of a workspace that has been moved here.
    pub fn follow_from(&self, old: &Path) {
        if !old.exists() && !self.store.folder.exists() {
            let _ = std::fs::rename(self.store.folder.with_file_name(files::name_for(old)), &self.store.folder);
        }
    }

    /// Records the whole workspace as it is, and returns what that leaves out.
    pub async fn snapshot(&self) -> Result<Vec<PathBuf>> {
        self.record(|recording, store| {
            recording
                .look(store, Moment::Named, CancellationToken::new())
                .map(|()| std::mem::take(&mut recording.left_out))
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        keys: Vec<String>,
        work: impl FnOnce(&Store, Vec<Record>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let live = self.key.borrow().clone();
        in_background(&self.store, move |store| {
            let read = |key: &String| {
                let record = Record::read(store.record_path(key))?;
                if live.as_ref() == Some(key) { Ok(record) } else { record.settled(store) }
            };
            work(store, keys.iter().map(read).collect::<Result<_>>()?)
        })
        .await
    }

    /// For a record whose termigo was killed, before anything else changes the files.
    pub async fn settle(&self, key: String) -> Result<()> {
        self.read(vec![key], |_, _| Ok(())).await
    }

    pub fn has(&self, key: &str) -> bool {
        self.store.record_path(key).exists()
    }

    /// What the records come to, by path and without folders, and what they have left out.
    pub async fn changes(&self, keys: Vec<String>) -> Result<(Vec<Change>, Vec<PathBuf>)> {
        self.read(keys, |store, records| {
            let (mut steps, mut net) = (Vec::new(), BTreeMap::<_, Change>::new());
            records.iter().try_for_each(|record| record.add_changes(store, &mut steps))?;
            for step in steps {
                let before = net.remove(&step.path).map_or(step.before, |earlier| earlier.before);
                net.insert(step.path.clone(), Change { before, ..step });
            }
            let changes = net.into_values().filter(|change| change.before != change.after && !change.is_of_folder());
            Ok((changes.collect(), Vec::from_iter(record::unchecked(store, &records))))
        })
        .await
    }

    /// Makes these ready for `content`.
    pub async fn fetch(&self, contents: impl Iterator<Item = Id>) -> Result<()> {
        git::fetch(&self.store, &self.supervisor, contents).await
    }

    pub fn content(&self, id: Id, max_bytes: u64) -> std::io::Result<Vec<u8>> {
        self.store.objects.read(id, max_bytes)
    }

    /// Works out how to take the records back, and writes that to the record that has been begun.
    pub async fn plan(&self, keys: Vec<String>, way: Way) -> Result<Plan> {
        let plan = self.read(keys, move |store, records| Plan::new(store, &records, way)).await?;
        self.fetch(plan.contents()).await?;
        self.record(move |recording, store| {
            if way == Way::Forward {
                plan.folders(store).iter().for_each(|folder| Staged::sweep(folder, i64::MAX));
            }
            for Change { path, before, after, .. } in plan.steps.iter().map(|step| &step.change) {
                recording.append(Moment::Before, path, before)?;
                recording.append(Moment::After, path, after)?;
            }
            Ok(plan)
        })
        .await
    }

    pub async fn carry_out(&self, plan: Plan) -> Result<Outcome> {
        self.record(|_, store| Ok(plan.carry_out(store))).await
    }
}
