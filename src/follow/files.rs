//! Watches files and folders by polling, since network file systems send no notifications.
//!
//! A file is known by its inode, so one that is renamed is not read again.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{Followed, State};
use super::packed::PackedFiles;
use super::source::Source;
use super::{Intake, News};
use crate::ingest::Ingest;
use crate::input::{Unreadable, files_in};
use crate::types::HostName;

/// Well under the usual limit of 1,024 open files.
const MOST_HANDLES: usize = 256;
/// A packed file that has not changed for this long is taken to be whole.
const SETTLING: Duration = Duration::from_secs(2);

type Inode = (u64, u64);

struct Root {
    path: PathBuf,
    host: Option<HostName>,
    was_seen: bool,
}

#[derive(Default)]
pub struct Files {
    roots: Vec<Root>,
    files: BTreeMap<Inode, Followed>,
    /// How many files each path has named.
    generations: FxHashMap<PathBuf, u32>,
    /// The path and the start of each text, to know the copies that rotation makes.
    starts: FxHashSet<(PathBuf, u64)>,
    packed: PackedFiles,
    has_looked: bool,
}

impl Files {
    pub fn watch(&mut self, path: &Path, host: Option<HostName>, tell: &mut dyn FnMut(News<'_>)) {
        if !path.exists() {
            tell(News::Notice(format!("waiting for {} to appear", path.display())));
        }
        self.roots.push(Root { path: path.to_owned(), host, was_seen: false });
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.files.values().filter_map(|file| match &file.state {
            State::Growing(source) => Some(&**source),
            State::Packed(_) | State::Settled | State::Copy | State::Done => None,
        })
    }

    pub fn preview_rewritten(&self, fork: &mut Ingest<'_>) {
        self.packed.preview(fork);
    }

    /// Reads what is new. Returns how long it took to list the files.
    pub fn look(
        &mut self,
        intake: &mut Intake<'_>,
        stop: &AtomicBool,
        tell: &mut dyn FnMut(News<'_>),
    ) -> Duration {
        let start = Instant::now();
        let listed = self.list(intake);
        let cost = start.elapsed();
        let present: FxHashSet<_> = listed.iter().map(|(_, _, metadata)| inode(metadata)).collect();
        let unlisted = self.files.iter().filter(|(inode, _)| !present.contains(inode));
        let departed: Vec<_> =
            unlisted.map(|(&inode, file)| (inode, file.handle.as_ref().map(File::metadata))).collect();
        for (inode, metadata) in departed {
            match metadata {
                Some(Ok(metadata)) => self.update(&metadata, intake, stop, tell),
                // Its inode may be given to another file.
                _ => self.files.remove(&inode).into_iter().for_each(|mut file| file.close(intake)),
            }
        }
        for (path, host, metadata) in listed {
            match self.files.get_mut(&inode(&metadata)) {
                Some(file) => file.path = path,
                None => self.begin(inode(&metadata), path, host, tell),
            }
            self.update(&metadata, intake, stop, tell);
        }
        self.read_packed(intake, if self.has_looked { SETTLING } else { Duration::ZERO });
        self.has_looked = true;
        cost
    }

    pub fn close(mut self, intake: &mut Intake<'_>, stop: &AtomicBool, tell: &mut dyn FnMut(News<'_>)) {
        self.look(intake, stop, tell);
        self.read_packed(intake, Duration::ZERO);
        self.files.values_mut().for_each(|file| file.close(intake));
        self.packed.close(intake);
        let missing = self.roots.iter().filter(|root| !root.was_seen);
        intake
            .unreadable
            .extend(missing.map(|root| Unreadable::new(&root.path.to_string_lossy(), "it never appeared")));
    }

    fn list(&mut self, intake: &mut Intake<'_>) -> Vec<(PathBuf, Option<HostName>, Metadata)> {
        let mut listed = Vec::new();
        for root in &mut self.roots {
            root.was_seen |= root.path.exists();
            for entry in files_in(&root.path) {
                match entry {
                    Ok(path) => {
                        listed.extend(path.metadata().map(|metadata| (path, root.host.clone(), metadata)))
                    }
                    // Later on, files come and go while the folder is listed.
                    Err(problem) if !self.has_looked => intake.unreadable.push(problem),
                    Err(_) => {}
                }
            }
        }
        // Findings quote NCCL's lines, so reading our own output back would count them again.
        let own = io::stderr().as_fd().try_clone_to_owned().and_then(|handle| File::from(handle).metadata());
        let is_named = |path: &Path| self.roots.iter().any(|root| root.path == path);
        listed.retain(|(path, _, metadata)| {
            !own.as_ref().is_ok_and(|own| inode(own) == inode(metadata)) || is_named(path)
        });
        listed
    }

    fn begin(&mut self, inode: Inode, path: PathBuf, host: Option<HostName>, tell: &mut dyn FnMut(News<'_>)) {
        let generation = self.generations.entry(path.clone()).and_modify(|count| *count += 1).or_insert(1);
        let mut name = path.to_string_lossy().into_owned();
        if *generation > 1 {
            let old = name.clone();
            name = format!("{old}#{generation}");
            tell(News::Notice(format!("{old} was truncated or replaced; its new lines are cited as {name}")));
        }
        self.files.insert(inode, Followed::new(path, name, host));
    }

    fn update(
        &mut self,
        metadata: &Metadata,
        intake: &mut Intake<'_>,
        stop: &AtomicBool,
        tell: &mut dyn FnMut(News<'_>),
    ) {
        let inode = inode(metadata);
        let stamp = (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        let keeps_handle = self.files.len() <= MOST_HANDLES;
        let Some(followed) = self.files.get_mut(&inode).filter(|file| file.stamp != stamp) else { return };
        followed.stamp = stamp;
        match followed.state {
            State::Growing(_) | State::Copy => {}
            State::Packed(_) | State::Settled => {
                followed.state = State::Packed(Instant::now());
                return;
            }
            State::Done => return,
        }
        let outcome =
            followed.handle.take().map_or_else(|| File::open(&followed.path), Ok).and_then(|file| {
                if followed.was_truncated(&file) {
                    return Ok(true);
                }
                let path = followed.path.clone();
                let starts = &mut self.starts;
                let is_new = |start| {
                    let is_copy = originals(&path).any(|original| starts.contains(&(original, start)));
                    starts.insert((path.clone(), start));
                    !is_copy
                };
                followed.read(&file, intake, stop, is_new)?;
                followed.handle = keeps_handle.then_some(file);
                Ok(false)
            });
        match outcome {
            Ok(false) => {}
            Ok(true) => {
                followed.close(intake);
                let path = followed.path.clone();
                let host = followed.host.clone();
                self.begin(inode, path, host, tell);
                self.update(metadata, intake, stop, tell);
            }
            Err(error) => {
                intake.unreadable.push(Unreadable::new(&followed.path.to_string_lossy(), error));
                followed.close(intake);
            }
        }
    }

    /// One that appears beside a followed file, under a longer name, is that file's rotated copy.
    fn read_packed(&mut self, intake: &mut Intake<'_>, settling: Duration) {
        let is_due = |file: &&mut Followed| matches!(file.state, State::Packed(changed) if changed.elapsed() >= settling);
        for file in self.files.values_mut().filter(is_due) {
            file.state = State::Settled;
            if !(self.has_looked
                && originals(&file.path).any(|original| self.generations.contains_key(&original)))
            {
                self.packed.read(file, intake);
            }
        }
    }
}

fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// What `job.log.1.gz` or `job.log-20260301` may be a copy of.
fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.match_indices(['.', '-']).filter(|&(at, _)| at > 0).map(|(at, _)| path.with_file_name(&name[..at]))
}
