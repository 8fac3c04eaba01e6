//! Scans blocks on any thread, and folds them in order.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::ThreadPool;
use rustc_hash::FxHashMap;

use super::documents::{self, Sieve};
use super::queue::Queue;
use crate::grammar::Grammar;
use crate::input::PlainFile;
use crate::job_tools::flight;
use crate::scan::Scanned;
use crate::summary::{Fold, InputLog, OpenInput, Summary};
use crate::types::recording::{Recording, Sharing};

/// With fewer, threads run out of work while one folds. With more, blocks leave the cache unfolded.
const BLOCKS_PER_THREAD: usize = 8;
/// Other programs' text can take as long to fold as many blocks take to scan (benchmark: `real-shaped`).
const SPARE_BLOCKS: usize = 16;
const MOST_SHARDS: usize = 16;

thread_local! {
    /// The buffers of the last pipeline that ran on this thread of the pool (benchmark: `real-shaped jobs`).
    static LEFT_OVER: Cell<Vec<Scanned>> = const { Cell::new(Vec::new()) };
}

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

    fn take_spare(&self) -> Vec<Scanned> {
        std::mem::take(&mut self.spare.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn prepare(&self, task: Task) -> Task {
        match task {
            Task::Block(input, mut scanned) => {
                scanned.scan(&self.grammar, documents::markers);
                documents::mark_prompts(&mut scanned);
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
    queue: Arc<Queue<Task, Box<Folded>>>,
    /// Here unless the queue has it.
    folded: Option<Box<Folded>>,
}

impl<'p> Pipeline<'p> {
    pub fn new(grammar: Arc<Grammar>, pool: &'p ThreadPool, block_size: usize) -> Self {
        let threads = if works_alone(pool) { 1 } else { pool.current_num_threads() };
        let shards = threads.min(MOST_SHARDS);
        let fold = Fold::new(grammar.clone(), shards);
        let spare = Mutex::new(if shards == 1 { LEFT_OVER.take() } else { Vec::new() });
        let scanning = Arc::new(Scanning { grammar, block_size, shards, spare });
        Self::with(pool, scanning, fold, FxHashMap::default())
    }

    fn with(
        pool: &'p ThreadPool,
        scanning: Arc<Scanning>,
        fold: Fold,
        sieves: FxHashMap<OpenInput, Sieve>,
    ) -> Self {
        let folded = Folded { fold, sieves, sharing: Sharing::default(), failure: None };
        let queue = Arc::new(Queue::new(pool.current_num_threads() * BLOCKS_PER_THREAD + SPARE_BLOCKS));
        Self { pool, scanning, queue, folded: Some(Box::new(folded)) }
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
        self.folded.take().into_iter().for_each(|folded| self.queue.lend(folded));
        if matches!(task, Task::Block(..) | Task::Part(..) | Task::Dump(..)) {
            self.spawn(task);
        } else {
            self.queue.push_ready(task);
        }
    }

    fn spawn(&self, task: Task) {
        let ticket = self.queue.reserve();
        let queue = self.queue.clone();
        let scanning = self.scanning.clone();
        self.pool.spawn(move || {
            queue.fill(ticket, scanning.prepare(task), |folded, ready| folded.add(ready, &scanning));
        });
    }

    /// Waits until every task so far is done.
    pub fn settle(&mut self) -> &mut Folded {
        self.folded.get_or_insert_with(|| {
            let (mut folded, rest) = self.queue.take_back();
            folded.add(rest, &self.scanning);
            folded
        })
    }

    /// A copy that goes its own way.
    pub fn fork(&mut self) -> Self {
        let pool = self.pool;
        let scanning = self.scanning.clone();
        let Folded { fold, sieves, .. } = self.settle();
        Self::with(pool, scanning, fold.clone(), sieves.clone())
    }

    pub fn finish(mut self) -> Summary {
        self.settle();
        let Folded { mut fold, sieves, .. } = *self.folded.expect("it has settled");
        if self.scanning.shards == 1 && self.pool.current_thread_index().is_some() {
            LEFT_OVER.set(self.scanning.take_spare());
        }
        drop(self.scanning);
        sieves.into_iter().for_each(|(input, sieve)| sieve.finish(fold.log_mut(input)));
        fold.finish()
    }
}

/// A reader on the pool is one of many, and would wait for threads that are all as busy as itself.
fn works_alone(pool: &ThreadPool) -> bool {
    pool.current_thread_index().is_some() || pool.current_num_threads() == 1
}
