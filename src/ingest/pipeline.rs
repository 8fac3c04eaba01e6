//! Scans and folds in batches: while one batch is folded, the next is scanned.

use std::io;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::documents::{self, Sieve};
use crate::grammar::Grammar;
use crate::input::PlainFile;
use crate::job_tools::flight;
use crate::scan::Scanned;
use crate::summary::{Fold, InputLog, OpenInput, Summary};
use crate::types::recording::{Recording, Sharing};

/// With fewer, threads wait for each other at the end of each batch. With more, blocks leave the cache unfolded.
const BLOCKS_PER_THREAD: usize = 4;
const MOST_SHARDS: usize = 16;

/// Something to do for an input.
pub enum Task {
    Open(Box<(InputLog, Option<Sieve>)>),
    Block(OpenInput, Scanned),
    /// A block that is yet to be read.
    Part(OpenInput, PlainFile, Range<u64>),
    Failed(io::Error),
    /// A flight-recorder dump's name, and the buffers whose block holds it.
    Dump(OpenInput, String, Scanned),
    Recording(OpenInput, Box<Recording>),
    Close(OpenInput),
}

/// What needs no other task, and so runs on any thread.
struct Scanning {
    grammar: Arc<Grammar>,
    block_size: usize,
    shards: usize,
    spare: Mutex<Vec<Scanned>>,
}

impl Scanning {
    fn buffers(&self) -> Scanned {
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        spare.unwrap_or_else(|| Scanned::new(self.block_size, self.shards))
    }

    fn recycle(&self, buffers: impl IntoIterator<Item = Scanned>) {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner).extend(buffers);
    }

    fn prepare(&self, task: Task) -> Task {
        match task {
            Task::Block(input, mut scanned) => {
                scanned.scan(&self.grammar, documents::markers);
                documents::drop_stray_markers(&mut scanned);
                Task::Block(input, scanned)
            }
            Task::Part(input, file, part) => {
                let mut scanned = self.buffers();
                match file.fill(part, &mut scanned.block) {
                    Ok(()) => self.prepare(Task::Block(input, scanned)),
                    Err(error) => Task::Failed(error),
                }
            }
            Task::Dump(input, name, buffers) => {
                let recording = flight::read(&name, buffers.block.bytes());
                self.recycle([buffers]);
                Task::Recording(input, Box::new(recording))
            }
            other => other,
        }
    }
}

/// All that the tasks so far have given.
pub struct Folded {
    pub fold: Fold,
    sieves: FxHashMap<OpenInput, Sieve>,
    sharing: Sharing,
    /// Why a part of the file in hand could not be read.
    pub failure: Option<io::Error>,
}

impl Folded {
    fn add(&mut self, prepared: Vec<Task>, scanning: &Scanning) {
        let mut blocks = Vec::new();
        let mut closed = Vec::new();
        for task in prepared {
            match task {
                Task::Open(opened) => {
                    let input = self.fold.open(opened.0);
                    self.sieves.extend(opened.1.map(|sieve| (input, sieve)));
                }
                // Lines after a lost block would get wrong numbers.
                Task::Block(_, scanned) if self.failure.is_some() => scanning.recycle([scanned]),
                Task::Block(input, scanned) => {
                    if let Some(sieve) = self.sieves.get_mut(&input) {
                        sieve.add(&scanned);
                    }
                    blocks.push((input, scanned));
                }
                Task::Failed(error) => _ = self.failure.get_or_insert(error),
                Task::Recording(input, recording) => {
                    self.fold.log_mut(input).recordings.push(self.sharing.share(*recording));
                }
                Task::Close(input) => closed.push(input),
                Task::Part(..) | Task::Dump(..) => unreachable!("they have been prepared"),
            }
        }
        if !blocks.is_empty() {
            self.fold.add(&mut blocks);
            scanning.recycle(blocks.into_iter().map(|(_, scanned)| scanned));
        }
        for input in closed {
            self.fold.close(input);
            if let Some(sieve) = self.sieves.remove(&input) {
                sieve.finish(self.fold.log_mut(input));
            }
        }
    }
}

pub struct Pipeline<'p> {
    pool: &'p ThreadPool,
    scanning: Arc<Scanning>,
    batch: Vec<Task>,
    /// How many of its tasks are blocks or dumps.
    weight: usize,
    /// Here unless the pool has it.
    folded: Option<Box<Folded>>,
    running: Option<Running>,
}

/// The way to the pool's loop over batches, which ends when `batches` is dropped.
struct Running {
    batches: SyncSender<Vec<Task>>,
    result: Receiver<Box<Folded>>,
}

impl<'p> Pipeline<'p> {
    pub fn new(grammar: Arc<Grammar>, pool: &'p ThreadPool, block_size: usize) -> Self {
        let threads = if works_alone(pool) { 1 } else { pool.current_num_threads() };
        let shards = threads.next_power_of_two().min(MOST_SHARDS);
        let fold = Fold::new(grammar.clone(), shards);
        let folded =
            Folded { fold, sieves: FxHashMap::default(), sharing: Sharing::default(), failure: None };
        let scanning = Arc::new(Scanning { grammar, block_size, shards, spare: Mutex::default() });
        Self { pool, scanning, batch: Vec::new(), weight: 0, folded: Some(Box::new(folded)), running: None }
    }

    pub fn buffers(&self) -> Scanned {
        self.scanning.buffers()
    }

    pub fn push_block(&mut self, input: OpenInput, scanned: Scanned) {
        if scanned.block.bytes().is_empty() && scanned.block.skipped_lines == 0 {
            self.scanning.recycle([scanned]);
        } else {
            self.push(Task::Block(input, scanned));
        }
    }

    pub fn push(&mut self, task: Task) {
        if works_alone(self.pool)
            && let Some(folded) = &mut self.folded
        {
            return folded.add(vec![self.scanning.prepare(task)], &self.scanning);
        }
        self.weight += usize::from(matches!(task, Task::Block(..) | Task::Part(..) | Task::Dump(..)));
        self.batch.push(task);
        if self.weight == self.pool.current_num_threads() * BLOCKS_PER_THREAD {
            self.send();
        }
    }

    fn send(&mut self) {
        if let Some(folded) = self.folded.take() {
            let (batches, incoming) = mpsc::sync_channel(1);
            let (done, result) = mpsc::sync_channel(1);
            let scanning = self.scanning.clone();
            // The receiver is gone only if the reader has given up.
            self.pool.spawn(move || _ = done.send(run(folded, &incoming, scanning)));
            self.running = Some(Running { batches, result });
        }
        self.weight = 0;
        if let Some(Running { batches, .. }) = &self.running {
            batches.send(std::mem::take(&mut self.batch)).expect("a panic on the pool ends the program");
        }
    }

    /// Waits until every task so far is done.
    pub fn settle(&mut self) -> &mut Folded {
        if !self.batch.is_empty() {
            self.send();
        }
        let running = self.running.take().map(|running| running.result);
        self.folded.get_or_insert_with(|| {
            running.and_then(|result| result.recv().ok()).expect("a panic on the pool ends the program")
        })
    }

    /// A copy that goes its own way.
    pub fn fork(&mut self) -> Self {
        let Folded { fold, sieves, .. } = self.settle();
        let folded =
            Folded { fold: fold.clone(), sieves: sieves.clone(), sharing: Sharing::default(), failure: None };
        let pool = self.pool;
        let scanning = self.scanning.clone();
        Self { pool, scanning, batch: Vec::new(), weight: 0, folded: Some(Box::new(folded)), running: None }
    }

    pub fn finish(mut self) -> Summary {
        self.settle();
        let Folded { mut fold, sieves, .. } = *self.folded.expect("it has settled");
        drop(self.scanning);
        sieves.into_iter().for_each(|(input, sieve)| sieve.finish(fold.log_mut(input)));
        fold.finish()
    }
}

/// A reader on the pool is one of many, and would wait for threads that are all as busy as itself.
fn works_alone(pool: &ThreadPool) -> bool {
    pool.current_thread_index().is_some() || pool.current_num_threads() == 1
}

fn run(mut folded: Box<Folded>, batches: &Receiver<Vec<Task>>, scanning: Arc<Scanning>) -> Box<Folded> {
    let mut prepared = Vec::new();
    for batch in batches {
        let prepare = || batch.into_par_iter().with_max_len(1).map(|task| scanning.prepare(task)).collect();
        ((), prepared) = rayon::join(|| folded.add(prepared, &scanning), prepare);
    }
    folded.add(prepared, &scanning);
    folded
}
