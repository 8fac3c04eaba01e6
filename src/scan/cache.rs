//! What a thread keeps from one block to the next. It saves time, and never changes a result.

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::frequent::Routes;
use super::shapes::Shapes;
use crate::grammar::{ForeignMatch, Grammar};
use crate::types::needles::{Found, Needles};
use crate::types::recent::Recent;

/// Literals that mark a line as one for some tool's reader.
pub type Markers = fn() -> Vec<&'static str>;

pub(super) struct Cache {
    grammar: Arc<Grammar>,
    pub shapes: Shapes,
    pub scratch: Scratch,
}

pub(super) struct Scratch {
    pub routes: Routes,
    markers: Markers,
    search: Option<Needles>,
    pub found: Vec<Found>,
    /// What other programs' lines meant. Every rank prints the same traceback (benchmark: `real-shaped`).
    pub meanings: Recent<SmallVec<[Arc<ForeignMatch>; 2]>>,
}

impl Scratch {
    /// For the grammar's needles, then the markers. A log with only NCCL's lines never needs it.
    pub fn search(&mut self, grammar: &Grammar) -> &Needles {
        self.search.get_or_insert_with(|| {
            let markers = (self.markers)().into_iter().map(|text| text.as_bytes());
            Needles::new(grammar.foreign.needles.texts().chain(markers))
                .expect("the grammar's needles were built once, and markers are few")
        })
    }
}

impl Cache {
    pub fn with(grammar: &Arc<Grammar>, markers: Markers, work: impl FnOnce(&mut Self)) {
        thread_local! {
            static CACHE: RefCell<Option<Cache>> = const { RefCell::new(None) };
        }
        CACHE.with_borrow_mut(|cache| {
            cache.take_if(|cache| !Arc::ptr_eq(&cache.grammar, grammar));
            work(cache.get_or_insert_with(|| Self::new(grammar, markers)));
        });
    }

    fn new(grammar: &Arc<Grammar>, markers: Markers) -> Self {
        let (routes, found, meanings) = Default::default();
        let scratch = Scratch { routes, markers, search: None, found, meanings };
        Self { grammar: grammar.clone(), shapes: Shapes::default(), scratch }
    }
}
