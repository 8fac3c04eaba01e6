//! Puts items that are made side by side back in order, for one consumer that has no thread of its own.
//!
//! Whichever thread finishes the first item feeds the consumer, for as long as the next is ready too. So no thread
//! waits for another while there is an item to make (benchmark: `ranks`).

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A full queue's producer waits for so many. Each waking takes a core from a worker, and each wait lets work run low.
const PLACES_AWAITED: usize = 8;

pub struct Queue<T, C> {
    state: Mutex<State<T, C>>,
    progress: Condvar,
    most_reserved: usize,
}

struct State<T, C> {
    /// Each item, unless it is being made, and whether its place was reserved.
    places: VecDeque<(Option<T>, bool)>,
    /// The number of the first place.
    first: usize,
    /// Reserved places whose items are not consumed yet.
    reserved: usize,
    /// Here unless a thread is feeding it.
    consumer: Option<C>,
    /// The producer sleeps until no more than so many places are reserved.
    awaited: Option<usize>,
}

/// A place in the queue.
pub struct Ticket(usize);

impl<T, C> Queue<T, C> {
    pub fn new(most_reserved: usize) -> Self {
        let state = State { places: VecDeque::new(), first: 0, reserved: 0, consumer: None, awaited: None };
        Self { state: Mutex::new(state), progress: Condvar::new(), most_reserved }
    }

    pub fn lend(&self, consumer: C) {
        self.lock().consumer = Some(consumer);
    }

    /// Adds an item that needs no making. It is consumed along with its neighbours.
    pub fn push_ready(&self, item: T) {
        self.lock().places.push_back((Some(item), false));
    }

    pub fn reserve(&self) -> Ticket {
        let mut state = self.lock();
        if state.reserved == self.most_reserved {
            state = self.wait(state, self.most_reserved.saturating_sub(PLACES_AWAITED));
        }
        state.reserved += 1;
        state.places.push_back((None, true));
        Ticket(state.first + state.places.len() - 1)
    }

    pub fn fill(&self, Ticket(number): Ticket, item: T, consume: impl Fn(&mut C, Vec<T>)) {
        let mut state = self.lock();
        let place = number - state.first;
        state.places[place].0 = Some(item);
        while state.reserved > 0
            && state.places.front().is_some_and(|(item, _)| item.is_some())
            && let Some(mut consumer) = state.consumer.take()
        {
            let (items, reserved) = state.take_ready();
            drop(state);
            consume(&mut consumer, items);
            state = self.lock();
            state.consumer = Some(consumer);
            state.reserved -= reserved;
            if state.awaited.is_some_and(|most| state.reserved <= most) {
                self.progress.notify_one();
            }
        }
    }

    /// Waits for every reserved item, and returns the consumer with the items after those.
    pub fn take_back(&self) -> (C, Vec<T>) {
        let mut state = self.wait(self.lock(), 0);
        (state.consumer.take().expect("it was lent, and nobody is feeding it"), state.take_ready().0)
    }

    fn wait<'q>(&self, mut state: MutexGuard<'q, State<T, C>>, most: usize) -> MutexGuard<'q, State<T, C>> {
        state.awaited = Some(most);
        let woken = self.progress.wait_while(state, |state| state.reserved > most);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        state.awaited = None;
        state
    }

    fn lock(&self) -> MutexGuard<'_, State<T, C>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, C> State<T, C> {
    /// The items before the first that is being made, and how many of their places were reserved.
    fn take_ready(&mut self) -> (Vec<T>, usize) {
        let count = self.places.iter().take_while(|(item, _)| item.is_some()).count();
        let reserved = self.places.range(..count).filter(|(_, was_reserved)| *was_reserved).count();
        self.first += count;
        (self.places.drain(..count).filter_map(|(item, _)| item).collect(), reserved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_are_consumed_in_the_order_of_their_places() {
        let queue = Queue::new(4);
        queue.lend(Vec::new());
        let consume = |all: &mut Vec<u8>, items| all.extend(items);
        let first = queue.reserve();
        queue.push_ready(2);
        let third = queue.reserve();
        queue.fill(third, 3, consume);
        queue.fill(first, 1, consume);
        queue.push_ready(4);
        assert_eq!(queue.take_back(), (vec![1, 2, 3], vec![4]));
    }

    #[test]
    fn a_full_queue_makes_its_producer_wait() {
        let queue = Queue::new(2);
        queue.lend(Vec::new());
        std::thread::scope(|scope| {
            for item in 0..100 {
                let ticket = queue.reserve();
                let queue = &queue;
                assert!(queue.lock().reserved <= 2);
                scope.spawn(move || queue.fill(ticket, item, |all: &mut Vec<u8>, items| all.extend(items)));
            }
            assert_eq!(queue.take_back().0, Vec::from_iter(0..100));
        });
    }
}
